"""Annotations in COCO's JSON format."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from covdesc._errors import InputError
from covdesc.data.discovery import FileFinder, normalise_name
from covdesc.data.items import Dataset, annotated_dataset, item_at
from covdesc.data.manifests import locate
from covdesc.data.shapes import Box, Polygon, RunLengths, Shape, Shapes

_Coordinate = Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]


class _Image(msgspec.Struct):
    id: int | str
    file_name: str
    height: int | None = None
    width: int | None = None


class _Runs(msgspec.Struct):
    counts: str | list[int]


class _Annotation(msgspec.Struct):
    image_id: int | str
    category_id: int | str
    segmentation: list[list[_Coordinate]] | _Runs | None = None
    bbox: list[_Coordinate] | None = None


class _Category(msgspec.Struct):
    id: int | str
    name: str


class _File(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def _decompressed(text: str) -> list[int]:
    """Each length is a signed number in digits of 5 bits, the lowest first, offset by "0".

    From the fourth on, it is the change since the last run on the same side of the border.
    """
    lengths: list[int] = []
    number = shift = 0
    for digit in (ord(character) - ord("0") for character in text):
        number, shift = number + ((digit % 32) << shift), shift + 5
        if digit < 32:
            number -= (digit >= 16) << shift
            lengths.append(number + (lengths[-2] if len(lengths) > 2 else 0))
            number = shift = 0
    return lengths


def _shapes(annotation: _Annotation) -> Iterator[Shape]:
    outline = annotation.segmentation
    if isinstance(outline, _Runs):
        counts = outline.counts
        yield RunLengths(_decompressed(counts) if isinstance(counts, str) else counts)
    elif outline and any(outline):
        yield from (Polygon(np.reshape(corners, (-1, 2))) for corners in outline if corners)
    elif annotation.bbox:
        yield Box(*annotation.bbox)


def _picture_path(path: Path, name: str) -> Path:
    """Exporters put the pictures beside the file, or in a folder near it."""
    split = path.stem.partition("_")[2]
    near = path.parent, path.parent.parent
    folders = [
        base / inner for base in near for inner in ("", "images", "data", split, f"images/{split}")
    ]
    found = (locate(folder, name) for folder in folders)
    return next((place for place in found if place.is_file()), locate(path.parent, name))


def read_coco(path: Path, finder: FileFinder) -> Dataset:
    """A picture with no annotation is all background."""
    try:
        content = msgspec.json.decode(path.read_text("utf-8-sig"), type=_File, strict=False)
        names = {category.id: normalise_name(category.name) for category in content.categories}
        shapes: dict[int | str, list[tuple[str, Shape]]] = {i.id: [] for i in content.images}
        for annotation in content.annotations:
            name = names[annotation.category_id]
            shapes[annotation.image_id] += [(name, shape) for shape in _shapes(annotation)]
    except KeyError as error:
        raise InputError(
            f"{path} has an annotation of the unlisted image or category {error}"
        ) from error
    except (msgspec.MsgspecError, ValueError, TypeError) as error:
        raise InputError(f"{path} is not in COCO's format: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    items, annotations = [], []
    for image in content.images:
        if finder.chooses(picture := _picture_path(path, image.file_name), path.parent):
            size = (image.height, image.width) if image.height and image.width else None
            items.append(item_at(picture))
            annotations.append(Shapes(path, shapes[image.id], size))
    return annotated_dataset(items, annotations)
