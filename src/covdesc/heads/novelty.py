"""How unlike the training items an item is. Scores are scaled so that 1 is the threshold.

Under a kernel of distances, it is the distance to the nearest training item, over what is usual in
that item's class. Otherwise it grows as the best class's score falls. Either way the threshold
lets through 95% of the training items, each judged while its group was held out. Fewer than 19
groups have no such quantile, so the threshold then gets a margin beyond the farthest.
"""

import math

import numpy as np

from covdesc._types import Floats, Ints

_ACCEPTED = 0.95
_PRIOR_ITEMS = 3
"""A class's usual distance leans on the other classes' as if they were so many items of its own."""
_SOFT_MARGIN, _MARGIN, _SCORE_MARGIN = 0.7, 1.1, 0.35
"""Scales of that tail. A scaler that was fitted to few items stretches the distances of new ones,
and soft scaling does so less."""


def _threshold(scores: Floats) -> float:
    rank = min(len(scores), int(np.ceil(_ACCEPTED * (len(scores) + 1))))
    return float(np.sort(scores)[rank - 1])


def _margin(groups: Ints, scale: float) -> float:
    """From the share beyond the farthest of n, 1 / (n + 1), to 5% of an exponential tail."""
    return scale * max(0, -math.log((1 - _ACCEPTED) * (len(np.unique(groups)) + 1)))


def radii(squares: Floats, classes: Ints, groups: Ints, soft: bool) -> tuple[Floats, Floats]:
    """For each class, the squared distance from its items at which a newcomer counts as novel.

    Also returns each item's own novelty. `soft` says whether the descriptors were scaled softly.
    """
    nearest = np.array(
        [
            np.where(groups == group, np.inf, row).argmin()
            for row, group in zip(squares, groups, strict=True)
        ]
    )
    logs = np.log(
        squares[np.arange(len(squares)), nearest] + 1e-6 * squares.mean() + 1e-30, dtype=np.float64
    )
    middle = np.median(logs)
    own = [logs[classes == k] for k in range(classes.max() + 1)]
    usual = np.array(
        [(len(v) * np.median(v) + _PRIOR_ITEMS * middle) / (len(v) + _PRIOR_ITEMS) for v in own]
    )
    excess = logs - usual[classes[nearest]]
    threshold = _threshold(excess) + _margin(groups, _SOFT_MARGIN if soft else _MARGIN)
    return np.exp(usual + threshold), np.exp((excess - threshold) / 2)


def by_distance(squares: Floats, owners: Ints, class_radii: Floats) -> Floats:
    return np.asarray(np.sqrt(squares.min(axis=1) / class_radii[owners[squares.argmin(axis=1)]]))


def score_threshold(held_out_scores: Floats, groups: Ints) -> Floats:
    if not len(held_out_scores):
        return np.zeros(1)
    best = held_out_scores.max(axis=1)
    return np.array([-_threshold(-best) - _margin(groups, _SCORE_MARGIN)])


def by_score(scores: Floats, threshold: Floats) -> Floats:
    return np.asarray(np.exp(np.minimum(threshold[0] - scores.max(axis=1), 50)))
