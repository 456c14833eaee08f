"""Pass or fail: a threshold on the probability of the good class."""

import math
from typing import Any

import numpy as np
from msgspec import Struct

from covdesc._errors import InputError
from covdesc._runtime.progress import log
from covdesc._types import Array, Floats
from covdesc._words import percent, some_of


class Inspection(Struct, frozen=True):
    """An item passes if its probability of being `good` is above `threshold`."""

    good: str | bool | int | float
    threshold: float
    miss_rate: float
    """The share of defects that may pass."""
    false_reject_rate: float | None
    """The share of good training items that failed while they were held out."""

    def in_words(self) -> str:
        return (
            f"An item passes if its probability of {self.good} is over {self.threshold:.3g}. "
            f"That aims to miss at most {percent(self.miss_rate)} of defects, "
            f"and failed {percent(self.false_reject_rate)} of held-out good items."
        )


def class_number(classes: Array, label: Any) -> int:
    names = [str(name) for name in classes.tolist()]
    if str(label) not in names:
        raise InputError(
            f"there is no class {str(label)!r} to be the good one; there are {some_of(names, 12)}"
        )
    return names.index(str(label))


def check_request(classes: Array, good: Any, miss_rate: float) -> None:
    class_number(classes, good)
    if not 0 <= miss_rate < 1:
        raise InputError(
            f"the miss rate is a share from 0 to below 1, such as 0.02, not {miss_rate}"
        )


def set_threshold(good: Any, miss_rate: float, chances: Floats, is_good: Array) -> Inspection:
    """From held-out probabilities of `good`, so that a new defect passes at most that often."""
    defects = np.sort(chances[~is_good])[::-1]
    if not len(defects):
        raise InputError("a threshold needs defects that can be held out: at least two of a kind")
    allowed = math.floor(miss_rate * (len(defects) + 1))
    if not allowed:
        least = f"{1 / (len(defects) + 1):.1%}"
        log.warning(
            "%d defects vouch for no miss rate under %s; the threshold fails them all",
            len(defects),
            least,
        )
    threshold = float(defects[max(allowed, 1) - 1])
    rejected = float(np.mean(chances[is_good] <= threshold)) if is_good.any() else None
    return Inspection(good, threshold, miss_rate, rejected)
