"""What the command line calls DATA: a folder of classes, or a manifest."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from covdesc._errors import InputError
from covdesc._runtime.files import PathLike
from covdesc._runtime.progress import log
from covdesc.data.discovery import FileFinder
from covdesc.data.folders import read_folder, split_folders
from covdesc.data.items import Dataset
from covdesc.data.manifests import read_manifest
from covdesc.io.sources import Kind, is_path, kind_of_file


def read_dataset(
    path: PathLike,
    *,
    part: Literal["train", "test"] = "train",
    kind: Kind | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
) -> Dataset:
    r"""List the labelled items in a folder of classes or a CSV manifest.

    Parameters
    ----------
    path : path
        A folder with a subfolder for each class, or a manifest.
    part : {"train", "test"}, default "train"
        Which subfolder to read, if the folder has both a training and a test subfolder.
    kind : {"picture", "clip"}, optional
        The media to take from a folder. By default, the more common kind.
    include, exclude : sequence of str
        Wildcard patterns for the names of files or folders.

    Returns
    -------
    Dataset

    Raises
    ------
    InputError
        If the folder has too few classes, or the manifest is malformed.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     _ = Path(folder, "all.csv").write_text("path,label\na.png,cork\nb.png,wool")
    ...     read_dataset(Path(folder, "all.csv")).labels.tolist()
    ['cork', 'wool']
    """
    path, finder = Path(path), FileFinder(include, exclude)
    if path.is_dir():
        if parts := split_folders(path):
            path = parts[part == "test"]
            log.info("Reading only %s, the part for %sing", path, part)
        data = read_folder(path, kind, finder, min_classes=2 if part == "train" else 1)
    elif not path.exists():
        raise InputError(f"{path} does not exist")
    elif kind_of_file(path):
        raise InputError(
            f"{path} is one file; give a folder of classes or a CSV manifest, or label its "
            "pixels with --masks or --strokes"
        )
    else:
        data = read_manifest(path, finder)
    finder.report()
    spellings = defaultdict(set)
    for label in data.labels.tolist():
        spellings[unicodedata.normalize("NFKC", label).casefold().strip(" .")].add(label)
    for alike in (sorted(alike) for alike in spellings.values() if len(alike) > 1):
        log.warning("%s are treated as different classes", " and ".join(map(repr, alike)))
    return data


def as_dataset(
    data: Dataset | PathLike,
    kind: Kind | None,
    part: Literal["train", "test"] = "train",
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
) -> Dataset:
    if isinstance(data, Dataset):
        return data
    if not is_path(data):
        raise InputError("expected a folder, a manifest or covdesc.Dataset.of(items, labels)")
    return read_dataset(data, part=part, kind=kind, include=include, exclude=exclude)
