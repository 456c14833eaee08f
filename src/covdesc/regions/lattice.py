"""Moments in Gaussian windows around the nodes of ever coarser lattices.

Node k of a lattice lies on pixel k times its stride, so a lattice's nodes are every second one of
the finer lattice. Windows are binomial, and leave out whatever lies beyond the picture.
"""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from covdesc._errors import InputError
from covdesc._simd.compiler import kernel
from covdesc._simd.lanes import FLOATS, filled, lane, picked
from covdesc._simd.pointers import pointer
from covdesc._types import Floats, Ints
from covdesc.features.filters import correlate
from covdesc.regions.grids import Regions

CELL = 4
STRIDES = (4, 8, 16, 32)
HALO = 15
"""Cells around the nodes that the widest window reaches."""

_LEAST_FLOOR = 1e-5
_BINOMIAL = np.array([1, 2, 1], np.float32)
"""Not normalised, so that every window's count stays far above 1."""


class Lattice(Regions, frozen=True):
    """Windows with standard deviations of about 3, 6, 13 and 26 pixels around every pixel."""

    dense: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.mean_weight:
            raise InputError("a lattice keeps the means apart, so mean_weight must be 0")
        if self.floor < _LEAST_FLOOR:
            raise InputError(f"a lattice sums in float32, so floor must be at least {_LEAST_FLOOR}")


@kernel
def sum_cells(planes: Floats, channels: Ints, top: int, left: int, out: Floats) -> None:
    """Write the moments of each cell of `planes` to `out`, from the cell at `top` and `left`."""
    dim, (_, height, width), length = len(channels), planes.shape, out.shape[2]
    down = width // FLOATS
    for y in range(0, height, CELL):
        for x in range(0, width, FLOATS):
            start = pointer(planes, 1) + (y * width + x)
            to = pointer(out[top + y // CELL, left + x // CELL], 1)
            one = filled(pointer(start, FLOATS), 1.0)
            for i in range(dim + 1):
                a, b, c, d = one, one, one, one
                if i < dim:
                    own = pointer(start + channels[i] * height * width, FLOATS)
                    a, b, c, d = own[0], own[down], own[2 * down], own[3 * down]
                for j in range(min(i + 1, dim)):
                    other = pointer(start + channels[j] * height * width, FLOATS)
                    sums = (
                        a * other[0] + b * other[down] + c * other[2 * down] + d * other[3 * down]
                    )
                    sums = picked(sums, 0, 2, 1) + picked(sums, 1, 2, 1)
                    cells = picked(sums, 0, 2, 1) + picked(sums, 1, 2, 1)
                    for k in range(4):
                        to[k * length + j] = lane(cells, k)
                to = to + (i + 1)
            for k in range(4):
                to[k * length - 1] = CELL * CELL


def node_count(pixels: int, stride: int) -> int:
    """The nodes along one axis that enclose so many pixels."""
    return -(-(pixels - 1) // stride) + 1


def cell_count(pixels: int) -> int:
    """The cells along one axis that `window_moments` needs."""
    return (node_count(pixels, STRIDES[-1]) - 1) * STRIDES[-1] // CELL + 1 + 2 * HALO


def window_moments(cells: Floats, shape: tuple[int, int], levels: int) -> Iterator[Floats]:
    """For each of the first strides, the moments at the nodes that enclose a region's pixels."""
    halo = HALO
    for stride in STRIDES[:levels]:
        blurred, halo = correlate(correlate(cells, _BINOMIAL, 0), _BINOMIAL, 1), halo - 1
        rows, columns = (node_count(side, stride) for side in shape)
        yield blurred[halo : halo + rows, halo : halo + columns]
        cells, halo = blurred[::2, ::2], halo // 2
