"""Overlapping blocks of a picture, or cuboids of a clip."""

import math
from collections.abc import Iterator
from typing import Annotated

import numpy as np

from covdesc._stage import setting
from covdesc._types import Floats, Ints
from covdesc.features.maps import FeatureMap
from covdesc.regions.grids import Grid, Regions


class Blocks(Regions, frozen=True):
    """Squares or cubes that cover a map evenly, and shrink to fit one that is smaller."""

    block: Annotated[int, setting("side of a block, in samples", 2, 100_000)] = 20
    overlap: Annotated[float, setting("least share of a block that the next repeats", 0, 0.8)] = 0.2

    def _intervals(self, length: int, streaming: bool = False) -> Ints:
        side, stride = min(self.block, length), max(1, round(self.block * (1 - self.overlap)))
        if streaming:
            starts = np.arange(0, length, stride)
            return np.column_stack([starts, starts + self.block])
        count = math.ceil((length - side) / stride) + 1
        starts = np.arange(count) * (length - side) // max(1, count - 1)
        return np.column_stack([starts, starts + side])

    def moments(self, features: FeatureMap) -> Iterator[tuple[Floats, Ints]]:
        grid, start = None, 0
        for slab in features.slabs:
            grid = grid or Grid(features.dim, [self._intervals(n) for n in slab.shape[1:-1]])
            along = self._intervals(features.length or start + len(slab), not features.length)
            yield grid.add(slab, start, along)
            start += len(slab)
        if grid and not features.length and start < self.block:
            along[0, 1] = start  # A stream that ended inside its first block still has that one.
            yield grid.add(slab[:0], start, along)
