"""How unlike the training items an item is. Scores are scaled so that 1 is the threshold.

Under a kernel of distances, it is the distance to the nearest training item, over what is usual in
that item's class. Otherwise it grows as the best class's score falls. Either way the threshold
lets through 95% of the training items, each judged while its fold was held out.
"""

import numpy as np

from covdesc._types import Floats, Ints

_ACCEPTED = 0.95
_PRIOR_ITEMS = 3
"""A class's usual distance leans on the other classes' as if they were so many items of its own."""


def _threshold(scores: Floats) -> float:
    rank = min(len(scores), int(np.ceil(_ACCEPTED * (len(scores) + 1))))
    return float(np.sort(scores)[rank - 1])


def reaches(squares: Floats, classes: Ints, groups: Ints) -> Floats:
    """For each class, the squared distance from its items at which a newcomer counts as novel."""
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
    return np.asarray(np.exp(usual + _threshold(logs - usual[classes[nearest]])))


def by_distance(squares: Floats, owners: Ints, class_reaches: Floats) -> Floats:
    return np.asarray(np.sqrt(squares.min(axis=1) / class_reaches[owners[squares.argmin(axis=1)]]))


def least_usual_score(held_out_scores: Floats) -> Floats:
    return np.array([-_threshold(-held_out_scores.max(axis=1)) if len(held_out_scores) else 0.0])


def by_score(scores: Floats, least_usual: Floats) -> Floats:
    return np.asarray(np.exp(np.minimum(least_usual[0] - scores.max(axis=1), 50)))
