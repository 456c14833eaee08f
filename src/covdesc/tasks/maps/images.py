"""The image files of a label map: its labels, its confidence and an overlay."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from covdesc._runtime.files import OutputKind, PathLike, has_arrays, has_mark, replacing
from covdesc._runtime.pool import for_each, spans
from covdesc._types import Array
from covdesc.data.pixel_labels import LABELS_MARK
from covdesc.io.levels import Levels
from covdesc.io.pictures import LUMA
from covdesc.io.rasters import Raster
from covdesc.tasks.maps.label_map import LabelMap

LOSSLESS = (".png", ".tif", ".tiff")
RASTER_FORMATS = (*LOSSLESS, ".jpg", ".jpeg")
MAX_JPEG_SIDE = 65500

_STRIP_PIXELS = 1 << 19
_TINT = 0.4

LABELS = OutputKind(
    "file of labels",
    (".npz", *LOSSLESS),
    lambda path: has_arrays(path, "labels", "classes") or has_mark(path, LABELS_MARK.encode()),
)
CONFIDENCE = OutputKind(
    "map of confidence", LOSSLESS, lambda path: has_mark(path, b"covdesc confidence")
)
SCORES_MARK = "covdesc anomaly scores"
SCORES = OutputKind(
    "map of scores",
    (".tif", ".tiff", ".npz"),
    lambda path: has_arrays(path, "scores", "threshold") or has_mark(path, SCORES_MARK.encode()),
)
PATCHES = OutputKind(
    "sheet of defects", (".png",), lambda path: has_mark(path, b"covdesc defect patches")
)
OVERLAY = OutputKind(
    "map overlay",
    (*RASTER_FORMATS, ".svg", ".pdf"),
    lambda path: has_mark(path, b"covdesc map overlay"),
)


def save(image: Image.Image, path: PathLike, kind: OutputKind, text: str, force: bool) -> None:
    (chunks := PngInfo()).add_text("Description", text)
    options: dict[str, dict[str, Any]] = {
        "PNG": {"pnginfo": chunks, "compress_level": 1},
        "TIFF": {"description": text, "compression": "tiff_adobe_deflate"},
        "JPEG": {"comment": text, "quality": 90, "subsampling": 0},
    }
    with replacing(path, kind, force) as file:
        file_format = Image.registered_extensions()[Path(path).suffix.lower()]
        image.save(file, file_format, **options[file_format])


def write_labels(found: LabelMap, path: PathLike, force: bool) -> None:
    """A PNG or TIFF holds each pixel's index or mask value, and lists the classes in its text."""
    if Path(path).suffix.lower() == ".npz":
        with replacing(path, LABELS, force) as file:
            np.savez_compressed(file, labels=found.labels, classes=found.classes)
        return
    labels = found.labels if found.values is None else found.values[found.labels]
    text = f"{LABELS_MARK}: {json.dumps(found.classes.tolist())}"
    save(Image.fromarray(labels), path, LABELS, text, force)


def write_confidence(found: LabelMap, path: PathLike, force: bool) -> None:
    save(Image.fromarray(found.levels), path, CONFIDENCE, "covdesc confidence, out of 255", force)


def _strips(found: LabelMap) -> list[slice]:
    return spans(len(found.labels), max(1, _STRIP_PIXELS // found.labels.shape[1]))


def in_grey(found: LabelMap) -> LabelMap:
    """The map with its picture as it is displayed, in 8-bit grey, which frees the original."""
    raster, grey = found.raster, np.empty((*found.labels.shape, 1), np.uint8)

    def fill(rows: slice) -> None:
        shown = raster.display(raster.levels.to_floats(raster.pixels[rows]))
        grey[rows, :, 0] = (shown @ LUMA if shown.shape[2] == 3 else shown[..., 0]) * 255 + 0.5

    for_each(fill, _strips(found))
    return replace(found, raster=Raster(grey, Levels(white=255)))


def tinted(grey: Array, labels: Array, colours: Array) -> Array:
    """A uint8 picture with each class in its colour. Black leaves a class as it is."""
    tint = _TINT * (colours.max(axis=1) > 0)[:, None, None]
    table = np.rint(colours[:, None] * tint + np.arange(256)[:, None] * (1 - tint)).astype(np.uint8)
    return np.asarray(table.reshape(-1, 3).take(labels.astype(np.intp) * 256 + grey, axis=0))


def write_overlay(found: LabelMap, path: PathLike, force: bool) -> None:
    """Pixel for pixel, from a map that is `in_grey`."""
    image, colours = Image.new("RGB", found.labels.shape[::-1]), found.colours
    for rows in _strips(found):
        strip = tinted(found.raster.pixels[rows, :, 0], found.labels[rows], colours)
        image.paste(Image.fromarray(strip), (0, rows.start))
    save(image, path, OVERLAY, "covdesc map overlay", force)
