"""Finding runs: clusters of items too similar to be independent, such as frames of one clip.

Their pixels may differ too much for near-duplicates, so they are sought among descriptors. Two
items of a class are linked if they are much nearer to each other than either is to another class.
Independent items then stay alone, or join into one cluster for their whole class. A data set of
runs instead forms several tight clusters in each class.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from covdesc._runtime.pool import imap, serial_blas, spans
from covdesc._types import Floats, Ints
from covdesc.data.duplicates import MAX_CLASS_FRACTION
from covdesc.data.splits import merged

_MAX_LINK_RATIO = 0.75
"""The longest link, as a fraction of the distance to the nearest item of another class."""
_NEIGHBOURS, _DIMENSIONS, _BATCH = 6, 512, 256
MOSTLY, _OFTEN = 0.9, 0.4
_MIN_GAIN_OVER_CHANCE = 0.3
_MIN_GROUPS = 12

ADVICE = "If each run shows one specimen or clip, name it in a manifest's column 'group'"


@dataclass(frozen=True)
class Runs:
    groups: Ints
    """The given groups, with those of each run joined."""
    count: int
    share: float
    """The fraction of items that lie in a run, with classes weighted equally."""
    suspect: bool = False
    """Whether the runs would inflate a cross-validated score.

    They would if nearly all items lie in runs, or if many do and the nearest neighbour outside an
    item's run predicts its class little better than chance.
    """

    def in_words(self) -> str:
        return f"{self.share:.0%} of the items fall into {self.count:,} runs of similar items"


@lru_cache(maxsize=1)
def _projection(length: int) -> Floats:
    signs = np.random.default_rng(0).integers(2, size=(length, _DIMENSIONS), dtype=np.int8)
    return np.asarray(signs - np.float32(0.5))


def _reduce_dimension(points: Floats, count: int) -> Floats:
    """Reduce many long rows by random projection, which keeps distances within a few percent."""
    points = points.astype(np.float32, copy=False)
    if count <= 2 * _DIMENSIONS or not _DIMENSIONS < points.shape[1] < 1 << 16:
        return points[:, :: 1 + points.shape[1] * count // (1 << 27)]
    return points @ _projection(points.shape[1])


def find_runs(batches: Iterable[Floats], classes: Ints, groups: Ints) -> Runs:
    """Find runs by Euclidean distance, from batches of descriptors with one row per item."""
    if len(np.unique(groups)) < _MIN_GROUPS:
        return Runs(groups, 0, 0.0)

    def squared_distances(rows: slice | Ints) -> Floats:
        return np.asarray(norms[rows, None] + norms - 2 * points[rows] @ points.T)

    def neighbours(rows: slice) -> tuple[Ints, Floats, Floats]:
        squares, other_class = squared_distances(rows), classes[rows, None] != classes
        to_other_class = squares.min(axis=1, where=other_class, initial=np.inf)
        squares[other_class | (groups[rows, None] == groups)] = np.inf
        nearest = squares.argpartition(_NEIGHBOURS)[:, :_NEIGHBOURS].copy()
        return nearest, np.take_along_axis(squares, nearest, 1), to_other_class

    with serial_blas:
        points = np.concatenate([_reduce_dimension(batch, len(classes)) for batch in batches])
        points -= points.mean(axis=0)
        norms = np.einsum("ij,ij->i", points, points)
        found = zip(*imap(neighbours, spans(len(points), _BATCH)), strict=True)
        nearest, squares, to_other_class = map(np.concatenate, found)
    close = squares < _MAX_LINK_RATIO**2 * np.minimum(
        to_other_class[:, None], to_other_class[nearest]
    )
    clusters = merged(groups, np.column_stack([close.nonzero()[0], nearest[close]]))
    class_sizes = np.bincount(classes)[classes]
    joined = np.bincount(np.unique([clusters, groups], axis=1)[0])[clusters] > 1
    in_run = joined & (np.bincount(clusters)[clusters] <= MAX_CLASS_FRACTION * class_sizes)
    share = float(np.average(in_run, weights=1 / class_sizes))
    by_runs = np.unique(np.where(in_run, clusters, -1 - groups), return_inverse=True)[1]
    suspect = share >= MOSTLY
    if _OFTEN <= share < MOSTLY:
        rows = np.flatnonzero(in_run)[:: 1 + in_run.sum() // (2 * _BATCH)]
        with serial_blas:
            outside = np.where(by_runs[rows, None] == by_runs, np.inf, squared_distances(rows))
        correct = classes[outside.argmin(axis=1)] == classes[rows]
        chance = np.mean(class_sizes[rows]) / len(classes)
        suspect = correct.mean() - chance < _MIN_GAIN_OVER_CHANCE * (1 - chance)
    return Runs(by_runs, len(np.unique(clusters[in_run])), share, bool(suspect))
