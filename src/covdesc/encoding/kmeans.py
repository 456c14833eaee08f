"""k-means on SPD matrices under any metric: Faraki's Algorithm 1 under Stein's.

Each point keeps a lower bound on its distance to every centre, which falls by as much as the centre
moves. Only centres whose bound undercuts the point's own are measured, so pruning is exact.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from covdesc._runtime.pool import imap, serial_blas
from covdesc._runtime.progress import track
from covdesc._types import Array, Floats, Ints
from covdesc.spd.packed import Metric, PackedRows, checked_list

type Start = Literal["k-means++", "random"]

_ROUNDING = 1e-4
"""Slack on bounds. The root of a divergence near 0 has only half of its digits."""


@dataclass(frozen=True)
class Clustering:
    centres: Floats
    labels: Ints
    inertia: float
    rounds: int


class _Search[Form: PackedRows]:
    def __init__(self, points: Form, metric: Metric[Form], count: int) -> None:
        self.points, self.metric, self.everyone = points, metric, np.arange(len(points))
        self.matrices = np.empty((count, points.dim, points.dim))
        self.centres = points.empty(count, points.dim)
        self.bounds = np.zeros((len(points), count))
        self.labels = np.zeros(len(points), np.intp)

    def measure(self, rows: Ints, centres: Ints) -> Floats:
        distances = np.sqrt(self.metric.paired(self.points, rows, self.centres, centres))
        self.bounds[rows, centres] = distances
        return distances

    def own_distances(self) -> Floats:
        return np.asarray(self.bounds[self.everyone, self.labels])

    def put(self, centres: Ints, matrices: Floats) -> None:
        self.matrices[centres] = matrices
        self.centres[centres] = self.metric.prepare(checked_list(matrices, "centres"))

    def put_at_point(self, centre: int, row: int) -> Floats:
        """Move a centre onto a point, and return everyone's distance to it."""
        self.put(np.array([centre]), self.metric.restore(self.points[row : row + 1]))
        return self.measure(self.everyone, np.full(len(self.points), centre))

    def start(self, how: Start, rng: np.random.Generator) -> None:
        count, nearest = len(self.matrices), np.full(len(self.points), np.inf)
        picks = rng.choice(len(self.points), count, replace=False)
        for centre in track(range(count), "Seeding the codebook", count):
            if how == "k-means++" and 0 < nearest.max() < np.inf:
                probabilities = (nearest / nearest.max()) ** 2
                picks[centre] = rng.choice(
                    len(probabilities), p=probabilities / probabilities.sum()
                )
            nearest = np.minimum(nearest, self.put_at_point(centre, picks[centre]))
        self.relabel()

    def relabel(self) -> None:
        """Give each point its nearest centre, and each empty cluster the worst-served point."""
        while True:
            closer = self.bounds.min(axis=1) < self.own_distances()
            self.labels[closer] = self.bounds[closer].argmin(axis=1)
            sizes = np.bincount(self.labels, minlength=len(self.matrices))
            if sizes.all():
                return
            empty = int(sizes.argmin())
            row = int(np.where(sizes[self.labels] > 1, self.own_distances(), -1).argmax())
            self.put_at_point(empty, row)
            self.labels[row], self.bounds[row, empty] = empty, 0

    def rivals(self, among: Array) -> tuple[Ints, Ints]:
        """The points and centres, of those in a mask, whose bound undercuts the point's own."""
        rivals = among & (
            self.bounds < (self.own_distances() * (1 + _ROUNDING) + _ROUNDING)[:, None]
        )
        rivals[self.everyone, self.labels] = False
        return np.divmod(np.flatnonzero(rivals), len(self.matrices))

    def measure_rivals(self) -> None:
        rows, centres = self.rivals(np.array(True))
        squares, errors = self.metric.estimator(self.centres)(self.points, rows, centres)
        self.bounds[rows, centres] = np.sqrt(np.maximum(squares - errors, 0))
        estimated = np.zeros(self.bounds.shape, bool)
        estimated[rows, centres] = errors > 0
        self.measure(*self.rivals(estimated))

    def advance(self) -> float:
        """One round. Returns the longest move of a centre."""
        every = np.arange(len(self.matrices))
        before = self.centres[every]

        def recentre(c: int) -> Floats:
            members = np.flatnonzero(self.labels == c)
            return self.metric.recentre(self.points, members, before[c : c + 1])

        self.put(every, np.array(list(imap(recentre, range(len(every))))))
        moves = np.sqrt(self.metric.paired(before, every, self.centres, every))
        self.bounds -= moves
        self.measure(self.everyone, self.labels)
        self.measure_rivals()
        self.relabel()
        return float(moves.max())


def kmeans[Form: PackedRows](
    points: Form, metric: Metric[Form], count: int, rounds: int, start: Start, seed: int
) -> Clustering:
    """Cluster at least `count` points that `metric` has prepared. No cluster is left empty."""
    with serial_blas:
        search, done = _Search(points, metric, count), 0
        search.start(start, np.random.default_rng(seed))
        for _ in track(range(rounds), "Learning the codebook", rounds):
            labels, done = search.labels.copy(), done + 1
            converged = search.advance() <= 1e-6 * search.own_distances().mean()
            if converged and np.array_equal(labels, search.labels):
                break
    inertia = float(np.sum(search.own_distances() ** 2))
    return Clustering(search.matrices, search.labels, inertia, done)
