"""Overlapping blocks of a picture, or cuboids of a clip."""

import math
from collections.abc import Iterator
from typing import Annotated

from covdesc._stage import setting
from covdesc._types import Floats, Ints
from covdesc.features.base import FeatureMap
from covdesc.regions.cells import Intervals
from covdesc.regions.grids import CovarianceRegions, Grid


class Blocks(CovarianceRegions, frozen=True):
    """Squares or cubes that cover a feature map evenly, and shrink to fit one that is smaller."""

    block: Annotated[int, setting("side of a block, in samples", 2, 100_000)] = 14
    overlap: Annotated[float, setting("least share of a block that the next repeats", 0, 0.8)] = 0.0
    across: Annotated[int, setting("least blocks a side; small pictures overlap more", 1, 32)] = 6

    @property
    def stride(self) -> int:
        return max(1, round(self.block * (1 - self.overlap)))

    def _spread(self, length: int) -> Intervals:
        slack = max(0, length - self.block)
        gaps = min(slack, max(math.ceil(slack / self.stride), self.across - 1))
        starts = (i * slack // max(1, gaps) for i in range(gaps + 1))
        return tuple((start, start + length - slack) for start in starts)

    def moments(self, features: FeatureMap) -> Iterator[tuple[Floats, Ints]]:
        grid, along = None, self._spread(features.length or 0)
        for slab in features.slabs:
            grid = grid or Grid(features.dim, [self._spread(n) for n in slab.shape[1:-1]])
            if features.length is None:
                first = grid.position + -grid.position % self.stride
                starts = range(first, grid.position + len(slab), self.stride)
                along = tuple((start, start + self.block) for start in starts)
            yield grid.add(slab, grid.starting_in(slab, along))
        if grid and features.length is None and grid.position < self.block:
            yield grid.unfinished()
