"""Householder reduction X = Q T Q' to a tridiagonal T, and its inverse, one matrix per SIMD lane.

A reflection H = I - v v' turns A into A - v w' - w v', where w = A v - (v' A v / 2) v. Each sweep
over A applies one reflection and forms A v for the next, so A is read once per step.
"""

import math

from covdesc._simd.compiler import helper
from covdesc._simd.lanes import Lanes, filled, folded, picked, split, transposed, where, width_of
from covdesc._simd.pointers import Pointer, pointer, quads
from covdesc.spd._layout import TILE, columns, slot

WORK_VECTORS = 20

_NEGLIGIBLE_SQUARE = 1e-60


@helper
def _quad(vector: Pointer, top: int) -> Lanes:
    return quads(vector + top)[0]


@helper
def _clear(vector: Pointer, start: int, stop: int) -> None:
    for i in range(start, stop):
        vector[i] = 0.0


@helper
def _sweep_by_columns(
    a: Pointer, height: int, reach: int, v: Pointer, w: Pointer, u: Pointer, product: Pointer
) -> None:
    for top in range(0, height, 4):
        entries, vs, ws = columns(a, top), _quad(v, top), _quad(w, top)
        u0, u1, u2, u3 = u[top], u[top + 1], u[top + 2], u[top + 3]
        sums = filled(vs, 0.0)
        if top < reach:
            for j in range(top):
                column = entries[j] - vs * w[j] - ws * v[j]
                entries[j] = column
                sums += column * u[j]
                c0, c1, c2, c3 = split(column, 4)
                product[j] = product[j] + c0 * u0 + c1 * u1 + c2 * u2 + c3 * u3
            for j in range(top, top + 4):
                column = entries[j] - vs * w[j] - ws * v[j]
                entries[j] = column
                sums += column * u[j]
        else:
            for j in range(reach):
                column = entries[j] - ws * v[j]
                entries[j] = column
                sums += column * u[j]
        quads(product + top)[0] = sums


@helper
def _sweep_by_tiles(
    a: Pointer,
    height: int,
    reach: int,
    v: Pointer,
    w: Pointer,
    u: Pointer,
    product: Pointer,
    spare: Pointer,
) -> None:
    """`spare` holds v, w and u with each entry broadcast down a tile, and the row sums."""
    wide, count = pointer(spare, TILE), (height + 3) >> 2
    for k in range(count):
        wide[4 * k] = picked(pointer(v, 4)[k], 0, 1, 4)
        wide[4 * k + 1] = picked(pointer(w, 4)[k], 0, 1, 4)
        wide[4 * k + 2] = picked(pointer(u, 4)[k], 0, 1, 4)
        wide[4 * k + 3] = 0.0
    for k in range(count):
        tiles, sums = pointer(columns(a, 4 * k), TILE), filled(wide, 0.0)
        vs, ws, us = pointer(v, 4)[k], pointer(w, 4)[k], pointer(u, 4)[k]
        if 4 * k < reach:
            for j in range(k + 1):
                tile = tiles[j] - vs * wide[4 * j + 1] - ws * wide[4 * j]
                tiles[j] = tile
                sums += tile * wide[4 * j + 2]
                wide[4 * j + 3] += tile * us
        else:
            for j in range((reach + 3) >> 2):
                tile = tiles[j] - ws * wide[4 * j]
                tiles[j] = tile
                sums += tile * wide[4 * j + 2]
        wide[4 * k + 3] = transposed(sums)  # `sums` already includes the diagonal tile.
    for k in range(count):
        pointer(product, 4)[k] = folded(transposed(wide[4 * k + 3]), pointer(product, 4))


@helper
def _sweep(
    a: Pointer,
    height: int,
    reach: int,
    v: Pointer,
    w: Pointer,
    u: Pointer,
    product: Pointer,
    spare: Pointer,
) -> None:
    """A -= v w' + w v', then product = A u, in the first rows. v and u end before `reach`."""
    if width_of(a) == 1:
        _sweep_by_tiles(a, height, reach, v, w, u, product, spare)
    else:
        _sweep_by_columns(a, height, reach, v, w, u, product)


@helper
def _finish_update(u: Pointer, product: Pointer, reach: int) -> None:
    """Turn A u into the w of u's reflection."""
    along = filled(quads(u), 0.0)
    for top in range(0, reach, 4):
        along += _quad(u, top) * _quad(product, top)
    half = 0.5 * folded(along, u)
    for top in range(0, reach, 4):
        quads(product + top)[0] -= _quad(u, top) * half


@helper
def _reflector(reflectors: Pointer, row: int) -> Pointer:
    """The vector that clears `row`, with zeros to the end of that row's panel."""
    top = row & ~3
    return reflectors + (slot(top, 0) + (row & 3) * (top + 4))


@helper
def tridiagonalise(
    a: Pointer, dim: int, diagonal: Pointer, below: Pointer, reflectors: Pointer, work: Pointer
) -> None:
    """Reduce A, whose entries are at most about 1. `below[i]` is T[i, i - 1].

    A is destroyed. `reflectors` must hold one packed matrix, and `work` `WORK_VECTORS` vectors.
    """
    size = (dim + 3) & ~3
    v, w, product = work, work + size, work + 2 * size
    _clear(work, 0, 2 * size)
    for i in range(dim - 1, 0, -1):
        u, row, end = _reflector(reflectors, i), a + slot(i, 0), (i + 4) & ~3
        vi, wi, square = v[i], w[i], filled(a, 0.0)
        for j in range(i):
            entry = row[4 * j] - vi * w[j] - wi * v[j]
            u[j] = entry
            square += entry * entry
        diagonal[i] = row[4 * i] - vi * wi - wi * vi
        last = u[i - 1]
        norm = math.copysign(math.sqrt(square), last)
        reflect = square > _NEGLIGIBLE_SQUARE
        below[i], u[i - 1] = where(reflect, -norm, 0.0), last + norm
        scale = where(reflect, 1.0 / math.sqrt(square + norm * last), 0.0)
        for j in range(end):
            u[j] = u[j] * scale if j < i else filled(a, 0.0)
        _sweep(a, i, i, v, w, u, product, work + 3 * size)
        _finish_update(u, product, i)
        v, w, product = u, product, w
    diagonal[0], below[0] = a[0] - v[0] * w[0] - w[0] * v[0], 0.0


@helper
def rotate_back(f: Pointer, dim: int, reflectors: Pointer, work: Pointer) -> None:
    """Overwrite F with Q F Q'."""
    size = (dim + 3) & ~3
    v, u, w, product = work, work + size, work + 2 * size, work + 3 * size
    _clear(work, 0, 3 * size)
    for i in range(1, dim + 1):
        if i < dim:
            reflector = _reflector(reflectors, i)
            for j in range(i):
                u[j] = reflector[j]
        _sweep(f, dim, min(i, dim - 1), v, w, u, product, work + 4 * size)
        _finish_update(u, product, min(i, dim - 1))
        v, u, w, product = u, v, product, w
