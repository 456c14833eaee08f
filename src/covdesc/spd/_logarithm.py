"""The matrix logarithm without eigenvectors, so that all SIMD lanes take the same path.

With X = Q T Q' and T tridiagonal, log X = Q (c I - sum_k w_k inv(T + s_k I)) Q'. Each inverse costs
O(d^2): its entries follow from its diagonal by one product each. Every lane has its own scale and
quadrature rule, so no matrix's result depends on its neighbours.
"""

import math

import numpy as np

from covdesc._simd.compiler import helper, kernel
from covdesc._simd.groups import Group, deinterleave, group_pointer, interleave, rows_of_group
from covdesc._simd.lanes import WIDTH, Lanes, filled, folded, largest, log, where, width_of
from covdesc._simd.memory import scratch
from covdesc._simd.pointers import Pointer, pointer
from covdesc._types import Floats, Ints
from covdesc.spd._layout import (
    COLUMN,
    columns,
    group_for,
    mirror_diagonal_tiles,
    packed_length,
    padded,
    slot,
)
from covdesc.spd._quadrature import ALL_DIGITS, MAX_NODES, rules
from covdesc.spd._tridiagonal import WORK_VECTORS, rotate_back, tridiagonalise

_UNDERFLOW_GUARD = 1e-150
"""Added to decaying products, which many processors handle slowly once they are subnormal."""


@helper
def _normalise(a: Pointer, dim: int) -> Lanes:
    """Divide A by its largest diagonal entry, and return that."""
    peak = a[0]
    for i in range(1, dim):
        peak = max(peak, a[slot(i, i)])
    scale = 1.0 / peak
    for top in range(0, dim, 4):
        entries = columns(a, top)
        for j in range(top + 4):
            entries[j] *= scale
    return peak


@helper
def _spectrum_bounds(diagonal: Pointer, below: Pointer, dim: int) -> tuple[Lanes, Lanes]:
    """1 / trace(inv(T)) and Gershgorin's bound. The first is NaN unless T is definite."""
    inverse, slope = filled(diagonal, 0.0), filled(diagonal, 0.0)
    trace, high = inverse, inverse
    for i in range(dim):
        ratio = below[i] * inverse
        pivot = diagonal[i] - below[i] * ratio
        inverse = where(pivot > 0.0, 1.0 / pivot, np.nan)
        slope = 1.0 + ratio * ratio * slope  # This is d(pivot of T + s I) / ds.
        trace += slope * inverse
        radius = abs(below[i]) + abs(below[i + 1]) if i + 1 < dim else abs(below[i])
        high = max(high, diagonal[i] + radius)
    return 1.0 / trace, high


@helper
def _choose_rules(
    ratio: Lanes, ratios: Floats, table: Floats, shifts: Pointer, weights: Pointer
) -> int:
    """Give each lane the shortest rule that covers its spectrum, and count batches of nodes."""
    rule = filled(ratio, 0.0)
    for bound in ratios[:-1]:
        rule = where(ratio > bound, rule + 1.0, rule)
    longest, at_once = int(largest(rule)), COLUMN // width_of(ratio)
    batches = (4 * longest + 3) // at_once + 1
    for node in range(batches * at_once):
        shift, weight = filled(ratio, 1.0), filled(ratio, 0.0)
        for r in range(node // 4, longest + 1):
            chosen = rule > r - 0.5
            shift = where(chosen, table[r, node, 0], shift)
            weight = where(chosen, table[r, node, 1], weight)
        shifts[node], weights[node] = shift, weight
    return int(batches)


@helper
def _subtract_inverses(
    diagonal: Pointer,
    below: Pointer,
    dim: int,
    shifts: Lanes,
    weights: Lanes,
    out: Pointer,
    work: Pointer,
) -> None:
    """out -= sum_k w_k inv(T + s_k I), in the lower triangle, for a batch of nodes."""
    inverses, ratios = pointer(work, COLUMN), pointer(work, COLUMN) + dim
    inverse = filled(shifts, 0.0)
    for i in range(dim):
        ratio = inverse * -below[i]  # This is the inverse's entry (k, i - 1) over (k, i).
        inverse = 1.0 / (shifts + diagonal[i] + ratio * below[i])
        inverses[i], ratios[i] = inverse, ratio
    entry = inverse
    for i in range(dim - 1, -1, -1):
        row, terms = out + slot(i, 0), entry * weights
        for j in range(i, -1, -1):
            row[4 * j] -= folded(terms, row)
            terms = terms * ratios[j] + _UNDERFLOW_GUARD
        if i:
            entry = inverses[i - 1] + ratios[i] * ratios[i] * entry


@helper
def _log_reduced(
    a: Pointer, dim: int, ratios: Floats, table: Floats, reflectors: Pointer, work: Pointer
) -> Lanes:
    """Overwrite A's lower triangle with log T's, and return a bound on A's condition number."""
    size = (dim + 3) & ~3
    diagonal, below, shifts = work, work + size, work + 2 * size
    weights, work = shifts + MAX_NODES, shifts + 2 * MAX_NODES
    peak = _normalise(a, dim)
    tridiagonalise(a, dim, diagonal, below, reflectors, work)
    low, high = _spectrum_bounds(diagonal, below, dim)
    middle = math.sqrt(low * high)
    for at in range(slot(size - 1, size - 1) + 1):
        a[at] = 0.0
    constant = log(peak) + log(middle)
    for batch in range(_choose_rules(high / low, ratios, table, shifts, weights)):
        shift, weight = pointer(shifts, COLUMN)[batch], pointer(weights, COLUMN)[batch]
        constant += folded(weight / (1.0 + shift), a)
        _subtract_inverses(diagonal, below, dim, shift * middle, weight * middle, a, work)
    for i in range(dim):
        a[slot(i, i)] += constant
    return high / low


@kernel
def _logarithms(
    packed: Floats,
    rows: Ints,
    dim: int,
    rotate: bool,
    ratios: Floats,
    table: Floats,
    group: Group,
    room: Floats,
    conditions: Floats,
) -> None:
    length, a = packed.shape[1], group_pointer(room, group)
    reflectors, work = a + length, a + 2 * length
    for first in range(0, len(rows), len(group)):
        members = rows_of_group(packed, rows, first)
        interleave(members, length, a)
        condition = _log_reduced(a, dim, ratios, table, reflectors, work)
        mirror_diagonal_tiles(a, dim)
        if rotate:
            rotate_back(a, dim, reflectors, work)
        for at in range(length):
            a[at] = where(abs(a[at]) > 1e-100, a[at], 0.0)  # Drop what the underflow guard left.
        deinterleave(a, length, members)
        group_pointer(conditions, group)[first // len(group)] = condition


def overwrite_with_logarithms(
    packed: Floats, dim: int, rotate: bool = True, digits: float = ALL_DIGITS
) -> Floats:
    """Overwrite each packed X with log X, and return a bound on the condition number of X.

    The bound is infinite where the result is invalid. Without `rotate`, the result is log T,
    which has the same norm for half the work. Fewer `digits` take fewer quadrature nodes.
    """
    count, (ratios, table) = len(packed), rules(digits)
    room = scratch(2 * packed_length(dim) + (2 + WORK_VECTORS) * padded(dim) + 2 * MAX_NODES)
    conditions = np.empty(count + WIDTH)
    group = group_for(dim)
    _logarithms(packed, np.arange(count), dim, rotate, ratios, table, group, room, conditions)
    return np.where(conditions[:count] <= ratios[-1], conditions[:count], np.inf)
