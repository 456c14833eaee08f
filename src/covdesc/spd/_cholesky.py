"""Cholesky factors and what follows from them, one matrix a lane, in tiles of 4x4."""

import math

import numpy as np

from covdesc._simd.compiler import helper, kernel
from covdesc._simd.lanes import (
    WIDTH,
    Lanes,
    filled,
    folded,
    frexp,
    join,
    log,
    picked,
    split,
    where,
    widened,
    width_of,
)
from covdesc._simd.memory import (
    Group,
    Pointer,
    aligned,
    deinterleave,
    group_pointer,
    interleave,
    interleave_midpoints,
    neighbouring_rows,
    pointer,
    quads,
    quarters,
    rows_of_group,
    scratch,
)
from covdesc._types import Floats, Ints
from covdesc.spd._layout import TILE, columns, group_for, packed_length, padded, panel, slot

_NOWHERE = np.empty((0, 0))
_EPSILON = float(np.finfo(np.float64).eps)

Tile = tuple[Lanes, Lanes, Lanes, Lanes]


@helper
def _read(at: Pointer) -> Tile:
    return at[0], at[1], at[2], at[3]


@helper
def _write(at: Pointer, tile: Tile) -> None:
    at[0], at[1], at[2], at[3] = tile


@helper
def _products_by_tiles(left: Pointer, right: Pointer, start: int, stop: int) -> Tile:
    lefts, rights, column = pointer(left, TILE), pointer(right, TILE), pointer(left, 4)
    a = b = c = d = filled(lefts, 0.0)
    for q in range(start >> 2, stop >> 2):
        x, y = lefts[q], rights[q]
        a, b = a + x * picked(y, 0, 4, 4), b + x * picked(y, 1, 4, 4)
        c, d = c + x * picked(y, 2, 4, 4), d + x * picked(y, 3, 4, 4)
    return folded(a, column), folded(b, column), folded(c, column), folded(d, column)


@helper
def _minus_products(tile: Tile, left: Pointer, right: Pointer, start: int, stop: int) -> Tile:
    """tile - left right', over the columns `start:stop` of two panels."""
    a, b, c, d = tile
    if width_of(left) == 4:
        sums = _products_by_tiles(left, right, start, stop)
        return a - sums[0], b - sums[1], c - sums[2], d - sums[3]
    factors = quarters(right)
    for q in range(start, stop):
        column = left[q]
        a, b = a - column * factors[4 * q], b - column * factors[4 * q + 1]
        c, d = c - column * factors[4 * q + 2], d - column * factors[4 * q + 3]
    return a, b, c, d


@helper
def _divided(tile: Tile, diagonal: Pointer, reciprocals: Pointer) -> Tile:
    """tile inv(D)' for the lower triangular tile D, whose pivots have these reciprocals."""
    low = quarters(diagonal)
    a = tile[0] * reciprocals[0]
    b = (tile[1] - a * low[1]) * reciprocals[1]
    c = (tile[2] - a * low[2] - b * low[6]) * reciprocals[2]
    return a, b, c, (tile[3] - a * low[3] - b * low[7] - c * low[11]) * reciprocals[3]


@helper
def _factorise_tile(tile: Tile, out: Pointer, reciprocals: Pointer) -> Tile:
    """Write a diagonal tile's factor and return its pivots.

    Eliminating before taking roots keeps those out of the chain from one pivot to the next.
    """
    p0, a1, a2, a3 = split(tile[0], 4)
    _, p1, b2, b3 = split(tile[1], 4)
    _, _, p2, c3 = split(tile[2], 4)
    r0 = 1.0 / p0
    p1, b2, b3 = p1 - a1 * r0 * a1, b2 - a1 * r0 * a2, b3 - a1 * r0 * a3
    r1 = 1.0 / p1
    p2, c3 = p2 - a2 * r0 * a2 - b2 * r1 * b2, c3 - a2 * r0 * a3 - b2 * r1 * b3
    r2 = 1.0 / p2
    p3 = split(tile[3], 4)[3] - a3 * r0 * a3 - b3 * r1 * b3 - c3 * r2 * c3
    roots = math.sqrt(join((r0, r1, r2, 1.0 / p3)))
    quads(reciprocals)[0] = roots
    s0, s1, s2, s3 = split(roots, 4)
    zero = filled(p0, 0.0)
    out[0], out[1] = join((p0, a1, a2, a3)) * s0, join((zero, p1, b2, b3)) * s1
    out[2], out[3] = join((zero, zero, p2, c3)) * s2, join((zero, zero, zero, p3)) * s3
    return p0, p1, p2, p3


@helper
def _factorise(
    x: tuple[Pointer, ...], y: tuple[Pointer, ...], size: int, group: Pointer, reciprocals: Pointer
) -> Lanes:
    """Write the factor L of each (X + Y) / 2 to `group`, in that one's precision.

    Returns the log determinant: NaN unless every pivot stands clear of rounding error.
    """
    exponents = widened(filled(columns(group, 0), 0.0))
    mantissas, faults = exponents + 1.0, exponents
    for top in range(0, size, 4):
        interleave_midpoints(x, y, panel(top), panel(top + 4), group)
        rows = columns(group, top)
        for j in range(0, top, 4):
            above = columns(group, j)
            tile = _minus_products(_read(rows + j), rows, above, 0, j)
            _write(rows + j, _divided(tile, above + j, reciprocals + j))
        corner = quarters(rows + top)
        diagonal = widened(join((corner[0], corner[5], corner[10], corner[15])))
        tile = _minus_products(_read(rows + top), rows, rows, 0, top)
        pivots = widened(join(_factorise_tile(tile, rows + top, reciprocals + top)))
        faults = where(pivots > size * _EPSILON * abs(diagonal), faults, np.nan)
        # The product of the pivots would overflow, so its exponent is carried apart.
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
def _transposed(at: Pointer) -> Tile:
    x = quarters(at)
    return (
        join((x[0], x[4], x[8], x[12])),
        join((x[1], x[5], x[9], x[13])),
        join((x[2], x[6], x[10], x[14])),
        join((x[3], x[7], x[11], x[15])),
    )


@helper
def _quotient_gram(
    factor: Pointer, reciprocals: Pointer, other: Pointer, size: int, upper: Pointer
) -> None:
    """Overwrite the lower triangular B in `other` with W' W, where W = inv(L) B."""
    for top in range(0, size, 4):
        rows = _upper_columns(upper, size, top)
        for j in range(top, size, 4):
            divisor = columns(factor, j)
            tile = _minus_products(_transposed(columns(other, j) + top), rows, divisor, top, j)
            _write(rows + j, _divided(tile, divisor + j, reciprocals + j))
    zero = filled(columns(other, 0), 0.0)
    for top in range(0, size, 4):
        rows = _upper_columns(upper, size, top)
        for j in range(0, top + 1, 4):
            right = _upper_columns(upper, size, j)
            a, b, c, d = _minus_products((zero, zero, zero, zero), rows, right, top, size)
            _write(columns(other, top) + j, (-a, -b, -c, -d))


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
        logdet = _factorise(left, right, size, factor, reciprocals)
        group_pointer(logdets, group)[first // len(group)] = logdet
        if len(factors):
            deinterleave(factor, x.shape[1], rows_of_group(factors, rows, first))


def midpoint_logdets(
    x: Floats,
    rows: Ints,
    y: Floats,
    others: Ints,
    dim: int,
    factors: Floats = _NOWHERE,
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
        logdet = _factorise(left, right, size, factor, reciprocals)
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
