"""Describing a picture whose size is unlike that of the training pictures.

It may have their magnification and another field of view, or their field of view at another
resolution. The hypothesis under which it is less novel wins. A wider view is described in tiles of
the training size, so its cost is bounded and its descriptor is like those of training.
"""

import math
from functools import cache, cached_property, partial
from itertools import product

import numpy as np

from covdesc._runtime.cache import cached
from covdesc._runtime.pool import imap, overlapping_starts
from covdesc._stage import cache_key_of
from covdesc._types import Array, Floats
from covdesc.data.index import DatasetIndex
from covdesc.data.items import Item
from covdesc.encoding.descriptors import Descriptors
from covdesc.io.pictures import Pictures, as_rgb
from covdesc.tasks.classify.inspection import Inspection, class_number
lazy from covdesc.tasks.classify.model import Model

_TOLERANCE = 1.25
"""A longer side within this factor of those of training is read as theirs were."""
_MAX_ASPECT_CHANGE = 2
"""Beyond this, the field of view cannot be the same."""
_TILE_BIAS = 0.96
"""A tile of a finer view is smooth, and so looks less novel than a whole picture does."""
_FREE_ZOOM = 1.6
"""A picture that needs more enlargement is ever more likely to be a crop."""
_PROBES, _MAX_TILES, _MIN_TILE = 3, 16, 16
_OVERLAP = 0.25
"""An inspection's tiles overlap, so that a defect on the edge of one lies inside another."""


def usual_lengths(data: DatasetIndex) -> tuple[int, int]:
    """The range of the pictures' longer sides, without the rarest."""
    low, high = np.quantile([max(info.shape) for info in data.infos], [0.05, 0.95])
    return int(low), math.ceil(high)


def _starts(length: int, tile: int, overlap: float) -> list[int]:
    return overlapping_starts(length, tile, tile * (1 - overlap))


def _spread_sample(tiles: list[tuple[int, int]], count: int) -> list[tuple[int, int]]:
    """The golden ratio spreads them over both axes, and a longer sample extends a shorter one."""
    ranks = np.argsort((np.arange(len(tiles)) - len(tiles) // 2) * 0.618034 % 1)
    return [tiles[rank] for rank in ranks[:count]]


def _aspect(shape: tuple[int, ...]) -> float:
    return max(shape) / min(shape)


class _Picture:
    """Decoded at most once, and not at all if the cache holds what is asked of it."""

    def __init__(self, model: Model, reader: Pictures, item: Item) -> None:
        self.model, self.reader, self.item = model, reader, item
        with item.named_in_errors():
            found = cached(
                cache_key_of("shape", reader),
                lambda: {"shape": np.array(self._colours[0].shape[:2])},
                item.source,
            )
        self.shape: tuple[int, ...] = tuple(found["shape"].tolist())

    @cached_property
    def _colours(self) -> tuple[Array, float]:
        return self.reader.colours(self.reader.pixels(self.item.source))

    def _resized(self, scale: float, window: tuple[slice, ...]) -> Floats:
        colours, gain = self._colours
        return as_rgb(colours[window], scale, gain)

    def described(self, scale: float, window: tuple[slice, ...] = ()) -> Descriptors:
        as_read = not window and scale == self.reader.reduction(self.shape)
        name = "" if as_read else f"at {scale} in {window}"
        return self.model.describer.of_variant(
            self.item, name, partial(self._resized, scale, window)
        )


def _worst(model: Model, rule: Inspection, tiles: Descriptors) -> int:
    """The tile that an inspection should judge: a failing one if there is any."""
    answers = model.head.answers(tiles)
    good = answers.probabilities[:, class_number(model.classes, rule.good)]
    return int(np.lexsort((good, rule.reasons(answers, model.classes) == ""))[0])


def _handicap(model: Model, zoom: float) -> float:
    """The factor on the novelty of the hypothesis that resizes a picture by `zoom`."""
    # Where scale may be the class, both can fit, and the same magnification is preferred.
    bias = _TILE_BIAS if "scale" in model.recipe.settings().get("ignore", ()) else 1 / _TILE_BIAS
    return bias * math.sqrt(max(1, zoom / _FREE_ZOOM))


def _at_best_scale(picture: _Picture) -> tuple[Descriptors, float]:
    model, shape, typical = picture.model, picture.shape, picture.model.summary.typical_shape
    trained, rule = picture.reader.reduction(typical), model.summary.inspection
    height, width = sorted((max(_MIN_TILE, n) for n in typical), reverse=shape[0] > shape[1])
    overlap = _OVERLAP if rule else 0
    corners = list(product(_starts(shape[0], height, overlap), _starts(shape[1], width, overlap)))

    @cache
    def tile(corner: tuple[int, int]) -> Descriptors:
        y, x = corner
        return picture.described(trained, (slice(y, y + height), slice(x, x + width)))

    if 1 / _MAX_ASPECT_CHANGE <= _aspect(shape) / _aspect(typical) <= _MAX_ASPECT_CHANGE:
        matched = trained * math.sqrt(math.prod(typical) / math.prod(shape))
        whole, probes = picture.described(matched), map(tile, _spread_sample(corners, _PROBES))
        novelty = model.head.answers(Descriptors.joined([whole, *probes]), by_class=False).novelty
        if novelty[0] * _handicap(model, matched / trained) < np.median(novelty[1:]):
            return whole, matched
    if rule:
        worst = tile(corners[0])
        for found in imap(tile.__wrapped__, corners[1:]):
            worst = (worst, found)[_worst(model, rule, Descriptors.joined([worst, found]))]
        return worst, trained
    return Descriptors.joined(list(imap(tile, _spread_sample(corners, _MAX_TILES)))).mean(), trained


def describe_with_scale(model: Model, item: Item) -> tuple[Descriptors, float | None]:
    """An item's descriptor, and the factor by which it was resized if the model chooses that."""
    lengths, reader = model.summary.usual_lengths, model.recipe.reader
    if not lengths or not isinstance(reader, Pictures):
        return model.describer.of_variant(item, "", partial(reader.read, item.source)), None
    picture = _Picture(model, reader, item)
    shape = picture.shape
    if lengths[0] / _TOLERANCE <= max(shape) <= lengths[1] * _TOLERANCE:
        return picture.described(scale := reader.reduction(shape)), scale
    return _at_best_scale(picture)
