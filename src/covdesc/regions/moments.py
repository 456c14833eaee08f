"""Sums over regions, and the covariances that follow from them.

A region's moments are the lower triangle, by rows, of the sum of (f, 1)(f, 1)' over its feature
vectors f: first the products Q, then the sums P, then the count. They add up over disjoint regions.
"""

from covdesc._simd.compiler import helper, kernel
from covdesc._simd.memory import Pointer, aligned, pointer
from covdesc._types import Floats
from covdesc.spd._layout import packed_length, pad_with_identity, panel


def moments_length(dim: int) -> int:
    return (dim + 1) * (dim + 2) // 2


@helper
def triangle(row: int) -> int:
    """Where a row of the moments starts."""
    return row * (row + 1) >> 1


@helper
def _write_covariance(
    moments: Pointer, dim: int, ridge: float, floor: float, mean_weight: float, out: Pointer
) -> None:
    sums = moments + triangle(dim)
    per_sample, per_freedom = 1 / sums[dim], 1 / max(sums[dim] - 1, 1)
    trace = 0.0
    for i in range(dim):
        trace += max(moments[triangle(i) + i] - sums[i] * sums[i] * per_sample, 0.0)
    lift = ridge * trace * per_freedom / dim + floor
    embedded = mean_weight * per_sample
    outer = embedded * embedded - per_sample * per_freedom
    for i in range(dim):
        products, row = moments + triangle(i), out + (panel(i & ~3) + (i & 3))
        for j in range(i + 1):
            row[4 * j] = products[j] * per_freedom + sums[i] * outer * sums[j]
        row[4 * i] += lift
    if mean_weight:
        row = out + (panel(dim & ~3) + (dim & 3))
        for j in range(dim):
            row[4 * j] = embedded * sums[j]
        row[4 * dim] = 1.0


@kernel
def _covariances(
    moments: Floats, dim: int, ridge: float, floor: float, mean_weight: float, out: Floats
) -> None:
    size = dim + (mean_weight > 0)
    for n in range(len(out)):
        packed = pointer(out, 1) + n * out.shape[1]
        for at in range(panel((size - 1) & ~3), out.shape[1]):
            packed[at] = 0.0
        source = pointer(moments, 1) + n * moments.shape[1]
        _write_covariance(source, dim, ridge, floor, mean_weight, packed)
        pad_with_identity(packed, size)
        for top in range(0, size, 4):
            tile = packed + (panel(top) + 4 * top)
            for i in range(4):
                for j in range(i):
                    tile[4 * i + j] = tile[4 * j + i]


def covariances(
    moments: Floats, dim: int, ridge: float = 0.0, floor: float = 0.0, mean_weight: float = 0.0
) -> Floats:
    """Packed sample covariances C, plus (ridge mean(eigenvalues) + floor) I.

    With a `mean_weight` b, each grows to [[C + b^2 m m', b m], [b m', 1]] for its mean m.
    """
    out = aligned((len(moments), packed_length(dim + (mean_weight > 0))))
    _covariances(moments, dim, float(ridge), float(floor), float(mean_weight), out)
    return out
