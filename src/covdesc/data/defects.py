"""Finding good and defective pictures, with whatever masks or boxes the defects have."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.files import PathLike
from covdesc._runtime.progress import log
from covdesc._types import Array
from covdesc._words import some_of
from covdesc.data.annotated import Part, has_annotations, masks_by_name, read_annotated
from covdesc.data.annotations import Annotation, Painting, Value
from covdesc.data.discovery import FileFinder, normalise_name
from covdesc.data.folders import split_folders
from covdesc.data.items import Dataset, item_at
from covdesc.data.manifests import candidates, read_table
from covdesc.data.mask_images import MaskImage
from covdesc.data.masks import MASK_FOLDER
from covdesc.data.pixel_labels import PixelLabels
from covdesc.data.pixel_manifests import read_pixel_manifest
from covdesc.data.shapes import NO_SHAPES
from covdesc.io.sources import is_path, kind_of_file

UNSTATED = ""
"""The label of a picture that is good unless its mask or boxes show a defect."""

_GOOD = re.compile(
    r"good|ok(ay)?|normal|pass(ed)?|0|false|(.+[ _-])?free|defectfree|non?[ _-]?defect.*",
    re.IGNORECASE,
)
_BAD = re.compile(
    r"bad|n[ _-]?ok|ng|fail(ed)?|defect(s|ive)?|anomal.*|reject.*|1|true", re.IGNORECASE
)
_WHITE_GROUND, _NOISE = 0.85, 32


def _pictures_in(folder: Path, root: Path, finder: FileFinder) -> list[Path]:
    return finder.of_kind(finder.media(folder, root), "picture")


def _read_folder(root: Path, part: Part, good: Any, finder: FileFinder) -> Dataset:
    """A plain folder, or one with a subfolder for each kind, as in MVTec AD."""
    if parts := split_folders(root):
        root = parts[part == "test"]
        log.info("Reading only %s, the part for %sing", root, part)
    folders, loose = FileFinder().entries(root)
    # MVTec keeps the masks of its test pictures beside that folder.
    is_test = root.resolve() in (split_folders(root.resolve().parent) or ())[1:]
    beside = FileFinder().entries(root.resolve().parent)[0] if is_test else []
    truths = [folder for folder in (*folders, *beside) if MASK_FOLDER.fullmatch(folder.name)]
    kinds = {normalise_name(f.name): f for f in folders if f not in truths}
    named = any(map(_GOOD.fullmatch, kinds)) or any(map(_BAD.fullmatch, kinds))
    if not kinds or (_GOOD.fullmatch(root.name) and not named and good is None):
        kinds = {UNSTATED if part == "train" else normalise_name(root.resolve().name): root}
    else:
        finder.skipped["unlabelled file"] += filter(kind_of_file, loose)
    items, labels, annotations = [], [], list[Annotation]()
    for kind, folder in kinds.items():
        pictures = _pictures_in(folder, root, finder)
        places = [folder, *(truth / folder.name for truth in truths), *truths]
        masks = {} if kind == UNSTATED else masks_by_name(pictures, folder, places)
        for path in pictures:
            items.append(item_at(path))
            labels.append(kind)
            annotations.append(MaskImage(masks[path], "full") if path in masks else NO_SHAPES)
        # Such masks are put to use, so they are not reported as skipped.
        finder.skipped["mask"] = sorted(set(finder.skipped["mask"]) - set(masks.values()))
    if not items:
        raise InputError(f"{root} holds no pictures")
    return Dataset(items, np.array(labels), None, annotations)


def _read(
    path: Path, part: Part, good: Any, include: Sequence[str], exclude: Sequence[str]
) -> Dataset:
    finder = FileFinder(include, exclude)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.is_file() and kind_of_file(path):
        return Dataset([item_at(path)], np.array([UNSTATED]))
    if path.is_file() and path.suffix.lower() != ".json":
        found = read_pixel_manifest(path, finder, whole_labels=True)
    elif has_annotations(path):
        found = read_annotated(path, part, include, exclude)
        found = replace(found, labels=np.full(len(found), UNSTATED))
    else:
        found = _read_folder(path, part, good, finder)
    finder.report()
    return found


def read_inspected(
    data: Dataset | PathLike, part: Part, good: Any, include: Sequence[str], exclude: Sequence[str]
) -> tuple[Dataset, Array]:
    """The pictures, and whether each is labelled as defective. No picture is read yet."""
    if not isinstance(data, Dataset):
        if not is_path(data):
            raise InputError("expected a folder, a manifest or covdesc.Dataset.of(items, labels)")
        data = _read(Path(data), part, good, include, exclude)
    labels = data.labels.astype(str)
    if not (names := sorted(set(labels.tolist()) - {UNSTATED})):
        return data, np.zeros(len(data), bool)
    if good is not None and str(good) in names:
        goods = [str(good)]
    elif good is not None and (part == "train" or len(names) > 1):
        raise InputError(
            f"there is no class {str(good)!r} to be the good one; there are {some_of(names, 12)}"
        )
    elif good is not None or all(map(_BAD.fullmatch, names)):
        goods = []
    elif not (goods := list(filter(_GOOD.fullmatch, names))):
        # A lone class to train on is good, and so is all that a test set does not call defective.
        goods = [name for name in names if not _BAD.fullmatch(name)]
        if goods[1:] or part == "test":
            raise InputError(
                f"say which of {some_of(names, 12)} is the good class, with --good (good=)"
            )
    return data, ~np.isin(labels, [UNSTATED, *goods])


def has_only_good(data: Dataset | PathLike) -> bool:
    """Whether the training pictures are of one kind, with no labelled pixels."""
    if isinstance(data, Dataset) or not is_path(data):
        return (
            isinstance(data, Dataset)
            and data.annotations is None
            and len(set(data.labels.tolist())) == 1
        )
    if not (path := Path(data)).is_dir():
        with suppress(InputError):
            return path.is_file() and (kind_of_file(path) == "picture" or _lists_one_class(path))
        return False
    root = (split_folders(path) or (path,))[0]
    folders, files = FileFinder().entries(root)
    if folders[1:] and not _GOOD.fullmatch(root.name):
        return False
    if len(folders) == 1 and not _GOOD.fullmatch(root.name):
        deeper, files = FileFinder().entries(folders[0])
        if deeper and not _GOOD.fullmatch(folders[0].name):  # Those may be the classes.
            return False
        folders = deeper
    return (bool(folders) or "picture" in map(kind_of_file, files)) and not has_annotations(path)


def _lists_one_class(manifest: Path) -> bool:
    names, rows = read_table(manifest, lambda names: candidates(names, "label"), "")
    column = candidates(names, "label")[0]
    labels = {cells[column].strip() for cells in rows.values()}
    is_one = len(labels) == 1 or all(map(_GOOD.fullmatch, labels))
    return bool(rows) and is_one and not has_annotations(manifest)


def defect_masks(paintings: Sequence[Painting]) -> list[PixelLabels | None]:
    """Each picture's defects as 1 on 0, if it has any. They are whatever differs from the ground.

    The ground is black or blank, unless nearly all pixels of all the masks have another value.
    """
    totals = Counter[Value]()
    for painting in paintings:
        totals.update(dict(zip(painting.values, painting.labels.counts.tolist(), strict=False)))
    del totals[None]
    most, count = totals.most_common(1)[0] if totals else (0, 0)
    blank = any(None in painting.values for painting in paintings if painting.values != [None])
    ground = most if count > _WHITE_GROUND * totals.total() and 0 in totals and not blank else 0

    def is_defect(value: Value, approximate: bool) -> bool:
        if approximate and isinstance(value, int) and isinstance(ground, int):
            return abs(value - ground) > _NOISE
        return value not in (None, ground, "background")

    def mask(painting: Painting) -> PixelLabels | None:
        table = np.zeros(256, np.uint8)
        table[: len(painting.values)] = [
            is_defect(v, painting.approximate) for v in painting.values
        ]
        if not painting.labels.counts[table > 0].any():
            return None
        return painting.labels.remapped(table, painting.labels.boxed)

    return list(map(mask, paintings))
