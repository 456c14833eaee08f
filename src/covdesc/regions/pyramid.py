"""A spatial pyramid: the whole map, its quarters, their quarters and so on."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated

import numpy as np

from covdesc._stage import setting
from covdesc._types import Floats
from covdesc.features.base import FeatureMap
from covdesc.regions.cells import Intervals
from covdesc.regions.grids import Grid, Regions

_ENDLESS = ((0, 1 << 62),)


@lru_cache(maxsize=256)
def _equal_parts(length: int, count: int) -> Intervals:
    """Parts of at least one sample, which repeat if there are too few samples."""
    starts = (i * length // count for i in range(count))
    return tuple((s, max(s + 1, (i + 1) * length // count)) for i, s in enumerate(starts))


def _grid_moments(features: FeatureMap, count: int) -> Floats:
    """Moments of `count` x `count` equal parts of a picture, or of a clip over all its frames."""
    grid, done = None, []
    along = _equal_parts(features.length, count) if features.length else _ENDLESS
    for slab in features.slabs:
        grid = grid or Grid(features.dim, [_equal_parts(n, count) for n in slab.shape[1:-1]])
        done.append(grid.add(slab, grid.starting_in(slab, along)))
    return grid.unfinished()[0] if grid and not features.length else np.concatenate(done)


class Pyramid(Regions, frozen=True):
    """The whole first, then each finer level by rows."""

    levels: Annotated[int, setting("1 is the whole; 2 adds 2x2 parts, 3 adds 4x4", 1, 4)] = 1

    def moments(self, features: FeatureMap) -> Iterator[Floats]:
        levels = [_grid_moments(features, 2 ** (self.levels - 1))]
        while half := len(levels[0]) // 2:
            levels.insert(0, levels[0].reshape(half, 2, half, 2, -1).sum(axis=(1, 3)))
        yield np.concatenate([level.reshape(len(level) ** 2, -1) for level in levels])
