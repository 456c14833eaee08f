"""Scores from a solved support vector machine."""

import numpy as np

from covdesc._simd.compiler import kernel
from covdesc._simd.lanes import WIDTH, filled, lane
from covdesc._simd.memory import scratch
from covdesc._simd.pointers import pointer
from covdesc._types import Floats, Ints


@kernel
def _score(
    values: Floats,
    rows: Ints,
    terms: Ints,
    weights: Floats,
    biases: Floats,
    room: Floats,
    out: Floats,
) -> None:
    """Rows lie in lanes. A term is (item, decision), and adds its weight times the item's value."""
    size, pairwise, count = biases.shape[1], len(biases) > 1, values.shape[1]
    columns = pointer(room, WIDTH)
    least, sums = columns + count, columns + (count + size)
    for first in range(0, len(rows), WIDTH):
        group = min(WIDTH, len(rows) - first)
        for k in range(WIDTH):
            row = pointer(values[rows[first + min(k, group - 1)]], 1)
            for n in range(count):
                pointer(columns, 1)[n * WIDTH + k] = row[n]
        for decision in range(biases.size):
            sums[decision] = pointer(biases, 1)[decision]
        for t in range(len(terms)):
            sums[terms[t, 1]] += columns[terms[t, 0]] * weights[t]
        for own in range(size):
            least[own] = filled(sums, np.inf) if pairwise else sums[own]
            for rival in range(own if pairwise else 0):
                margin = sums[own * size + rival]
                least[own], least[rival] = min(least[own], margin), min(least[rival], -margin)
        for k in range(group):
            for own in range(size):
                out[first + k, own] = lane(least[own], k)


class Scorer:
    """Each class's score from kernel values; pairwise, its least margin over any rival.

    So a class that wins all of its pairwise comparisons is the only one with a positive score.
    """

    def __init__(self, owners: Ints, duals: Floats, biases: Floats) -> None:
        items, decisions = np.nonzero(duals)
        self._weights, self._biases = duals[items, decisions].astype(np.float64), biases
        if len(biases) > 1:
            own = owners[items]
            self._weights[own < decisions] *= -1
            decisions = np.maximum(own, decisions) * len(biases) + np.minimum(own, decisions)
        self._terms = np.column_stack([items, decisions])

    def __call__(self, values: Floats, rows: Ints) -> Floats:
        out = np.empty((len(rows), self._biases.shape[1]))
        room = scratch(values.shape[1] + out.shape[1] + self._biases.size)
        _score(values, rows, self._terms, self._weights, self._biases, room, out)
        return out
