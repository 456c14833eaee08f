"""Missed defects against false rejects."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from covdesc._errors import InputError
from covdesc._types import Array, Floats


@dataclass(frozen=True)
class Tradeoff:
    """The rates at each of the ascending `thresholds`, above which an item passes as `good`."""

    good: Any
    thresholds: Floats
    misses: Floats
    false_rejects: Floats

    @classmethod
    def of(cls, good: Any, chances: Floats, is_good: Array) -> Self:
        if is_good.all() or not is_good.any():
            raise InputError(f"pass or fail needs items both of the class {good!r} and of others")
        thresholds = np.append(-1, np.unique(chances))
        goods, defects = (
            np.searchsorted(np.sort(chances[m]), thresholds, "right") / m.sum()
            for m in (is_good, ~is_good)
        )
        return cls(good, thresholds, 1 - defects, goods)

    def at(self, threshold: float) -> tuple[float, float]:
        """The shares of missed defects and of false rejects."""
        step = np.searchsorted(self.thresholds, threshold, "right") - 1
        return float(self.misses[step]), float(self.false_rejects[step])

    def false_rejects_for(self, miss_rate: float) -> float:
        return float(self.false_rejects[self.misses <= miss_rate].min())
