"""The packed form of a symmetric matrix, which all kernels share.

The matrix is padded with the identity to a multiple of 4 and cut into panels of 4 rows. Each panel
is stored column by column up to and including its diagonal 4x4 tile. So the 4 entries of a column
lie together, and a kernel handles them as one wide value.

Kernels take a group of matrices, one in each SIMD lane. A group of large ones would overflow the
cache, so the same code processes those singly, and its inner loops then take a whole tile.
"""

from functools import lru_cache

import numpy as np

from covdesc._simd.compiler import helper, kernel
from covdesc._simd.groups import Group
from covdesc._simd.lanes import WIDTH, Lanes, filled, join, largest, total, transposed
from covdesc._simd.memory import aligned
from covdesc._simd.pointers import Pointer, pointer, quads
from covdesc._types import Floats, Ints

COLUMN = 4 * WIDTH
"""The width of a value that holds one column of a panel for a whole group."""

TILE = 16

_MAX_GROUPED_DIM = 160
_FULL_GROUP, _SINGLE_MATRIX = (None,) * WIDTH, (None,)


def group_for(dim: int) -> Group:
    """The SIMD group for d x d matrices. It depends on d alone, so batch size changes no result."""
    return _FULL_GROUP if dim <= _MAX_GROUPED_DIM else _SINGLE_MATRIX


def padded(dim: int) -> int:
    return (dim + 3) // 4 * 4


def packed_length(dim: int) -> int:
    return padded(dim) * (padded(dim) + 4) // 2


@helper
def panel(top: int) -> int:
    """The offset of the panel of rows `top` to `top + 3`."""
    return top * (top + 4) >> 1


@helper
def slot(row: int, column: int) -> int:
    """The offset of an entry, for columns up to the end of the row's diagonal tile."""
    return panel(row & ~3) + 4 * column + (row & 3)


@helper
def columns(group: Pointer, top: int) -> Pointer:
    """The panel that starts at row `top`, as a pointer to its columns."""
    return quads(group + panel(top))


@lru_cache(maxsize=16)
def entries(dim: int) -> tuple[Ints, Ints]:
    """The row and column of the lower triangle that each slot holds; -1 for padding."""
    tops = np.repeat(np.arange(0, dim, 4), 4 * np.arange(4, dim + 4, 4))
    column, row = np.divmod(np.arange(len(tops)) - tops * (tops + 4) // 2, 4)
    row, column = np.maximum(row + tops, column), np.minimum(row + tops, column)
    return np.where(row < dim, row, -1), np.where(row < dim, column, -1)


@lru_cache(maxsize=16)
def slots(dim: int) -> Ints:
    """The slot of each entry of the full matrix, row by row."""
    i, j = np.indices((dim, dim)).reshape(2, -1)
    row, column = np.maximum(i, j), np.minimum(i, j)
    top = row & ~3
    return np.asarray(top * (top + 4) // 2 + 4 * column + (row & 3))


@lru_cache(maxsize=16)
def vec_order(dim: int) -> tuple[Ints, Floats]:
    """The slot and the scale of each entry of `vec`."""
    i, j = np.triu_indices(dim)
    return slots(dim)[i * dim + j], np.where(i == j, 1.0, np.sqrt(2))


@kernel
def _gather(source: Floats, order: Ints, scales: Floats, out: Floats) -> None:
    places, factors = pointer(order, 1), pointer(scales, 1)
    for n in range(len(source)):
        row, target = pointer(source, 1) + n * source.shape[1], pointer(out, 1) + n * len(order)
        for at in range(len(order)):
            target[at] = row[places[at]] * factors[at]


def vectorised(packed: Floats, dim: int, out: Floats | None = None) -> Floats:
    """`vec` of packed matrices."""
    order, scales = vec_order(dim)
    out = np.empty((len(packed), len(order))) if out is None else out
    _gather(packed, order, scales, out)
    return out


@lru_cache(maxsize=16)
def _unvec_order(dim: int) -> tuple[Ints, Floats]:
    """Where in `vec` each entry of the full matrix lies, and its scale."""
    order, (i, j) = np.empty((dim, dim), np.intp), np.triu_indices(dim)
    order[i, j] = order[j, i] = np.arange(len(i))
    return order.ravel(), 1 / vec_order(dim)[1][order.ravel()]


def unvectorised(vectors: Floats, dim: int, out: Floats | None = None) -> Floats:
    """Full matrices from their `vec`."""
    out = np.empty((len(vectors), dim, dim)) if out is None else out
    _gather(np.ascontiguousarray(vectors, np.float64), *_unvec_order(dim), out.reshape(-1, dim**2))
    return out


@helper
def pad_with_identity(packed: Pointer, dim: int) -> None:
    size = (dim + 3) & ~3
    for row in range(dim, size):
        packed[slot(row, row)] = 1.0


@helper
def mirror_diagonal_tiles(packed: Pointer, dim: int) -> None:
    """Fill in the part above the diagonal from the part below."""
    for i in range(dim):
        for j in range(i & ~3, i):
            packed[slot(j, i)] = packed[slot(i, j)]


@helper
def _tile(corner: Pointer, dim: int) -> Lanes:
    a, b, c, d = corner, corner + dim, corner + 2 * dim, corner + 3 * dim
    return join((pointer(a, 4)[0], pointer(b, 4)[0], pointer(c, 4)[0], pointer(d, 4)[0]))


@helper
def _pack_whole_panels(source: Pointer, dim: int, target: Pointer) -> tuple[float, float, float]:
    """Returns the greatest asymmetry, the greatest entry, and NaN if any is not finite."""
    zero = filled(pointer(target, TILE), 0.0)
    gap, peak, poison = zero, zero, zero
    for top in range(0, dim - 3, 4):
        for j in range(0, top + 1, 4):
            upper = _tile(source + (j * dim + top), dim)
            lower = transposed(_tile(source + (top * dim + j), dim))
            value = 0.5 * upper + 0.5 * lower
            pointer(target + slot(top, j), TILE)[0] = value
            gap = max(gap, abs(upper - lower))
            peak = max(peak, abs(value))
            poison = poison + value * 0.0
    return largest(gap), largest(peak), total(poison)


@kernel
def _pack(matrices: Floats, row: Ints, column: Ints, out: Floats, asymmetry: Floats) -> None:
    dim = matrices.shape[1]
    for n in range(len(matrices)):
        source, target = pointer(matrices, 1) + n * dim * dim, pointer(out, 1) + n * out.shape[1]
        gap, peak, poison = _pack_whole_panels(source, dim, target)
        for at in range(panel(dim & ~3), len(row)):
            i, j, value = row[at], column[at], 0.0
            if i >= 0:
                value = source[i * dim + j]
                difference = source[j * dim + i] - value
                value += 0.5 * difference
                gap, peak = max(gap, abs(difference)), max(peak, abs(value))
                poison += difference * 0.0
            target[at] = value
        pad_with_identity(target, dim)
        asymmetry[n] = (gap / peak if peak > 0 else gap) + poison


def pack(matrices: Floats, out: Floats | None = None) -> tuple[Floats, Floats]:
    """Pack the symmetric part of each matrix.

    Also returns how asymmetric each is, relative to its largest entry: NaN where it is not finite.
    """
    count, dim, _ = matrices.shape
    out = aligned((count, packed_length(dim))) if out is None else out
    asymmetry = np.empty(count)
    _pack(np.ascontiguousarray(matrices, np.float64), *entries(dim), out, asymmetry)
    return out, asymmetry


@lru_cache(maxsize=16)
def _full_order(dim: int) -> tuple[Ints, Floats]:
    return slots(dim), np.ones(dim**2)


def unpack(packed: Floats, dim: int, out: Floats | None = None) -> Floats:
    """Full, exactly symmetric matrices from the lower triangles of packed ones."""
    out = np.empty((len(packed), dim, dim)) if out is None else out
    _gather(packed, *_full_order(dim), out.reshape(-1, dim**2))
    return out
