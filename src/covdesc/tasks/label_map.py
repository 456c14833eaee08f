"""A class for each pixel, and its files."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from covdesc._runtime.files import OutputKind, PathLike, has_arrays, has_mark, replacing
from covdesc._types import Array, Floats, Ints

_MARK = "covdesc labels"

LABELS = OutputKind(
    "file of labels",
    (".npz", ".png", ".tif", ".tiff"),
    lambda path: has_arrays(path, "labels", "classes") or has_mark(path, _MARK.encode()),
)


@dataclass(frozen=True)
class LabelMap:
    """A class for each pixel, from `Classifier.map`.

    Attributes
    ----------
    labels : ndarray of shape (height, width)
        Indices into `classes`.
    classes : ndarray of shape (n_classes,)
        The model's labels.
    picture : ndarray of shape (height, width, 3)
        The picture as it was read.

    Examples
    --------
    >>> import covdesc
    >>> from skimage import data
    >>> photographs = data.brick(), data.grass()
    >>> tiles = [p[:96, x : x + 96] for p in photographs for x in range(0, 480, 96)]
    >>> labels = ["brick"] * 5 + ["grass"] * 5
    >>> found = covdesc.Classifier().fit(tiles, labels).map(np.hstack([tiles[0], tiles[5]]))
    >>> found.classes[found.labels[48, [20, 170]]].tolist()
    ['brick', 'grass']
    """

    labels: Ints
    classes: Array
    picture: Floats

    def shares(self) -> dict[object, float]:
        """Compute the area fraction of each class that is present.

        Returns
        -------
        dict
            From label to fraction, the largest first.
        """
        counts = np.bincount(self.labels.ravel()) / self.labels.size
        return {self.classes.item(k): float(counts[k]) for k in np.argsort(-counts) if counts[k]}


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
