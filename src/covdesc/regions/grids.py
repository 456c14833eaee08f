"""The stage that cuts a feature map into regions, and grids of boxes over a stream of slabs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.pool import checkpoint, spans
from covdesc._stage import Stage, setting
from covdesc._types import Floats, Ints
from covdesc.features.maps import FeatureMap
from covdesc.regions.cells import add_moments
from covdesc.regions.moments import covariances, moments_length
from covdesc.spd._stack import Stack

_BATCH_VALUES = 1 << 20


@dataclass(frozen=True)
class Covariances:
    """Some of an item's regions."""

    stack: Stack
    boxes: Floats
    """Shape (n, axes, 2): where each starts and stops, in pixels."""


class Grid:
    """Sums a grid of boxes over the slabs of a map, holding only the boxes that are still open."""

    def __init__(self, dim: int, across: list[Ints]) -> None:
        self._dim, self._across = dim, across
        self._open = np.zeros((0, *map(len, across), moments_length(dim)))
        self._closed = 0

    def add(self, slab: Floats, start: int, along: Ints) -> tuple[Floats, Ints]:
        """Take the slab at `start`; return the moments and boxes that it completes."""
        stop = start + len(slab)
        along = along[self._closed : np.searchsorted(along[:, 0], stop)]
        moments = np.zeros((len(along), *self._open.shape[1:]))
        moments[: len(self._open)] = self._open
        if len(along):
            add_moments(slab, self._dim, [along - start, *self._across], moments)
        done = int(np.searchsorted(along[:, 1], stop, "right"))
        self._open, self._closed = moments[done:], self._closed + done
        axes = [along[:done], *self._across]
        positions = np.indices([len(axis) for axis in axes]).reshape(len(axes), -1)
        boxes = np.stack([axis[i] for axis, i in zip(axes, positions, strict=True)], axis=1)
        return moments[:done].reshape(-1, moments.shape[-1]), boxes


class Regions(Stage, frozen=True):
    ridge: Annotated[float, setting("added to eigenvalues, times their mean", 0, 100)] = 1e-3
    floor: Annotated[float, setting("added to eigenvalues, for flat regions", 1e-30, 100)] = 1e-8
    mean_weight: Annotated[float, setting("weight of the channels' means; 0 omits", 0, 100)] = 0.0

    def moments(self, features: FeatureMap) -> Iterator[tuple[Floats, Ints]]:
        """Batches of moments, with their boxes in samples."""
        raise NotImplementedError

    def stack(self, moments: Floats, dim: int) -> Stack:
        packed = covariances(moments, dim, self.ridge, self.floor, self.mean_weight)
        stack = Stack.of_packed(packed, dim + (self.mean_weight > 0))
        if np.isnan(stack.logdets).any():
            raise InputError("a region's covariance is singular; raise the setting ridge")
        return stack

    def covariances(self, features: FeatureMap) -> Iterator[Covariances]:
        for moments, boxes in self.moments(features):
            for part in spans(len(moments), max(8, _BATCH_VALUES // moments.shape[1] // 8 * 8)):
                checkpoint()
                pixels = features.origin + (boxes[part] - 0.5) * features.stride + 0.5
                yield Covariances(self.stack(moments[part], features.dim), pixels)
