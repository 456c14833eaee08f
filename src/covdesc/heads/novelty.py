"""Novelty detection. Scores are scaled so that 1 is the threshold.

Under a kernel of distances, it is the distance to the nearest training item, over what is usual in
that item's class. Otherwise it grows as the best class's score falls. Either way the threshold
lets through 95% of the training items, each judged while its group was held out. Fewer than 19
groups have no such quantile, so the threshold then gets a margin beyond the farthest.
"""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from covdesc._stage import stored
from covdesc._types import Arrays, Floats, Ints

_ACCEPTED = 0.95
_PRIOR_ITEMS = 3
"""A class's median distance is shrunk towards the overall one, which counts as so many items."""
_SOFT_MARGIN, _MARGIN, _SCORE_MARGIN = 0.7, 1.1, 0.35
"""Scales of the exponential tail that the margin assumes. A scaler that was fitted to few items
stretches the distances of new ones, and soft scaling does so less."""


def _threshold(scores: Floats) -> float:
    rank = min(len(scores), int(np.ceil(_ACCEPTED * (len(scores) + 1))))
    return float(np.sort(scores)[rank - 1])


def _margin(groups: Ints, scale: float) -> float:
    """From the share beyond the farthest of n, 1 / (n + 1), to 5% of an exponential tail."""
    return scale * max(0, -math.log((1 - _ACCEPTED) * (len(np.unique(groups)) + 1)))


def _radii(squares: Floats, classes: Ints, groups: Ints, soft: bool) -> tuple[Floats, Floats]:
    """For each class, the squared distance from its items at which a new item counts as novel.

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


@dataclass(frozen=True)
class HeldOut:
    """What cross-validation leaves for setting the threshold."""

    rows: Ints
    scores: Floats
    """The class scores of `rows` while they were held out."""
    kept: Ints
    compared: Floats
    """Among the `kept` training items, as the kernel compares them."""


class Measure(Protocol):
    def __init__(self, arrays: Arrays, owners: Ints, class_count: int) -> None: ...

    @staticmethod
    def fit(held_out: HeldOut, classes: Ints, groups: Ints, soft: bool) -> tuple[Floats, Floats]:
        """The array "novelty" to store, and the novelty of the held-out rows or NaN."""

    def __call__(self, compared: Floats, scores: Floats, by_class: bool) -> Floats: ...


class ByDistance:
    def __init__(self, arrays: Arrays, owners: Ints, class_count: int) -> None:
        self._radii, self._owners = stored(arrays, "novelty", np.float64, class_count), owners

    @staticmethod
    def fit(held_out: HeldOut, classes: Ints, groups: Ints, soft: bool) -> tuple[Floats, Floats]:
        kept, novelty = held_out.kept, np.full(len(classes), np.nan)
        radii, novelty[kept] = _radii(held_out.compared, classes[kept], groups[kept], soft)
        return radii, novelty[held_out.rows]

    def __call__(self, compared: Floats, scores: Floats, by_class: bool) -> Floats:
        radii = self._radii[self._owners[compared.argmin(axis=1)]]
        return np.asarray(
            np.sqrt(compared.min(axis=1) / (radii if by_class else self._radii.mean()))
        )


def _by_score(scores: Floats, threshold: Floats) -> Floats:
    return np.asarray(np.exp(np.minimum(threshold[0] - scores.max(axis=1), 50)))


class ByScore:
    def __init__(self, arrays: Arrays, owners: Ints, class_count: int) -> None:
        self._threshold = stored(arrays, "novelty", np.float64, 1)

    @staticmethod
    def fit(held_out: HeldOut, classes: Ints, groups: Ints, soft: bool) -> tuple[Floats, Floats]:
        threshold = np.zeros(1)
        if len(held_out.rows):
            threshold -= _threshold(-held_out.scores.max(axis=1)) + _margin(groups, _SCORE_MARGIN)
        return threshold, _by_score(held_out.scores, threshold)

    def __call__(self, compared: Floats, scores: Floats, by_class: bool) -> Floats:
        return _by_score(scores, self._threshold)
