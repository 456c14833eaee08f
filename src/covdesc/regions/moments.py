"""Sums over regions, and the covariances that follow from them.

A region's moments are the lower triangle, by rows, of the sum of (f, 1)(f, 1)' over its feature
vectors f: first the products Q, then the sums P, then the count, then padding. They add up over
disjoint regions.
"""

import numpy as np

from covdesc._simd.compiler import helper, kernel
from covdesc._simd.groups import Group, deinterleave, group_pointer, interleave, rows_of_group
from covdesc._simd.lanes import WIDTH, filled
from covdesc._simd.memory import aligned, scratch
from covdesc._simd.pointers import Pointer
from covdesc._types import Floats, Ints
from covdesc.spd.packed import (
    group_for,
    mirror_diagonal_tiles,
    packed_length,
    pad_with_identity,
    panel,
    slot,
)


def moments_length(dim: int) -> int:
    return ((dim + 1) * (dim + 2) // 2 + WIDTH - 1) // WIDTH * WIDTH


@helper
def triangle(row: int) -> int:
    """Where a row of the moments starts."""
    return row * (row + 1) >> 1


@helper
def _write_covariance(
    moments: Pointer,
    dim: int,
    ridge: float,
    floor: float,
    mean_weight: float,
    means: int,
    out: Pointer,
) -> None:
    sums = moments + triangle(dim)
    per_sample, per_degree = 1.0 / sums[dim], 1.0 / max(sums[dim] - 1.0, 1.0)
    trace = filled(moments, 0.0)
    for i in range(dim):
        trace += max(moments[triangle(i) + i] - sums[i] * sums[i] * per_sample, 0.0)
    diagonal_loading = trace * per_degree * (ridge / dim) + floor
    embedded = mean_weight * per_sample
    for i in range(dim):
        outer = embedded * embedded * int(i < means) - per_sample * per_degree
        products, row, scaled = moments + triangle(i), out + slot(i, 0), sums[i] * outer
        for j in range(i + 1):
            row[4 * j] = products[j] * per_degree + scaled * sums[j]
        row[4 * i] += diagonal_loading
    if mean_weight:
        for j in range(means):
            out[slot(dim, j)] = embedded * sums[j]
        out[slot(dim, dim)] = 1.0


@kernel
def _covariances(
    moments: Floats,
    rows: Ints,
    dim: int,
    ridge: float,
    floor: float,
    mean_weight: float,
    means: int,
    lanes: Group,
    room: Floats,
    out: Floats,
) -> None:
    size, length = dim + (mean_weight > 0), out.shape[1]
    packed = group_pointer(room, lanes)
    group = packed + length
    for at in range(panel((size - 1) & ~3), length):
        packed[at] = 0.0
    pad_with_identity(packed, size)
    for first in range(0, len(rows), len(lanes)):
        interleave(rows_of_group(moments, rows, first), moments.shape[1], group)
        _write_covariance(group, dim, ridge, floor, mean_weight, means, packed)
        mirror_diagonal_tiles(packed, size)
        deinterleave(packed, length, rows_of_group(out, rows, first))


def covariances(
    moments: Floats,
    dim: int,
    ridge: float = 0.0,
    floor: float = 0.0,
    mean_weight: float = 0.0,
    means: int | None = None,
) -> Floats:
    """Packed sample covariances C, plus (ridge mean(eigenvalues) + floor) I.

    With a `mean_weight` b, each grows to [[C + b^2 m m', b m], [b m', 1]] for its mean m, of which
    only the first `means` entries count if that is given.
    """
    out = aligned((len(moments), packed_length(dim + (mean_weight > 0))))
    room, rows = scratch(out.shape[1] + moments.shape[1]), np.arange(len(out))
    settings = float(ridge), float(floor), float(mean_weight), means or dim
    _covariances(moments, rows, dim, *settings, group_for(dim), room, out)
    return out
