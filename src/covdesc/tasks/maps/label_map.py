"""A class for each pixel."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from covdesc._types import Array, Floats, Ints
from covdesc.data.pixel_labels import histogram
from covdesc.io.rasters import Raster
from covdesc.tasks.maps.objects import connected_components
from covdesc.tasks.maps.palette import palette


@dataclass(frozen=True, eq=False)
class LabelMap:
    """A class for each pixel, from `Segmenter.map` or `Classifier.map`.

    Attributes
    ----------
    labels : ndarray of shape (height, width)
        Indices into `classes`, in the smallest unsigned type that holds them.
    classes : ndarray of shape (n_classes,)
        The model's labels.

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
    raster: Raster = field(repr=False)
    # This is the confidence out of 255, as uint8.
    levels: Array = field(repr=False)
    # A label image holds these for the classes, if not their indices.
    values: Ints | None = field(default=None, repr=False)
    # The classes had these colours in the masks.
    painted: Array | None = field(default=None, repr=False)

    @cached_property
    def confidence(self) -> Floats:
        """The probability of each pixel's class, as float32 in steps of 1/255."""
        return np.divide(self.levels, 255, dtype=np.float32)

    @cached_property
    def picture(self) -> Floats:
        """The picture as it was read, of shape (height, width, 3)."""
        values = self.raster.levels.to_floats(self.raster.pixels)
        values = values if values.shape[2] in (1, 3) else self.raster.display(values)
        return values.repeat(3 // values.shape[2], axis=2)

    @cached_property
    def counts(self) -> Ints:
        """The number of pixels of each class."""
        return histogram(self.labels, len(self.classes))

    @property
    def colours(self) -> Array:
        """The colour that each class is drawn in, as uint8 RGB."""
        if self.painted is not None:
            return self.painted
        colours, present = palette(len(self.classes)), np.flatnonzero(self.counts)
        if len(np.unique(colours, axis=0)) < len(colours):  # Those present get distinct ones.
            colours[present] = palette(len(present))
        return colours

    def shares(self) -> dict[object, float]:
        """Compute the area fraction of each class that is present.

        Returns
        -------
        dict
            From label to fraction, the largest first.
        """
        shares = self.counts / self.labels.size
        return {self.classes.item(k): float(shares[k]) for k in np.argsort(-shares) if shares[k]}

    def objects(self) -> dict[str, Array]:
        """Find the 8-connected objects of every class.

        Returns
        -------
        dict of ndarray
            The columns "label", "area" in pixels, the bounding box "x", "y", "width" and "height",
            and the mean "confidence". `pandas.DataFrame` takes it as it is.
        """
        table = connected_components(self.labels, self.levels)
        index, area, _, left, top, right, bottom = table.astype(np.int64).T
        box = {"x": left, "y": top, "width": right - left, "height": bottom - top}
        confidence = table[:, 2] / area / 255
        return {"label": self.classes[index], "area": area, **box, "confidence": confidence}
