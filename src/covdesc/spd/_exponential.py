"""The matrix exponential without eigenvectors, with one matrix in each SIMD lane.

With S = Q T Q' and T's spectrum within c +- r, exp S = e^c Q f(U) Q' for U = (T - c I) / r and
f(u) = e^(r u) = I_0(r) + 2 sum_k I_k(r) T_k(u). Clenshaw's recurrence sums that series at O(d^2) a
term, while Miller's gives the Bessel functions I_k in the same descending order.
"""

import numpy as np

from covdesc._simd.compiler import helper, kernel
from covdesc._simd.groups import Group, deinterleave, group_pointer, interleave, rows_of_group
from covdesc._simd.lanes import WIDTH, Lanes, filled, largest, where
from covdesc._simd.memory import scratch
from covdesc._simd.pointers import Pointer
from covdesc._types import Array, Floats, Ints
from covdesc.spd._layout import group_for, mirror_diagonal_tiles, packed_length, padded, slot
from covdesc.spd._tridiagonal import WORK_VECTORS, rotate_back, tridiagonalise

WIDEST_RADIUS = 14.0
"""The largest half-width r of the spectrum. Beyond it, overestimating c + r would lose digits."""


@helper
def _to_unit_interval(diagonal: Pointer, below: Pointer, dim: int) -> tuple[Lanes, Lanes]:
    """Overwrite T with U, using Gershgorin's bounds on the spectrum, and return c and r."""
    below[dim] = 0.0
    low, high = diagonal[0], diagonal[0]
    for i in range(dim):
        reach = abs(below[i]) + abs(below[i + 1])
        low, high = min(low, diagonal[i] - reach), max(high, diagonal[i] + reach)
    centre, radius = 0.5 * (high + low), max(0.5 * (high - low), 0.01)
    for i in range(dim):
        diagonal[i], below[i] = (diagonal[i] - centre) / radius, below[i] / radius
    return centre, radius


@helper
def _start(row: int) -> int:
    """Where a row of a lower triangle starts, if each has a spare entry on either side."""
    return (row + 1) * (row + 6) // 2 + 1


@helper
def _clenshaw_step(
    diagonal: Pointer, below: Pointer, dim: int, band: int, term: Lanes, last: Pointer, out: Pointer
) -> None:
    """out <- term I + U last + last U - out, which is zero beyond `band` from the diagonal."""
    for i in range(dim):
        above, here, under = last + _start(i - 1), last + _start(i), last + _start(i + 1)
        target, own, up, down = out + _start(i), diagonal[i], below[i], below[i + 1]
        for j in range(max(0, i - band), i):
            along = (
                (own + diagonal[j]) * here[j] + below[j] * here[j - 1] + below[j + 1] * here[j + 1]
            )
            target[j] = along + up * above[j] + down * under[j] - target[j]
        target[i] = term + 2.0 * (own * here[i] + up * here[i - 1] + down * under[i]) - target[i]


@kernel
def _exponentials(
    packed: Floats, rows: Ints, dim: int, group: Group, room: Floats, tops: Floats, radii: Floats
) -> None:
    length, size, a = packed.shape[1], (dim + 3) & ~3, group_pointer(room, group)
    reflectors, diagonal = a + length, a + 2 * length
    below, work = diagonal + size, diagonal + (2 * size + 1)
    for first in range(0, len(rows), len(group)):
        members = rows_of_group(packed, rows, first)
        interleave(members, length, a)
        tridiagonalise(a, dim, diagonal, below, reflectors, work)
        centre, radius = _to_unit_interval(diagonal, below, dim)
        last, earlier = work, work + _start(dim + 1)
        for at in range(2 * _start(dim + 1)):
            work[at] = 0.0
        # Each lane starts at its own degree, and holds exact zeros until then.
        degree = 15.0 + 2.0 * min(radius, WIDEST_RADIUS)
        bessel, higher, total = filled(a, 0.0), filled(a, 0.0), filled(a, 0.0)
        highest = int(largest(where(degree > 0.0, degree, 0.0)))
        for k in range(highest, -1, -1):
            bessel, higher = higher + bessel * (2.0 * k + 2.0) / radius, bessel
            bessel = where(bessel > 0.0, bessel, where(degree > k, filled(a, 1.0), 0.0))
            total += bessel if k else 0.5 * bessel
            if not k:
                for at in range(_start(dim + 1)):
                    earlier[at] *= 2.0
            _clenshaw_step(diagonal, below, dim, highest - k, bessel, last, earlier)
            last, earlier = earlier, last
        for at in range(length):
            a[at] = 0.0
        scale = 0.5 / total  # The series sums to e^r at u = 1.
        for i in range(dim):
            for j in range(i + 1):
                a[slot(i, j)] = last[_start(i) + j] * scale
        mirror_diagonal_tiles(a, dim)
        rotate_back(a, dim, reflectors, work)
        deinterleave(a, length, members)
        group_pointer(tops, group)[first // len(group)] = centre + radius
        group_pointer(radii, group)[first // len(group)] = radius


def overwrite_with_exponentials(packed: Floats, dim: int) -> Array:
    """Overwrite each packed S with exp S, and return a mask of the results that are invalid."""
    count, group = len(packed), group_for(dim)
    room = scratch(2 * packed_length(dim) + (3 + WORK_VECTORS) * padded(dim) + (dim + 5) ** 2)
    tops, radii = np.empty((2, count + WIDTH))
    _exponentials(packed, np.arange(count), dim, group, room, tops, radii)
    valid = (radii[:count] <= WIDEST_RADIUS) & (abs(tops[:count]) < 600)
    packed *= np.exp(np.where(valid, tops[:count], 0))[:, None]
    return np.asarray(~valid)
