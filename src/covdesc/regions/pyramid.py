"""A spatial pyramid: the whole picture, its quarters, their quarters and so on."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, ClassVar

import numpy as np

from covdesc._stage import setting
from covdesc._types import Floats, Ints
from covdesc.features.base import FeatureMap
from covdesc.regions.cells import Intervals
from covdesc.regions.grids import CovarianceRegions, Grid

_ENDLESS = ((0, 1 << 62),)


@lru_cache(maxsize=256)
def _equal_parts(length: int, count: int) -> Intervals:
    """Parts of at least one sample, which repeat if there are too few samples."""
    starts = (i * length // count for i in range(count))
    return tuple((s, max(s + 1, (i + 1) * length // count)) for i, s in enumerate(starts))


def _grid_moments(features: FeatureMap, count: int) -> tuple[Floats, Ints]:
    """Moments and boxes of `count` x `count` equal parts of a picture, or of a whole clip."""
    grid, done = None, []
    along = _equal_parts(features.length, count) if features.length else _ENDLESS
    for slab in features.slabs:
        grid = grid or Grid(features.dim, [_equal_parts(n, count) for n in slab.shape[1:-1]])
        done.append(grid.add(slab, grid.starting_in(slab, along)))
    if grid and not features.length:
        done = [grid.unfinished()]
    done = [pair for pair in done if len(pair[0])]
    moments, boxes = map(np.concatenate, zip(*done, strict=True)) if done[1:] else done[0]
    return moments.reshape(count, count, -1), boxes.reshape(count, count, 4)


def _coarser(moments: Floats, boxes: Ints) -> tuple[Floats, Ints]:
    """The level above, in which each 2x2 parts are one."""
    half, corners, last = len(moments) // 2, boxes[::2, ::2, :2], boxes[1::2, 1::2]
    merged = np.dstack([corners, last[..., :2] + last[..., 2:] - corners])
    return moments.reshape(half, 2, half, 2, -1).sum(axis=(1, 3)), merged


def level_of(number: int) -> int:
    """The level, from 0, of a pyramid's n-th region."""
    return ((3 * number + 1).bit_length() - 1) // 2


class Pyramid(CovarianceRegions, frozen=True):
    """The whole first, then each finer level by rows."""

    has_fixed_layout: ClassVar[bool] = True

    levels: Annotated[int, setting("1 is the whole; 2 adds 2x2 parts, 3 adds 4x4", 1, 4)] = 1

    def moments(self, features: FeatureMap) -> Iterator[tuple[Floats, Ints]]:
        levels = [_grid_moments(features, 2 ** (self.levels - 1))]
        while len(levels) < self.levels:
            levels.insert(0, _coarser(*levels[0]))
        if self.levels == 1:
            yield levels[0][0][0], levels[0][1][0]
            return
        moments, boxes = (
            np.concatenate([level.reshape(len(level) ** 2, -1) for level in arrays])
            for arrays in zip(*levels, strict=True)
        )
        yield moments, boxes
