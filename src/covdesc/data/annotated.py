"""Finding pictures with their masks, strokes or boxes: in folders, a manifest or a COCO file."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from covdesc._errors import InputError
from covdesc._runtime.files import PathLike, has_mark
from covdesc._runtime.progress import log
from covdesc._words import some_of
from covdesc.data.annotations import Coverage
from covdesc.data.coco import read_coco
from covdesc.data.discovery import FileFinder, normalise_name
from covdesc.data.folders import PICTURE_FOLDERS, split_folders
from covdesc.data.items import Dataset, annotated_dataset, item_at
from covdesc.data.manifests import read_table
from covdesc.data.mask_images import MaskImage
from covdesc.data.masks import MASK_WORDS
from covdesc.data.pixel_labels import LABELS_MARK
from covdesc.data.pixel_manifests import labels_pixels, read_pixel_manifest
from covdesc.io.sources import is_path, kind_of_file

Part = Literal["train", "test"]

_STROKE_WORDS = "scribbles?|strokes?"
_WORDS = f"{MASK_WORDS}|annot|{_STROKE_WORDS}"
_ENDING = re.compile(rf"[ _.-]({_WORDS})$", re.IGNORECASE)
_FOLDER = re.compile(rf"(.+[ _.-])?({_WORDS})", re.IGNORECASE)
_STROKES = re.compile(rf"(^|[ _.-])({_STROKE_WORDS})$", re.IGNORECASE)
_LAYOUTS = (
    "Give a folder that holds images and masks (or scribbles), a manifest, a COCO file, or "
    "pictures with --masks or --strokes"
)


def _key(path: Path, folder: Path, is_mask: bool) -> str:
    """What a picture and its mask have in common."""
    stem = re.sub(
        r"\.ome$", "", normalise_name(path.relative_to(folder).with_suffix("").as_posix())
    )
    stem = _ENDING.sub("", stem) if is_mask else stem
    return re.sub(r"\.(png|jpe?g|tiff?|bmp)$", "", stem.casefold())


def _pictures(folder: Path, finder: FileFinder, deep: bool = True) -> list[Path]:
    paths = finder.files(folder, {folder.resolve()}) if deep else finder.entries(folder)[1]
    return [path for path in paths if kind_of_file(path) == "picture"]


def _paired(
    pictures: Sequence[Path], masks: Sequence[Path], roots: tuple[Path, Path]
) -> dict[Path, list[Path]]:
    by_key = defaultdict(list)
    for mask in masks:
        for key in {_key(mask, roots[1], is_mask) for is_mask in (False, True)}:
            by_key[key].append(mask)
    return {picture: by_key[_key(picture, roots[0], False)] for picture in pictures}


def _between(pictures: Path, masks: Path, finder: FileFinder) -> dict[Path, list[Path]]:
    own = _pictures(masks, finder)
    others = sorted(set(_pictures(pictures, finder)) - set(own))
    return _paired(others, own, (pictures, masks))


def masks_by_name(
    pictures: Sequence[Path], root: Path, folders: Sequence[Path]
) -> dict[Path, Path]:
    """For those pictures under `root` that have one, the mask in the first folder that does."""
    found: dict[Path, Path] = {}
    for folder in filter(Path.is_dir, reversed(folders)):
        masks = sorted(set(_pictures(folder, FileFinder())) - set(pictures))
        for picture, own in _paired(pictures, masks, (root, folder)).items():
            if own[1:]:
                raise InputError(f"{picture} has several masks, {some_of(own)}; keep one")
            found |= {picture: own[0]} if own else {}
    return found


def _pairs_in(root: Path, part: Part, finder: FileFinder) -> dict[Path, list[Path]]:
    """Each picture with the masks that have its name; empty if the folder is not laid out so."""
    folders = {folder.name.casefold(): folder for folder in finder.entries(root)[0]}
    mask_folders = {f: found for name, f in folders.items() if (found := _FOLDER.fullmatch(name))}
    plain = [f for f, found in mask_folders.items() if not found[1]]
    if parts := split_folders(root):
        own = parts[part == "test"]
        beside = [
            f for f, found in mask_folders.items() if (found[1] or "")[:-1] == own.name.casefold()
        ]
        return _between(own, beside[0], finder) if beside else _pairs_in(own, part, finder)
    if plain and (named := [f for name, f in folders.items() if name in PICTURE_FOLDERS]):
        if all(splits := [split_folders(folder) for folder in (named[0], plain[0])]):
            pictures, masks = (found[part == "test"] for found in splits if found)
            return _between(pictures, masks, finder)
        pairs = [_between(named[0], masks, finder) for masks in plain]
        return {picture: [m for found in pairs for m in found[picture]] for picture in pairs[0]}
    loose = _pictures(root, finder, deep=False)
    if len(folders) == len(plain) == 1:
        return _paired(loose, _pictures(plain[0], finder), (root, plain[0]))
    named = [] if len(folders) > 1 else [path for path in loose if _ENDING.search(path.stem)]
    # A map that was written beside its picture is a prediction, and must not pass for the truth.
    masks_here = [path for path in named if not has_mark(path, LABELS_MARK.encode())]
    return _paired(sorted(set(loose) - set(named)), masks_here, (root, root))


def _coco_file(folder: Path, part: Part) -> Path | None:
    if parts := split_folders(folder):
        return _coco_file(parts[part == "test"], part)
    paths = sorted(
        p for p in (*folder.glob("*.json"), *folder.glob("annotations/*.json")) if p.is_file()
    )
    found = [
        path for path in paths if has_mark(path, b'"categories"') or has_mark(path, b'"file_name"')
    ]
    # Beside folders of classes, a COCO file counts only if it is named.
    if (
        not found
        or len({f.name.casefold() for f in FileFinder().entries(folder)[0]} - {"annotations"}) > 1
    ):
        return None
    if found[1:]:
        raise InputError(f"{folder} holds several COCO files; give one of {some_of(found)}")
    return found[0]


def _coverage_by_name(mask: Path, root: Path) -> Coverage:
    """Only names inside the data set count, since its own folder may be called anything."""
    names = mask.stem, *mask.relative_to(root).parts[-3:-1]
    return "strokes" if any(map(_STROKES.search, names)) else "unknown"


def _from_pairs(
    pairs: dict[Path, list[Path]], root: Path, coverage: Coverage | None, finder: FileFinder
) -> Dataset:
    items, annotations = [], []
    for picture, masks in pairs.items():
        if not masks:
            finder.skipped["unlabelled picture"].append(picture)
        elif masks[1:]:
            raise InputError(f"{picture} has several masks, {some_of(masks)}; keep one")
        elif finder.chooses(picture, root):
            items.append(item_at(picture))
            annotations.append(MaskImage(masks[0], coverage or _coverage_by_name(masks[0], root)))
    return annotated_dataset(items, annotations)


def has_annotations(data: Dataset | PathLike) -> bool:
    """Whether the data label pixels, and not whole pictures."""
    if isinstance(data, Dataset) or not is_path(data):
        return getattr(data, "annotations", None) is not None
    if (path := Path(data)).is_dir():
        return any(_pairs_in(path, "train", FileFinder()).values()) or bool(
            _coco_file(path, "train")
        )
    with suppress(InputError):
        if path.is_file():  # A pipe could be read only once.
            return path.suffix.lower() == ".json" or bool(read_table(path, labels_pixels, ""))
    return False


def has_test_part(data: Dataset | PathLike) -> bool:
    """Whether a folder keeps its training and test pictures apart."""
    if isinstance(data, Dataset) or not Path(data).is_dir():
        return False
    inner = [f for f in FileFinder().entries(Path(data))[0] if f.name.casefold() in PICTURE_FOLDERS]
    return any(map(split_folders, (Path(data), *inner)))


def read_annotated(
    data: Dataset | PathLike, part: Part, include: Sequence[str] = (), exclude: Sequence[str] = ()
) -> Dataset:
    """Pictures with their annotations, none of which is read yet."""
    if isinstance(data, Dataset):
        if data.annotations is None:
            raise InputError("the data set has no masks; build it with Dataset.of_masks")
        return data
    path, finder = Path(data), FileFinder(include, exclude)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if has_test_part(path):
        log.info("Reading only the part of %s for %sing", path, part)
    if kind_of_file(path) and path.is_file():
        raise InputError(f"{path} is one picture; give its labels with --masks or --strokes")
    if path.is_file():
        found = (read_coco if path.suffix.lower() == ".json" else read_pixel_manifest)(path, finder)
    elif any((pairs := _pairs_in(path, part, finder)).values()):
        found = _from_pairs(pairs, path, None, finder)
    elif coco := _coco_file(path, part):
        found = read_coco(coco, finder)
    else:
        raise InputError(f"no picture in {path} has a mask of its name. {_LAYOUTS}")
    finder.report()
    return found


def pair_up(pictures: Path, masks: Path, coverage: Coverage, finder: FileFinder) -> Dataset:
    """A picture with its mask, or a folder of pictures with a folder of masks of the same names."""
    for path in (path for path in (pictures, masks) if not path.exists()):
        raise InputError(f"{path} does not exist")
    if pictures.is_dir() != masks.is_dir():
        raise InputError(f"{pictures} and {masks} must both be files, or both be folders")
    pairs = _between(pictures, masks, finder) if pictures.is_dir() else {pictures: [masks]}
    if not any(pairs.values()):
        raise InputError(f"no picture in {pictures} has a file of its name in {masks}")
    found = _from_pairs(pairs, pictures if pictures.is_dir() else pictures.parent, coverage, finder)
    finder.report()
    return found
