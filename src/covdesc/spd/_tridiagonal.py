"""Householder reduction X = Q T Q' to a tridiagonal T, and the way back, one matrix a lane.

A reflection H = I - v v' turns A into A - v w' - w v', where w = A v - (v' A v / 2) v. Each sweep
over A applies one reflection and forms A v for the next, so A is read once a step.
"""

import math

from covdesc._simd.compiler import helper
from covdesc._simd.lanes import Lanes, filled, split, where
from covdesc._simd.memory import Pointer, pointer
from covdesc.spd._layout import COLUMN, columns, slot

_NEGLIGIBLE_SQUARE = 1e-60


@helper
def _quad(vector: Pointer, top: int) -> Lanes:
    return pointer(vector + top, COLUMN)[0]


@helper
def _clear(vector: Pointer, start: int, stop: int) -> None:
    for i in range(start, stop):
        vector[i] = 0.0


@helper
def _sweep(
    a: Pointer, height: int, reach: int, v: Pointer, w: Pointer, u: Pointer, product: Pointer
) -> None:
    """A -= v w' + w v', then product = A u, in the first rows. v and u end before `reach`."""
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
        pointer(product + top, COLUMN)[0] = sums


@helper
def _finish_update(u: Pointer, product: Pointer, reach: int) -> None:
    """Turn A u into the w of u's reflection."""
    along = filled(pointer(u, COLUMN), 0.0)
    for top in range(0, reach, 4):
        along += _quad(u, top) * _quad(product, top)
    a, b, c, d = split(along, 4)
    half = 0.5 * ((a + b) + (c + d))
    for top in range(0, reach, 4):
        pointer(product + top, COLUMN)[0] -= _quad(u, top) * half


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

    A is destroyed. `reflectors` has the room of a matrix, and `work` of three padded vectors.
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
        _sweep(a, i, i, v, w, u, product)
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
        _sweep(f, dim, min(i, dim - 1), v, w, u, product)
        _finish_update(u, product, min(i, dim - 1))
        v, u, w, product = u, v, product, w
