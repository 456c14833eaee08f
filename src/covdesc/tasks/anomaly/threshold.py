"""The pass threshold, from the scores that good pictures got while they were held out."""

import math

import numpy as np
from msgspec import Struct

from covdesc._errors import InputError
from covdesc._types import Array, Floats, Ints
from covdesc._words import counted, percent
from covdesc.evaluation.tradeoff import conformal_limit

DEFAULT_RATE = 0.05

_USUAL_TAIL, _TAIL_PRIOR, _LEAST_TAIL = 0.8, 4, 0.25
"""The scale of the scores' exponential tail: a prior, its weight in pictures, and a floor."""
_UNBIASED_COUNT = 10
"""With fewer pictures, leaving one out already raises its score, so less is extrapolated."""
_SCREENING_RATE, _MAX_SUSPECTS, _LEAST_PICTURES = 0.3, 0.15, 7


def checked_rate(rate: float | None) -> float:
    if rate is not None and not (isinstance(rate, int | float) and 0 < rate < 1):
        raise InputError(
            f"the false-reject rate is a share between 0 and 1, such as 0.01, not {rate!r}"
        )
    return DEFAULT_RATE if rate is None else float(rate)


def tail_scale(scores: Floats) -> float:
    """The scale of a Gumbel distribution, from quantiles that a few defects do not move."""
    low, high = np.quantile(scores, [0.25, 0.8])
    own, weight = (high - low) / 1.83, len(scores) - 1
    return max(
        _LEAST_TAIL, float(own * weight + _USUAL_TAIL * _TAIL_PRIOR) / (weight + _TAIL_PRIOR)
    )


def outliers(scores: Floats, good: Floats, false_discovery_rate: float) -> Array:
    """The Benjamini-Hochberg test of each score against a Gumbel fit to the `good` ones."""
    excess = np.maximum(scores - np.median(good), 0) / tail_scale(good)
    p_values = -np.expm1(-math.log(2) * np.exp(-excess))
    order = np.argsort(p_values, kind="stable")
    limits = false_discovery_rate * np.arange(1, len(scores) + 1) / len(scores)
    last = np.flatnonzero(p_values[order] <= limits).max(initial=-1)
    return np.isin(np.arange(len(scores)), order[: last + 1])


def suspects(scores: Floats, novelty: Floats) -> Array:
    """Which good pictures may be defective. The test is lax, since defects mask each other."""
    found = outliers(scores, scores, _SCREENING_RATE) | (novelty > 1)
    most = int(_MAX_SUSPECTS * len(scores)) * (len(scores) >= _LEAST_PICTURES)
    found[np.lexsort((-scores, novelty <= 1))[most:]] = False
    return np.asarray(found)


class Rule(Struct, frozen=True):
    """A picture passes if its score is at most `threshold`."""

    threshold: float
    false_reject_rate: float
    """The share of good pictures that may fail."""
    specimens: int
    """The good specimens that were held out to set it."""
    typical: float
    """Their median score."""
    tail: float
    """The score by which a good picture becomes e times as rare."""
    largest: int
    """The pixels of the largest good picture."""

    @classmethod
    def fit(
        cls, scores: Floats, groups: Ints, rate: float, largest: int, margin: float = 0.0
    ) -> Rule:
        """Conformal if there are enough specimens. Otherwise the scores' tail is extrapolated.

        A `margin` is for scores that were not truly held out.
        """
        count, tail = len(scores), tail_scale(scores)
        limit = conformal_limit(scores, groups, rate)
        if limit is None:
            limit = conformal_limit(scores, np.arange(count), rate)
        if limit is None or margin:
            extrapolated = -tail * math.log(rate * (count + 1))
            limit = float(scores.max()) + min(1, count / _UNBIASED_COUNT) ** 2 * max(
                extrapolated, 0
            )
        # Pictures that differ only by noise all score alike, and would leave no tolerance at all.
        typical = float(np.median(scores))
        limit = max(limit + margin, typical - _LEAST_TAIL * math.log(2 * rate))
        return cls(float(limit), rate, len(np.unique(groups)), typical, tail, largest)

    @property
    def needed(self) -> int:
        """The fewest specimens that can vouch for the rate."""
        return math.ceil(1 / self.false_reject_rate - 1 - 1e-9)

    @property
    def caution(self) -> str | None:
        if self.specimens >= self.needed:
            return None
        return (
            f"{counted(self.specimens, 'good specimen')} cannot vouch for a false-reject "
            f"rate of {percent(self.false_reject_rate)}, which takes {self.needed:,}. The "
            "threshold is an estimate, and more good parts may fail"
        )

    @property
    def heat_range(self) -> tuple[float, float]:
        """The scores at which a heat map starts to warm, and at which it is hottest."""
        width = max(self.threshold - self.typical, 1.5)
        return self.threshold - width, self.threshold + 1.5 * width

    @property
    def warm(self) -> float:
        """The score down to which a defect's region reaches."""
        return (self.threshold + self.heat_range[0]) / 2

    def size_allowance(self, pixels: int) -> float:
        """A picture larger than any in training has that many more chances of a false alarm."""
        return self.tail * math.log(max(1, pixels / self.largest))
