"""Manifests that label pixels: by a column of masks or of strokes, or by the columns of a box."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.progress import log
from covdesc._words import some_of
from covdesc.data.annotations import Annotation, Coverage
from covdesc.data.discovery import FileFinder, normalise_name
from covdesc.data.items import Dataset, annotated_dataset, item_at
from covdesc.data.labels import is_missing
from covdesc.data.manifests import candidates, locate, plain_names, read_table
from covdesc.data.mask_images import MaskImage
from covdesc.data.shapes import Box, Shapes

_IMAGES: dict[Coverage, re.Pattern[str]] = {
    "full": re.compile("masks?(path|file|filename)?"),
    "strokes": re.compile("(scribble|stroke)s?(path|file|filename)?"),
}
_CORNERS = ("xmin", "ymin", "xmax", "ymax"), ("x1", "y1", "x2", "y2")
_SIDES = ("x", "y", "width", "height"), ("x", "y", "w", "h")


def _box_names(names: list[str]) -> tuple[str, ...]:
    return next((box for box in (*_CORNERS, *_SIDES) if set(box) <= set(plain_names(names))), ())


def _image_columns(names: list[str]) -> dict[int, Coverage]:
    return {
        i: c for c, p in _IMAGES.items() for i, n in enumerate(plain_names(names)) if p.fullmatch(n)
    }


def labels_pixels(names: list[str]) -> bool:
    """Whether a header has the columns of such a manifest."""
    return bool(_box_names(names) or _image_columns(names))


def _box(cells: list[str], has_corners: bool) -> Box:
    try:
        x, y, a, b = numbers = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        raise InputError(f"the box ({', '.join(cells)}) needs four numbers") from None
    box = Box(x, y, a - x, b - y) if has_corners else Box(x, y, a, b)
    if not all(map(math.isfinite, numbers)) or min(box.width, box.height) <= 0:
        raise InputError(f"the box ({', '.join(cells)}) has no area")
    if max(numbers) <= 1 and any(number % 1 for number in numbers):
        raise InputError("the box is in fractions of the picture; give it in pixels")
    return box


def read_pixel_manifest(manifest: Path, finder: FileFinder, whole_labels: bool = False) -> Dataset:
    """A picture has one row with a mask or strokes, or a row for each box.

    Among boxes, a row without one is all background. With `whole_labels`, pictures need no labelled
    pixels, and each has the class of its row, or else "".
    """
    names, rows = (
        read_table(manifest, lambda _: True, "path")
        if whole_labels
        else read_table(manifest, labels_pixels, "path and mask, scribbles, or x, y, width, height")
    )
    images, box_names = _image_columns(names), _box_names(names)
    box = [plain_names(names).index(name) for name in box_names]
    roles = ("path", "group", "label") if box or whole_labels else ("path", "group")
    columns = {role: own[0] for role in roles if (own := candidates(names, role))}
    if unused := [
        n for i, n in enumerate(names) if n and i not in (*images, *box, *columns.values())
    ]:
        log.warning("Not using these columns of %s: %s", manifest, some_of(unused, 12))
    found: dict[Path, Annotation] = {}
    groups: dict[Path, str] = {}
    labels: dict[Path, str] = {}

    def add(cells: list[str]) -> None:
        cell = {role: cells[column] for role, column in columns.items()}
        if is_missing(cell["path"]):
            raise InputError("the path is empty")
        if not finder.chooses(path := locate(manifest.parent, cell["path"]), manifest.parent):
            return
        groups[path] = normalise_name(cell.get("group", ""))
        if whole_labels:
            name = normalise_name(cell.get("label", ""))
            if is_missing(name) and "label" in cell and not (box or images):
                raise InputError("the label is empty")
            labels[path] = labels.get(path) or ("" if is_missing(name) else name)
        if given := [i for i in images if not is_missing(cells[i])]:
            mask = MaskImage(locate(manifest.parent, cells[given[0]]), images[given[0]])
            earlier = found.setdefault(path, mask)
            if earlier.paths() != mask.paths():
                raise InputError(f"{cell['path']} already has other labels; join them in one mask")
        elif not (box or whole_labels):
            finder.skipped["unlabelled picture"].append(path)
        else:
            shapes = found.setdefault(path, Shapes(manifest, []))
            if isinstance(shapes, Shapes) and not all(is_missing(cells[i]) for i in box):
                if is_missing(name := normalise_name(cell.get("label", "object"))):
                    raise InputError("the box has no label")
                shapes.shapes.append((name, _box([cells[i] for i in box], box_names in _CORNERS)))

    for line, cells in rows.items():
        try:
            add(cells)
        except InputError as error:
            raise InputError(f"{manifest}, line {line}: {error}") from error
    data = annotated_dataset(
        list(map(item_at, found)), list(found.values()), [groups[p] for p in found]
    )
    return replace(data, labels=np.array([labels[p] for p in found])) if whole_labels else data
