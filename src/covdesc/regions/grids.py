"""The stage that cuts a feature map into regions, and grids of boxes over a stream of slabs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.pool import checkpoint, spans
from covdesc._stage import Stage, setting
from covdesc._types import Floats
from covdesc.features.base import FeatureMap
from covdesc.regions.cells import Intervals, add_moments
from covdesc.regions.moments import covariances, moments_length
from covdesc.spd.packed import Stack

_BATCH_VALUES = 1 << 20
_LEAST_RESCUE = 1e-7


class Grid:
    """Sums a grid of boxes over the slabs of a map, holding only the boxes that are still open."""

    def __init__(self, dim: int, across: list[Intervals]) -> None:
        self._dim, self._across = dim, across
        self._open = np.zeros((0, *map(len, across), moments_length(dim)))
        self._waiting: Intervals = ()
        self.position = 0

    def add(self, slab: Floats, opening: Intervals) -> Floats:
        """Take the next slab and the intervals that start in it; return the boxes it completes."""
        along = self._waiting + opening
        moments = np.zeros((len(along), *self._open.shape[1:]))
        moments[: len(self._open)] = self._open
        if along:
            add_moments(slab, self._dim, self.position, [along, *self._across], moments)
        self.position += len(slab)
        done = sum(stop <= self.position for _, stop in along)
        self._open, self._waiting = moments[done:], along[done:]
        return moments[:done]

    def starting_in(self, slab: Floats, along: Intervals) -> Intervals:
        return tuple(i for i in along if self.position <= i[0] < self.position + len(slab))

    def unfinished(self) -> Floats:
        """The moments so far of the first boxes that are still open."""
        return self._open[:1]


class Regions(Stage, frozen=True):
    ridge: Annotated[float, setting("added to eigenvalues, times their mean", 0, 100)] = 1e-3
    floor: Annotated[float, setting("added to eigenvalues, for flat regions", 1e-30, 100)] = 1e-8
    mean_weight: Annotated[float, setting("weight of the channels' means; 0 omits", 0, 100)] = 0.0

    def moments(self, features: FeatureMap) -> Iterator[Floats]:
        """Batches of the regions' moments, on the last axis."""
        raise NotImplementedError

    def _lifted(self, moments: Floats, dim: int, ridge: float) -> Stack:
        packed = covariances(moments, dim, ridge, self.floor, self.mean_weight)
        return Stack.of_packed(packed, dim + (self.mean_weight > 0))

    def _stack(self, moments: Floats, dim: int, ridge: float) -> Stack:
        """Where rounding outweighs the ridge and leaves a matrix indefinite, that one gets more."""
        stack, ridge = self._lifted(moments, dim, ridge), max(ridge, _LEAST_RESCUE)
        while np.isnan(stack.logdets).any():
            if (ridge := 10 * ridge) > 1:
                raise InputError(
                    "a region's covariance is singular or overflows; raise the setting floor"
                )
            singular = np.flatnonzero(np.isnan(stack.logdets))
            stack[singular] = self._lifted(moments[singular], dim, ridge)
        return stack

    def stacks(self, features: FeatureMap) -> Iterator[Stack]:
        # The products of (f, 1) times a weight's root are the weighted moments of f.
        for batch in self.moments(replace(features, dim=features.dim + features.weighted)):
            moments = batch.reshape(-1, batch.shape[-1])
            for part in spans(len(moments), max(8, _BATCH_VALUES // moments.shape[1] // 8 * 8)):
                checkpoint()
                yield self._stack(moments[part], features.dim, self.ridge + features.ridge)
