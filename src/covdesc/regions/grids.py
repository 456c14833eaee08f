"""The stage that cuts a feature map into regions, and grids of boxes over a stream of slabs."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import product
from typing import Annotated, ClassVar

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.pool import checkpoint, spans
from covdesc._simd.memory import zeros
from covdesc._stage import Stage, setting
from covdesc._types import Floats, Ints
from covdesc.features.base import FeatureMap, Pooling, SampleGrid
from covdesc.regions.cells import Intervals, add_moments
from covdesc.regions.moments import covariances, moments_length
from covdesc.spd.packed import Stack

_BATCH_VALUES = 1 << 20
_LEAST_RESCUE = 1e-7


@dataclass(frozen=True)
class RegionCovariances:
    """The covariances of some regions of one feature map."""

    stack: Stack
    pooling: Pooling = field(default_factory=Pooling)
    grid: SampleGrid = field(default_factory=SampleGrid)
    sample_boxes: Ints = field(default_factory=lambda: np.empty((0, 4), np.intp))
    numbers: range | None = None
    """Each region's number, if the regions mean the same in every item, as a pyramid's do."""

    @property
    def boxes(self) -> Floats:
        """Each region's (x, y, width, height), in the pixels of what the reader returned."""
        return self.grid.in_pixels(self.sample_boxes)


@lru_cache(maxsize=256)
def boxes_of(*axes: Intervals) -> Ints:
    """The (x, y, width, height) of each box of a grid over (y, x) or (t, y, x), in row order."""
    boxes = [(x[0], y[0], x[1] - x[0], y[1] - y[0]) for *_, y, x in product(*axes)]
    return np.array(boxes, np.intp).reshape(-1, 4)


class Grid:
    """Sums a grid of boxes over a feature map's slabs, holding only the open boxes."""

    def __init__(self, dim: int, across: list[Intervals]) -> None:
        self._dim, self._across = dim, across
        self._open = np.zeros((0, *map(len, across), moments_length(dim)))
        self._waiting: Intervals = ()
        self.position = 0

    def add(self, slab: Floats, opening: Intervals) -> tuple[Floats, Ints]:
        """Take a slab and the intervals that start in it; return the moments and boxes it ends."""
        along = self._waiting + opening
        moments = zeros((len(along), *self._open.shape[1:]))
        moments[: len(self._open)] = self._open
        if along:
            add_moments(slab, self._dim, self.position, [along, *self._across], moments)
        self.position += len(slab)
        done = sum(stop <= self.position for _, stop in along)
        self._open, self._waiting = moments[done:], along[done:]
        return moments[:done], boxes_of(along[:done], *self._across)

    def starting_in(self, slab: Floats, along: Intervals) -> Intervals:
        return tuple(i for i in along if self.position <= i[0] < self.position + len(slab))

    def unfinished(self) -> tuple[Floats, Ints]:
        """The moments so far, and the boxes, of the first interval that is still open."""
        return self._open[:1], boxes_of(self._waiting[:1], *self._across)


class Regions(Stage, frozen=True):
    has_fixed_layout: ClassVar[bool] = False
    """Whether the n-th region means the same in every item."""

    def covariances(self, features: FeatureMap) -> Iterator[RegionCovariances]:
        raise NotImplementedError


class CovarianceRegions(Regions, frozen=True):
    """Regions that each give a regularised covariance."""

    ridge: Annotated[float, setting("added to eigenvalues, times their mean", 0, 100)] = 1e-3
    floor: Annotated[float, setting("added to eigenvalues, for flat regions", 1e-30, 100)] = 1e-8
    mean_weight: Annotated[float, setting("weight of the channels' means; 0 omits", 0, 100)] = 0.0

    def moments(self, features: FeatureMap) -> Iterator[tuple[Floats, Ints]]:
        """Batches of the regions' moments, on the last axis, with their boxes in samples."""
        raise NotImplementedError

    def _regularised(self, moments: Floats, dim: int, ridge: float) -> Stack:
        packed = covariances(moments, dim, ridge, self.floor, self.mean_weight)
        return Stack.of_packed(packed, dim + (self.mean_weight > 0))

    def _stack(self, moments: Floats, dim: int, ridge: float) -> Stack:
        """Where rounding outweighs the ridge and leaves a matrix indefinite, that one gets more."""
        stack, ridge = self._regularised(moments, dim, ridge), max(ridge, _LEAST_RESCUE)
        while np.isnan(stack.logdets).any():
            if (ridge := 10 * ridge) > 1:
                raise InputError(
                    "a region's covariance is singular or overflows; raise the setting floor"
                )
            singular = np.flatnonzero(np.isnan(stack.logdets))
            stack[singular] = self._regularised(moments[singular], dim, ridge)
        return stack

    def covariances(self, features: FeatureMap) -> Iterator[RegionCovariances]:
        # The products of (f, 1) times a weight's root are the weighted moments of f.
        for batch, boxes in self.moments(replace(features, dim=features.dim + features.weighted)):
            moments = batch.reshape(-1, batch.shape[-1])
            for part in spans(len(moments), max(8, _BATCH_VALUES // moments.shape[1] // 8 * 8)):
                checkpoint()
                stack = self._stack(moments[part], features.dim, self.ridge + features.ridge)
                numbers = range(len(moments))[part] if self.has_fixed_layout else None
                yield RegionCovariances(
                    stack, features.pooling, features.grid, boxes[part], numbers
                )
