"""Finding runs: items too alike to be independent, such as frames of one clip.

Their pixels may differ too much for near-duplicates, so they are sought among descriptors. Two
items of a class are linked if they are much nearer to each other than either is to another class.
Independent items then stay alone, or join into one cluster for their whole class. A set of runs
falls apart into several tight clusters in each class.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from covdesc._runtime.pool import imap, serial_blas, spans
from covdesc._types import Floats, Ints
from covdesc.data.duplicates import MOST_OF_A_CLASS
from covdesc.data.groups import merged

_NEARER = 0.75
"""The longest link, as a share of the distance to another class."""
_NEIGHBOURS, _DIMENSIONS, _BATCH = 6, 512, 256
MOSTLY, _OFTEN = 0.9, 0.4
_LEAST_LEAD = 0.3
_LEAST_GROUPS = 12

ADVICE = "If they show one specimen or clip each, name those in a manifest's column group"


@dataclass(frozen=True)
class Runs:
    groups: Ints
    """The given groups, with those of each run joined."""
    count: int
    share: float
    """Of the items that lie in a run, with classes weighted equally."""
    suspect: bool = False
    """Whether a score would rest on them: nearly all items lie in runs, or many do and the nearest
    item outside a run says little about its class."""

    def in_words(self) -> str:
        return f"{self.share:.0%} of the items fall into {self.count:,} runs of look-alikes"


@lru_cache(maxsize=1)
def _projection(length: int) -> Floats:
    signs = np.random.default_rng(0).integers(2, size=(length, _DIMENSIONS), dtype=np.int8)
    return np.asarray(signs - np.float32(0.5))


def _shortened(points: Floats, count: int) -> Floats:
    """Many long rows are projected at random, which keeps distances to within a few percent."""
    points = points.astype(np.float32, copy=False)
    if count <= 2 * _DIMENSIONS or not _DIMENSIONS < points.shape[1] < 1 << 16:
        return points[:, :: 1 + points.shape[1] * count // (1 << 27)]
    return points @ _projection(points.shape[1])


def find_runs(batches: Iterable[Floats], classes: Ints, groups: Ints) -> Runs:
    """From batches of descriptors, one row for each item, whose Euclidean distances count."""
    if len(np.unique(groups)) < _LEAST_GROUPS:
        return Runs(groups, 0, 0.0)

    def squared_distances(rows: slice | Ints) -> Floats:
        return np.asarray(norms[rows, None] + norms - 2 * points[rows] @ points.T)

    def neighbours(rows: slice) -> tuple[Ints, Floats, Floats]:
        squares, is_rival = squared_distances(rows), classes[rows, None] != classes
        rivals = squares.min(axis=1, where=is_rival, initial=np.inf)
        squares[is_rival | (groups[rows, None] == groups)] = np.inf
        nearest = squares.argpartition(_NEIGHBOURS)[:, :_NEIGHBOURS].copy()
        return nearest, np.take_along_axis(squares, nearest, 1), rivals

    with serial_blas:
        points = np.concatenate([_shortened(batch, len(classes)) for batch in batches])
        points -= points.mean(axis=0)
        norms = np.einsum("ij,ij->i", points, points)
        found = zip(*imap(neighbours, spans(len(points), _BATCH)), strict=True)
        nearest, squares, rivals = map(np.concatenate, found)
    close = squares < _NEARER**2 * np.minimum(rivals[:, None], rivals[nearest])
    clusters = merged(groups, np.column_stack([close.nonzero()[0], nearest[close]]))
    class_sizes = np.bincount(classes)[classes]
    joined = np.bincount(np.unique([clusters, groups], axis=1)[0])[clusters] > 1
    in_run = joined & (np.bincount(clusters)[clusters] <= MOST_OF_A_CLASS * class_sizes)
    share = float(np.average(in_run, weights=1 / class_sizes))
    by_runs = np.unique(np.where(in_run, clusters, -1 - groups), return_inverse=True)[1]
    suspect = share >= MOSTLY
    if _OFTEN <= share < MOSTLY:
        rows = np.flatnonzero(in_run)[:: 1 + in_run.sum() // (2 * _BATCH)]
        with serial_blas:
            outside = np.where(by_runs[rows, None] == by_runs, np.inf, squared_distances(rows))
        right = classes[outside.argmin(axis=1)] == classes[rows]
        chance = np.mean(class_sizes[rows]) / len(classes)
        suspect = right.mean() - chance < _LEAST_LEAD * (1 - chance)
    return Runs(by_runs, len(np.unique(clusters[in_run])), share, bool(suspect))
