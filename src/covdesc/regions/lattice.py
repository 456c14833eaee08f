"""Moments in Gaussian windows around the nodes of ever coarser lattices.

Node k of a lattice lies on pixel k times its stride, so a lattice's nodes are every second one of
the finer lattice. Windows are binomial, and leave out whatever lies beyond the picture.
"""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar

import numpy as np

from covdesc._errors import InputError
from covdesc._simd.compiler import kernel
from covdesc._simd.lanes import FLOATS, filled, lane, picked
from covdesc._simd.memory import aligned
from covdesc._simd.pointers import pointer
from covdesc._types import Floats, Ints
from covdesc.features.base import LazyRows
from covdesc.regions.grids import CovarianceRegions

CELL = 4
STRIDES = (4, 8, 16, 32)
HALO = 15
"""Cells around the nodes that the widest window reaches."""

_LEAST_FLOOR = 1e-5


class Lattice(CovarianceRegions, frozen=True):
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
                for padding in range(length - (dim + 1) * (dim + 2) // 2):
                    to[k * length + padding] = 0


def node_count(pixels: int, stride: int) -> int:
    """The nodes along one axis that enclose so many pixels."""
    return -(-(pixels - 1) // stride) + 1


def cell_count(pixels: int) -> int:
    """The cells along one axis that `window_moments` needs."""
    return (node_count(pixels, STRIDES[-1]) - 1) * STRIDES[-1] // CELL + 1 + 2 * HALO


@kernel
def _blur(cells: Floats, top: int, left: int, step: int, out: Floats) -> None:
    """A 3x3 binomial at every `step`-th node. It is not normalised, so counts stay far above 1."""
    length = cells.shape[2] // FLOATS
    down = cells.shape[1] * length
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            a = pointer(cells[top + step * y, left + step * x], FLOATS)
            to = pointer(out[y, x], FLOATS)
            b, c = a + length, a + 2 * length
            for k in range(length):
                corners = a[k] + c[k] + a[k + 2 * down] + c[k + 2 * down]
                sides = b[k] + a[k + down] + c[k + down] + b[k + 2 * down]
                to[k] = corners + (sides + b[k + down] * 2.0) * 2.0


def window_moments(cells: Floats, shape: tuple[int, int]) -> Iterator[LazyRows]:
    """For each stride, the moments at the nodes that enclose a region's pixels.

    The moments of `cells` are padded to a multiple of 16.
    """

    def write(source: Floats, corner: int, rows: slice, out: Floats) -> None:
        _blur(source, corner + rows.start, corner, 1, out)

    halo, length = HALO, cells.shape[2]
    for stride in STRIDES:
        height, width = (node_count(side, stride) for side in shape)
        yield LazyRows(partial(write, cells, halo - 1), (height, width, length))
        coarser = aligned((*((side - 1) // 2 for side in cells.shape[:2]), length), np.float32)
        _blur(cells, 0, 0, 2, coarser)
        cells, halo = coarser, halo // 2
