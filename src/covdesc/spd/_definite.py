"""A test of positive definiteness that rejects singular matrices despite rounding error.

Cholesky pivots are not enough, since all may be far larger than the smallest eigenvalue. Let R be
the matrix A scaled to a unit diagonal. R has no eigenvalue below t if A - t diag(A) is definite.
That second factorisation is skipped where r' inv(R) r is small for four random probes r.
"""

import math
from functools import lru_cache

import numpy as np

from covdesc._simd.compiler import helper, kernel
from covdesc._simd.groups import Group, group_pointer, rows_of_group
from covdesc._simd.lanes import WIDTH, Lanes, filled, split
from covdesc._simd.memory import scratch
from covdesc._simd.pointers import Pointer, quads
from covdesc._types import Floats, Ints
from covdesc.spd._cholesky import factorise, midpoint_logdets
from covdesc.spd._layout import columns, group_for, padded, slots
from covdesc.spd._tiles import divided, minus_products, read_tile, write_tile

_PROBE_THRESHOLD = 1e-5
"""The bound on r' inv(R) r, in units of 1 / t, below which the second factorisation is skipped.

A singular matrix passes only if the probes' squared projections on its null space add up to less
than this, which has a probability of about 1e-11.
"""


@lru_cache(maxsize=16)
def _probes(size: int) -> Floats:
    return np.random.default_rng(0).standard_normal((size, 4))


@helper
def _inverse_form(
    factor: Pointer, reciprocals: Pointer, size: int, probes: Floats, room: Pointer
) -> Lanes:
    """The sum of r' inv(R) r over the probes, by forward substitution in the factor of A."""
    solved = quads(room)
    form = filled(solved, 0.0)
    for top in range(0, size, 4):
        rows, diagonal = columns(factor, top), filled(solved, 0.0)
        for j in range(top + 4):
            diagonal += rows[j] * rows[j]
        scales = split(math.sqrt(diagonal), 4)
        for i in range(4):
            for probe in range(4):
                room[4 * (top + i) + probe] = scales[i] * probes[top + i, probe]
        tile = minus_products(read_tile(solved + top), solved, rows, 0, top)
        a, b, c, d = tile = divided(tile, rows + top, reciprocals + top)
        write_tile(solved + top, tile)
        form += a * a + b * b + c * c + d * d
    a, b, c, d = split(form, 4)
    return a + b + c + d


@kernel
def _factorise_and_probe(
    x: Floats, rows: Ints, size: int, probes: Floats, group: Group, room: Floats, out: Floats
) -> None:
    factor = group_pointer(room, group)
    reciprocals = factor + x.shape[1]
    for first in range(0, len(rows), len(group)):
        matrices, at = rows_of_group(x, rows, first), first // len(group)
        group_pointer(out[0], group)[at] = factorise(matrices, matrices, size, factor, reciprocals)
        form = _inverse_form(factor, reciprocals, size, probes, reciprocals + size)
        group_pointer(out[1], group)[at] = form


def definite_logdets(packed: Floats, dim: int, min_eigenvalue: float) -> Floats:
    """Log determinants, which are NaN where R has an eigenvalue below `min_eigenvalue`."""
    size, out = padded(dim), np.empty((2, len(packed) + WIDTH))
    rows, room = np.arange(len(packed)), scratch(5 * size + packed.shape[1])
    _factorise_and_probe(packed, rows, size, _probes(size), group_for(dim), room, out)
    logdets = out[0, :-WIDTH]
    if len(doubtful := (out[1, :-WIDTH] > _PROBE_THRESHOLD / min_eigenvalue).nonzero()[0]):
        shifted, rows = packed[doubtful], rows[: len(doubtful)]
        shifted[:, slots(dim)[:: dim + 1]] *= 1 - min_eigenvalue
        logdets[doubtful[np.isnan(midpoint_logdets(shifted, rows, shifted, rows, dim))]] = np.nan
    return logdets
