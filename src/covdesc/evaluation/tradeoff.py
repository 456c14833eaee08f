"""Missed defects against false rejects. Each specimen counts once, however many pictures it has."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from covdesc._errors import InputError
from covdesc._types import Array, Floats, Ints
from covdesc.evaluation.intervals import exact_interval


def specimen_weights(groups: Ints) -> Floats:
    """Weights that add up to 1 over the items of each specimen."""
    _, specimens, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return np.asarray(1 / sizes[specimens])


def conformal_limit(values: Floats, groups: Ints, rate: float) -> float | None:
    """The value that at most a share `rate` of new specimens exceed; None if these are too few.

    Pictures of one specimen are not independent, so they share one vote. The specimens above the
    limit, with one more for the next to come, make up at most `rate` of them all.
    """
    if (allowed := rate * (len(np.unique(groups)) + 1) - 1 + 1e-9) < 0:
        return None
    order = np.argsort(-values)
    above = np.searchsorted(np.cumsum(specimen_weights(groups)[order]), allowed, "right")
    return float(values[order[above]])


@dataclass(frozen=True)
class Rate:
    """An error rate: of missed defects, or of false rejects."""

    rate: float
    """The mean over specimens of the fraction of their items that got the wrong verdict."""
    interval: tuple[float, float]
    """The Clopper-Pearson 95% confidence interval."""
    wrong: int
    items: int
    specimens: int

    @classmethod
    def of(cls, wrong: Array, groups: Ints) -> Self:
        rate = float(np.average(wrong, weights=specimen_weights(groups)))
        count = len(np.unique(groups))
        return cls(rate, exact_interval(rate, count), int(wrong.sum()), len(wrong), count)


@dataclass(frozen=True)
class Tradeoff:
    """The rates at each of the ascending `thresholds`, above which an item passes as `good`."""

    good: Any
    thresholds: Floats
    misses: Floats
    false_rejects: Floats

    @classmethod
    def of(cls, good: Any, probabilities: Floats, is_good: Array, groups: Ints) -> Self:
        """Compute the curve. A negative probability marks an item that fails at every threshold."""
        if is_good.all() or not is_good.any():
            raise InputError(f"pass or fail needs items both of the class {good!r} and of others")
        thresholds = np.unique(np.append(0, probabilities.clip(0)))

        def share_failing(rows: Array) -> Floats:
            order = np.argsort(probabilities[rows])
            totals = np.append(0, np.cumsum(specimen_weights(groups[rows])[order]))
            failing = np.searchsorted(probabilities[rows][order], thresholds, "right")
            return np.asarray(totals[failing] / totals[-1])

        return cls(good, thresholds, 1 - share_failing(~is_good), share_failing(is_good))

    def at(self, threshold: float) -> tuple[float, float]:
        """The miss rate and the false reject rate at a threshold."""
        step = max(0, int(np.searchsorted(self.thresholds, threshold, "right")) - 1)
        return float(self.misses[step]), float(self.false_rejects[step])

    def false_rejects_for(self, miss_rate: float) -> float:
        """The lowest false reject rate among thresholds that miss at most `miss_rate`."""
        return float(self.false_rejects[self.misses <= miss_rate + 1e-12].min())
