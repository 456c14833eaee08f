"""Arithmetic on the 4x4 tiles of packed matrices, which stay in registers."""

import math

from covdesc._simd.compiler import helper
from covdesc._simd.lanes import Lanes, filled, folded, join, picked, split, width_of
from covdesc._simd.pointers import Pointer, pointer, quads, quarters
from covdesc.spd._layout import TILE

Tile = tuple[Lanes, Lanes, Lanes, Lanes]


@helper
def read_tile(at: Pointer) -> Tile:
    return at[0], at[1], at[2], at[3]


@helper
def write_tile(at: Pointer, tile: Tile) -> None:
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
def minus_products(tile: Tile, left: Pointer, right: Pointer, start: int, stop: int) -> Tile:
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
def divided(tile: Tile, diagonal: Pointer, reciprocals: Pointer) -> Tile:
    """tile inv(D)' for the lower triangular tile D, whose pivots have these reciprocals."""
    low = quarters(diagonal)
    a = tile[0] * reciprocals[0]
    b = (tile[1] - a * low[1]) * reciprocals[1]
    c = (tile[2] - a * low[2] - b * low[6]) * reciprocals[2]
    return a, b, c, (tile[3] - a * low[3] - b * low[7] - c * low[11]) * reciprocals[3]


@helper
def factorise_tile(tile: Tile, out: Pointer, reciprocals: Pointer) -> Tile:
    """Write a diagonal tile's factor and return its pivots.

    Eliminating first keeps the slow square roots out of the dependency chain between pivots.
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
def read_transposed(at: Pointer) -> Tile:
    x = quarters(at)
    return (
        join((x[0], x[4], x[8], x[12])),
        join((x[1], x[5], x[9], x[13])),
        join((x[2], x[6], x[10], x[14])),
        join((x[3], x[7], x[11], x[15])),
    )
