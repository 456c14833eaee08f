"""Writing a map's labels in the format that the file's suffix names."""

import json
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from covdesc._runtime.files import OutputKind, PathLike, has_arrays, has_mark, replacing
from covdesc.tasks.classify.label_map import LabelMap

_MARK = "covdesc labels"

LABELS = OutputKind(
    "file of labels",
    (".npz", ".png", ".tif", ".tiff"),
    lambda path: has_arrays(path, "labels", "classes") or has_mark(path, _MARK.encode()),
)


def write_labels(found: LabelMap, path: PathLike, force: bool) -> None:
    """A PNG or TIFF holds each pixel's index, and lists the classes in its description."""
    suffix = Path(path).suffix.lower()
    with replacing(path, LABELS, force) as file:
        if suffix == ".npz":
            np.savez_compressed(file, labels=found.labels, classes=found.classes)
            return
        image = Image.fromarray(found.labels.astype(np.min_scalar_type(len(found.classes) - 1)))
        description = f"{_MARK}: {json.dumps(found.classes.tolist())}"
        if suffix == ".png":
            (text := PngInfo()).add_text("Description", description)
            image.save(file, "PNG", pnginfo=text)
        else:
            image.save(file, "TIFF", description=description, compression="tiff_adobe_deflate")
