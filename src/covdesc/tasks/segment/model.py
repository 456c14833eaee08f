"""A trained segmentation model."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import Struct

from covdesc._errors import InputError, MediaError
from covdesc._types import Array, Arrays
from covdesc.data.items import Item
from covdesc.data.legend import Legend
from covdesc.extraction.dense import DenseExtractor
from covdesc.extraction.recipe import Recipe
from covdesc.features.jets import Components
from covdesc.heads.network import Network
from covdesc.io.levels import exceeds_unit_range
from covdesc.io.rasters import Raster
from covdesc.tasks.base import TaskModel
from covdesc.tasks.maps.label_map import LabelMap
from covdesc.tasks.maps.pixels import PixelClassifier

_FAR_FROM_UNIT = 5


class Summary(Struct, frozen=True):
    """What a model was trained on."""

    legend: Legend
    class_pixels: list[int]
    pictures: int
    seed: int
    complete: bool
    """Whether most pixels had a label."""
    context: float
    """The weight that cross-validation gave to the experts that see covariances."""


@dataclass(frozen=True)
class AreaFractions:
    """How much of a picture each class covers, from `Segmenter.iter_predict`.

    Attributes
    ----------
    path : str
        The picture's path as given, or its position.
    fractions : dict
        From each label to its area fraction.
    confidence : float or None
        The mean probability of the pixels' classes.
    error : str or None
        Why the picture could not be read. It then has no fractions.

    Examples
    --------
    >>> import covdesc
    >>> from skimage import data
    >>> picture = np.hstack([data.brick()[:96, :96], data.grass()[:96, :96]])
    >>> model = covdesc.Segmenter().fit([picture], [np.indices(picture.shape)[1] // 96])
    >>> [round(found.fractions[1], 1) for found in model.iter_predict([picture])]
    [0.5]
    """

    path: str
    fractions: dict[Any, float] = field(default_factory=dict)
    confidence: float | None = None
    error: str | None = None


class Model(TaskModel[Summary]):
    task = "segment"

    def __init__(self, recipe: Recipe, arrays: dict[str, Arrays], summary: Summary) -> None:
        super().__init__(recipe, arrays, summary)
        self.classes: Array = np.array(summary.legend.classes)
        extractor = DenseExtractor(recipe, Components.from_arrays(arrays["encoder"]))
        features = sum(run.length for run in extractor.columns)
        network = Network.from_arrays(arrays["head"], features, len(self.classes))
        self.pixels = PixelClassifier(extractor, network)

    @property
    def mask_values(self) -> Array:
        """What stood for each class in the masks: a number, a colour, or else its index."""
        if self.classes.dtype.kind == "i":
            extremes = self.classes.min(), self.classes.max()
            return self.classes.astype(np.result_type(*map(np.min_scalar_type, extremes)))
        if self.classes.dtype == bool:
            return self.classes
        return np.array(self.summary.legend.colours or range(len(self.classes)), np.uint8)

    @property
    def painted(self) -> Array | None:
        """The colours that the classes had in the masks, unless they were all grey."""
        colours = np.array(self.summary.legend.colours or [(0, 0, 0)], np.uint8)
        return colours if np.ptp(colours, axis=1).any() else None

    def _check_units(self, raster: Raster) -> None:
        centre = abs(self.pixels.extractor.components.centre).max()
        is_float = raster.pixels.dtype.kind == "f"
        if (
            centre > _FAR_FROM_UNIT
            and is_float
            and raster.pixels.any()
            and not exceeds_unit_range(raster.pixels)
        ):
            raise MediaError(
                f"runs from 0 to 1, but the training pictures had values around {centre:.3g}"
            )

    def label_map(self, item: Item) -> LabelMap:
        with item.named_in_errors():
            raster = self.recipe.reader.read(item.source)
            self._check_units(raster)
            labels, levels = self.pixels.label(raster)
        values = self.mask_values
        fits_an_image = values.ndim == 1 and values.dtype in (np.uint8, np.uint16)
        return LabelMap(
            labels, self.classes, raster, levels, values if fits_an_image else None, self.painted
        )

    def _fractions(self, item: Item) -> AreaFractions:
        try:
            found = self.label_map(item)
        except MediaError as fault:
            return AreaFractions(item.name, error=str(fault))
        shares = zip(
            self.classes.tolist(), (found.counts / found.labels.size).tolist(), strict=True
        )
        return AreaFractions(item.name, dict(shares), float(found.levels.mean()) / 255)

    def predictions(
        self, items: Iterable[Item], every: float | None = None
    ) -> Iterator[AreaFractions]:
        if every is not None:
            raise InputError("only a model of clips can answer every so many seconds")
        self.recipe.check_weights()  # A wrong backbone should be one error, not one for each item.
        yield from map(self._fractions, items)
