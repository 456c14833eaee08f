"""Cholesky factors, log determinants and inverses, with one matrix in each SIMD lane."""

import math

import numpy as np

from covdesc._simd.compiler import helper, kernel
from covdesc._simd.groups import (
    Group,
    deinterleave,
    group_pointer,
    interleave,
    interleave_midpoints,
    neighbouring_rows,
    rows_of_group,
)
from covdesc._simd.lanes import WIDTH, Lanes, filled, frexp, join, log, split, where, widened
from covdesc._simd.memory import aligned, scratch
from covdesc._simd.pointers import Pointer, quads, quarters
from covdesc._types import Floats, Ints
from covdesc.spd._layout import columns, group_for, packed_length, padded, panel, slot
from covdesc.spd._tiles import (
    divided,
    factorise_tile,
    minus_products,
    read_tile,
    read_transposed,
    write_tile,
)

_NO_FACTORS = np.empty((0, 0))
_EPSILON = float(np.finfo(np.float64).eps)


@helper
def factorise(
    x: tuple[Pointer, ...], y: tuple[Pointer, ...], size: int, group: Pointer, reciprocals: Pointer
) -> Lanes:
    """Write the factor L of each (X + Y) / 2 to `group`, in the precision of `group`.

    Returns the log determinant, which is NaN if any pivot is within rounding error of 0.
    """
    exponents = widened(filled(columns(group, 0), 0.0))
    mantissas, faults = exponents + 1.0, exponents
    for top in range(0, size, 4):
        interleave_midpoints(x, y, panel(top), panel(top + 4), group)
        rows = columns(group, top)
        for j in range(0, top, 4):
            above = columns(group, j)
            tile = minus_products(read_tile(rows + j), rows, above, 0, j)
            write_tile(rows + j, divided(tile, above + j, reciprocals + j))
        corner = quarters(rows + top)
        diagonal = widened(join((corner[0], corner[5], corner[10], corner[15])))
        tile = minus_products(read_tile(rows + top), rows, rows, 0, top)
        pivots = widened(join(factorise_tile(tile, rows + top, reciprocals + top)))
        faults = where(pivots > size * _EPSILON * abs(diagonal), faults, np.nan)
        # The product of the pivots would overflow, so its exponent is kept separately.
        mantissa, exponent = frexp(pivots)
        mantissas, carry = frexp(mantissas * mantissa)
        exponents += exponent + carry
    m, e = split(mantissas, 4), split(exponents + faults, 4)
    return log(m[0] * m[1] * m[2] * m[3]) + (e[0] + e[1] + e[2] + e[3]) * math.log(2)


@helper
def _upper_columns(upper: Pointer, size: int, top: int) -> Pointer:
    """A panel of an upper triangular matrix, of which only the columns from `top` on exist."""
    return quads(upper + (panel(size - 4 - top) - 4 * top))


@helper
def _quotient_gram(
    factor: Pointer, reciprocals: Pointer, other: Pointer, size: int, upper: Pointer
) -> None:
    """Overwrite the lower triangular B in `other` with W' W, where W = inv(L) B."""
    for top in range(0, size, 4):
        rows = _upper_columns(upper, size, top)
        for j in range(top, size, 4):
            divisor = columns(factor, j)
            tile = minus_products(read_transposed(columns(other, j) + top), rows, divisor, top, j)
            write_tile(rows + j, divided(tile, divisor + j, reciprocals + j))
    zero = filled(columns(other, 0), 0.0)
    for top in range(0, size, 4):
        rows = _upper_columns(upper, size, top)
        for j in range(0, top + 1, 4):
            right = _upper_columns(upper, size, j)
            a, b, c, d = minus_products((zero, zero, zero, zero), rows, right, top, size)
            write_tile(columns(other, top) + j, (-a, -b, -c, -d))


@kernel
def _factorise_midpoints(
    x: Floats,
    rows: Ints,
    y: Floats,
    others: Ints,
    size: int,
    group: Group,
    room: Floats,
    logdets: Floats,
    factors: Floats,
) -> None:
    factor = group_pointer(room, group)
    reciprocals = factor + x.shape[1]
    for first in range(0, len(rows), len(group)):
        left, right = rows_of_group(x, rows, first), rows_of_group(y, others, first)
        logdet = factorise(left, right, size, factor, reciprocals)
        group_pointer(logdets, group)[first // len(group)] = logdet
        if len(factors):
            deinterleave(factor, x.shape[1], rows_of_group(factors, rows, first))


def midpoint_logdets(
    x: Floats,
    rows: Ints,
    y: Floats,
    others: Ints,
    dim: int,
    factors: Floats = _NO_FACTORS,
    precision: type = np.float64,
) -> Floats:
    """log det((X + Y) / 2) for the pairs `x[rows]`, `y[others]`; NaN where it is not definite.

    Every log determinant in the package comes from here, so that equal ones cancel exactly.
    The Cholesky factors go to `factors[rows]`, if that is given.
    """
    size, group = padded(dim), group_for(dim)
    logdets = np.empty(len(rows) + WIDTH)
    room: Floats = scratch(size + x.shape[1]).view(precision)
    _factorise_midpoints(x, rows, y, others, size, group, room, logdets, factors)
    return logdets[:-WIDTH]


@kernel
def _sum_midpoint_inverses(
    x: Floats,
    rows: Ints,
    y: Floats,
    others: Ints,
    weights: Floats,
    size: int,
    group: Group,
    room: Floats,
    sums: Floats,
    logdets: Floats,
) -> None:
    length, factor, summed = x.shape[1], group_pointer(room, group), group_pointer(sums, group)
    inverse, upper, reciprocals = factor + length, factor + 2 * length, factor + 3 * length
    for first in range(0, len(rows), len(group)):
        left, right = rows_of_group(x, rows, first), rows_of_group(y, others, first)
        logdet = factorise(left, right, size, factor, reciprocals)
        group_pointer(logdets, group)[first // len(group)] = logdet
        for at in range(length):
            inverse[at] = 0.0
        for i in range(size):
            inverse[slot(i, i)] = 1.0
        _quotient_gram(factor, reciprocals, inverse, size, upper)
        weight = group_pointer(weights, group)[first // len(group)]
        for at in range(length):
            summed[at] += weight * inverse[at]


def sum_midpoint_inverses(
    x: Floats, rows: Ints, centre: Floats, weights: Floats, dim: int
) -> tuple[Floats, Floats]:
    """The weighted sum of inv((X + C) / 2) over `x[rows]`, packed, and each log determinant."""
    size, length, group = padded(dim), packed_length(dim), group_for(dim)
    weights = np.concatenate([weights, np.zeros(-len(rows) % WIDTH)])
    sums, logdets = aligned((length, len(group))), np.empty(len(weights))
    sums[:] = 0
    room, others = scratch(size + 3 * length), np.zeros(1, np.intp)
    _sum_midpoint_inverses(x, rows, centre, others, weights, size, group, room, sums, logdets)
    return np.einsum("ij->i", sums), logdets[: len(rows)]


@kernel
def _quotient_grams(
    x: Floats,
    rows: Ints,
    y: Floats,
    others: Ints,
    size: int,
    group: Group,
    room: Floats,
    out: Floats,
) -> None:
    length, factor = x.shape[1], group_pointer(room, group)
    other, upper, reciprocals = factor + length, factor + 2 * length, factor + 3 * length
    for first in range(0, len(rows), len(group)):
        interleave(rows_of_group(x, rows, first), length, factor)
        interleave(rows_of_group(y, others, first), length, other)
        for i in range(size):
            reciprocals[i] = 1.0 / factor[slot(i, i)]
        _quotient_gram(factor, reciprocals, other, size, upper)
        deinterleave(other, length, neighbouring_rows(out, first))


def quotient_grams(x: Floats, rows: Ints, y: Floats, others: Ints, dim: int) -> Floats:
    """W' W with W = inv(A) B, for the packed Cholesky factors A in `x[rows]`, B in `y[others]`."""
    size, group = padded(dim), group_for(dim)
    out, room = aligned((len(rows), x.shape[1])), scratch(size + 3 * x.shape[1])
    _quotient_grams(x, rows, y, others, size, group, room, out)
    return out
