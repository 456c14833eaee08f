"""Support vector machines on a Gram matrix, by sequential minimal optimisation.

The dual is: minimise b' K b / 2 - y' b, with sum(b) = 0 and each b between 0 and y times its cost.
Pairs are chosen by the second-order rule of Fan, Chen and Lin (2005), as in libsvm. A solution for
one C starts the next, and an item of no cost takes no part, so one matrix serves a whole search.
"""

import numpy as np

from covdesc._runtime.pool import checkpoint, spans
from covdesc._simd.compiler import helper, kernel
from covdesc._simd.lanes import WIDTH, Lanes, filled, largest, where, widened
from covdesc._simd.pointers import Pointer, load_first, pointer
from covdesc._types import Floats, Ints

_TOLERANCE = 1e-3
_MOST_STEPS_PER_ITEM = 200
_LANE_NUMBERS = np.arange(WIDTH, dtype=np.float64)
_STATE_ROWS = 5


@helper
def _winner(values: Lanes, positions: Lanes) -> tuple[float, int]:
    best = largest(values)
    return best, int(largest(where(values < best, -1.0, positions)))


@helper
def _optimise(gram: Pointer, stride: int, count: int, state: Floats, numbers: Floats) -> float:
    """Improve the solution in `state` until it is optimal, and return the bias.

    The rows of `state` are b, its lower and upper bounds, y - K b and the diagonal of K.
    """
    groups, first = (count + WIDTH - 1) // WIDTH, pointer(numbers, WIDTH)[0]
    dual, low, high = pointer(state[0], WIDTH), pointer(state[1], WIDTH), pointer(state[2], WIDTH)
    slack, diagonal = pointer(state[3], WIDTH), pointer(state[4], WIDTH)
    i, j, step, top, bottom = 0, 0, 0.0, 0.0, 0.0
    for _ in range(_MOST_STEPS_PER_ITEM * count + 10_000):
        row_i, row_j = pointer(gram + i * stride, WIDTH), pointer(gram + j * stride, WIDTH)
        tops, places, bottoms = filled(first, -np.inf), first, filled(first, np.inf)
        for g in range(groups):
            rest = count - g * WIDTH
            change = widened(load_first(row_i + g, rest)) - widened(load_first(row_j + g, rest))
            slack[g] -= change * step
            rising = where(dual[g] < high[g], slack[g], -np.inf)
            tops, places = max(tops, rising), where(rising > tops, first + g * WIDTH, places)
            bottoms = min(bottoms, where(dual[g] > low[g], slack[g], np.inf))
        (top, i), bottom = _winner(tops, places), -largest(-bottoms)
        if not top - bottom > _TOLERANCE:
            break
        row_i, gains, places = pointer(gram + i * stride, WIDTH), filled(first, 0.0), first
        for g in range(groups):
            shared = widened(load_first(row_i + g, count - g * WIDTH))
            gap = where(dual[g] > low[g], max(top - slack[g], 0.0), 0.0)
            gain = gap * gap / max(diagonal[g] + state[4, i] - 2.0 * shared, 1e-12)
            gains, places = max(gains, gain), where(gain > gains, first + g * WIDTH, places)
        j = _winner(gains, places)[1]
        curvature = max(state[4, i] + state[4, j] - 2.0 * gram[i * stride + j], 1e-12)
        room_i, room_j = state[2, i] - state[0, i], state[0, j] - state[1, j]
        step = min((top - state[3, j]) / curvature, room_i, room_j)
        state[0, i] = state[2, i] if step == room_i else state[0, i] + step
        state[0, j] = state[1, j] if step == room_j else state[0, j] - step
    return (top + bottom) / 2


@helper
def _start(gram: Pointer, stride: int, count: int, state: Floats) -> None:
    """Begin at b = 0, given y in the fourth row."""
    for n in range(min(count + WIDTH, state.shape[1])):
        state[0, n], state[1, n], state[2, n] = 0.0, 0.0, 0.0
        state[4, n] = gram[n * stride + n] if n < count else 0.0


@helper
def _set_bounds(state: Floats, n: int, signed_cost: float) -> None:
    state[1, n], state[2, n] = min(signed_cost, 0.0), max(signed_cost, 0.0)


@kernel
def _solve(
    gram: Floats,
    classes: Ints,
    costs: Floats,
    path: Floats,
    problems: Ints,
    members: Ints,
    starts: Ints,
    local: Floats,
    state: Floats,
    numbers: Floats,
    duals: Floats,
    biases: Floats,
) -> None:
    """Each problem is (class, rival); a rival of -1 is all the rest."""
    for own, rival in problems:
        count, matrix, rows = len(gram), pointer(gram, 1), pointer(members, 1) + len(gram)
        for n in range(len(gram) if rival < 0 else 0):
            rows[n] = n
        if rival >= 0:
            count, matrix = 0, pointer(local, 1)
            for side in (own, rival):
                for n in range(starts[side], starts[side + 1]):
                    rows[count], count = members[n], count + 1
            for n in range(count):
                source = pointer(gram, 1) + rows[n] * len(gram)
                for m in range(count):
                    matrix[n * count + m] = source[rows[m]]
        _start(matrix, count, count, state)
        for n in range(count):
            state[3, n] = 1.0 if classes[rows[n]] == own else -1.0
        for c in range(len(path)):
            for n in range(count):
                sign = 1.0 if classes[rows[n]] == own else -1.0
                _set_bounds(state, n, sign * path[c] * costs[rows[n]])
            bias = _optimise(matrix, count, count, state, numbers)
            for n in range(count):
                if rival < 0 or classes[rows[n]] != own:
                    duals[c, rows[n], own] = state[0, n] if rival < 0 else -state[0, n]
                else:
                    duals[c, rows[n], rival] = state[0, n]
            if rival < 0:
                biases[c, 0, own] = bias
            else:
                biases[c, own, rival], biases[c, rival, own] = bias, -bias


def solve(
    gram: Floats, classes: Ints, costs: Floats, path: Floats, pairwise: bool
) -> tuple[Floats, Floats]:
    """Duals (C, item, class) and biases for each C in the ascending `path`.

    One against the rest, biases are (C, 1, class). Pairwise, they are (C, class, rival), and an
    item's dual under a rival is its weight in favour of its own class. Every class must have cost.
    """
    count, size = len(gram), int(classes.max()) + 1
    active = np.flatnonzero(costs)
    active = active[np.argsort(classes[active], kind="stable")]
    members = np.zeros(2 * count, np.intp)
    members[: len(active)] = active
    starts = np.searchsorted(classes[active], np.arange(size + 1))
    rest = np.column_stack([np.arange(size), np.full(size, -1)])
    problems = np.column_stack(np.triu_indices(size, 1)) if pairwise else rest
    local = np.empty(np.sort(np.diff(starts))[-2:].sum() ** 2 * pairwise, np.float32)
    duals = np.zeros((len(path), count, size), np.float32)
    biases = np.zeros((len(path), size if pairwise else 1, size))
    state = np.zeros((_STATE_ROWS, count + WIDTH))
    for part in spans(len(problems), size if pairwise else 1):
        checkpoint()
        _solve(gram, classes, costs, path, problems[part], members, starts, local, state,
               _LANE_NUMBERS, duals, biases)  # fmt: skip
    return duals, biases
