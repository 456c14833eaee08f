"""A folder with a subfolder for each class."""

from pathlib import Path

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.progress import log
from covdesc._words import some_of
from covdesc.data.discovery import FileFinder, normalise_name
from covdesc.data.items import Dataset, item_at, most_common_kind
from covdesc.data.masks import MASK_FOLDER
from covdesc.io.sources import Kind, kind_of_file

_TRAINING = ("train", "training", "train_set", "training_set", "trainset")
_TESTING = ("test", "testing", "test_set", "testset", "val", "valid", "validation", "eval", "dev")
PICTURE_FOLDERS = {"image", "images", "img", "imgs"}
_MANIFEST_HINT = "If the labels are in file names or deeper folders, see `covdesc manifest --help`"


def split_folders(root: Path) -> tuple[Path, Path] | None:
    """The training and test folders in `root`, if it is laid out so."""
    named = {path.name.casefold(): path for path in FileFinder().entries(root)[0]}
    training, testing = ([named[n] for n in names if n in named] for names in (_TRAINING, _TESTING))
    return (training[0], testing[0]) if training and testing else None


def read_folder(root: Path, kind: Kind | None, finder: FileFinder, min_classes: int) -> Dataset:
    folders, loose = finder.entries(root)
    for path in loose:
        finder.skipped["unlabelled file" if kind_of_file(path) else "other file"].append(path)
    real = [folder.resolve() for folder in folders]
    above = {root.resolve(), *root.resolve().parents}
    media = {}
    for folder, target in zip(folders, real, strict=True):
        if target in above:
            finder.skipped["repeated folder link"].append(folder)
        else:
            media[folder] = finder.media(folder, root, real)
    everything = [item_at(path) for paths in media.values() for path in paths]
    wanted = kind or most_common_kind(everything)
    classes = {f: paths for f in media if (paths := finder.of_kind(media[f], wanted))}
    if everything and not classes:
        raise InputError(f"the recipe takes {wanted}s, but {everything[0].name} is not one")
    _check_classes(root, list(classes), min_classes)
    if empty := [folder.name for folder in media if folder not in classes]:
        lacking = f"chosen {wanted}" if finder.include or finder.exclude else wanted
        log.warning("Skipped folders that hold no %ss: %s", lacking, some_of(empty, 10))
    items = [item_at(path) for paths in classes.values() for path in paths]
    labels = [normalise_name(folder.name) for folder, paths in classes.items() for _ in paths]
    return Dataset(items, np.array(labels))


def _check_classes(root: Path, folders: list[Path], min_classes: int) -> None:
    if not folders:
        raise InputError(
            f"{root} has no subfolders of pictures or clips, one per class. {_MANIFEST_HINT}"
        )
    pictures = [folder for folder in folders if folder.name.casefold() in PICTURE_FOLDERS]
    if pictures and any(MASK_FOLDER.fullmatch(folder.name) for folder in folders):
        raise InputError(
            f"{root} holds pictures and masks, not classes. To segment, give each mask its "
            f"picture's name; to classify, try {pictures[0]}"
        )
    if len(folders) < min_classes:
        deeper = FileFinder().entries(folders[0])[0]
        advice = (
            f"If its subfolders are the classes, give {folders[0]}" if deeper else _MANIFEST_HINT
        )
        raise InputError(f"{root} has one class, {folders[0].name!r}, and two are needed. {advice}")
