"""Pass or fail. An item passes only if no reason to fail it holds."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from covdesc._errors import InputError
from covdesc._runtime.progress import log
from covdesc._types import Array, Floats, Ints
from covdesc._words import counted, percent, some_of
from covdesc.evaluation.tradeoff import conformal_limit, specimen_weights
from covdesc.heads.base import Answers
from covdesc.io.contrast import LEAST_CONTRAST

type Reason = Literal["unreadable", "blank", "novel", "defect", "uncertain"]

_BLANK_SHARE = 0.2
"""Of the contrast of the faintest tenth of the good items."""
EVEN_ODDS = 0.5
_SPECIMEN = "defective specimen"


@dataclass(frozen=True)
class Request:
    """What a user asks of an inspection."""

    good: Any
    miss_rate: float

    def check(self, classes: Array) -> None:
        class_number(classes, self.good)
        if not 0 <= self.miss_rate < 1:
            raise InputError(
                f"the miss rate is a share from 0 to below 1, such as 0.02, not {self.miss_rate}"
            )


def request_for(good: Any, miss_rate: float | None) -> Request | None:
    if good is None and miss_rate is not None:
        raise InputError("a miss rate needs a good class: give --good, or good=")
    return None if good is None else Request(good, 0.05 if miss_rate is None else miss_rate)


class Inspection(Struct, frozen=True):
    """An item passes if it is neither blank nor novel, and probably enough `good`."""

    good: str | bool | int | float
    threshold: float
    """The probability of `good` that must be exceeded."""
    miss_rate: float
    """The share of defective specimens that may pass."""
    false_reject_rate: float | None
    """The share of good training specimens that failed while they were held out."""
    least_contrast: float
    defective_specimens: int | None
    """How many the threshold was set on."""

    def reasons(self, answers: Answers, classes: Array, any_threshold: bool = False) -> Array:
        """Why each item fails, or "" where it passes."""
        probabilities = answers.probabilities[:, class_number(classes, self.good)]
        failures: dict[Reason, Array] = {
            "blank": ~(answers.contrast > self.least_contrast),
            "novel": ~(answers.novelty <= 1),
            "defect": probabilities < answers.probabilities.max(axis=1),
            "uncertain": ~(probabilities > (EVEN_ODDS if any_threshold else self.threshold)),
        }
        return np.select(list(failures.values()), list(failures), "")

    def in_words(self) -> str:
        count = self.defective_specimens
        evidence = f", going by {counted(count, _SPECIMEN)}" if count else ""
        rule = (
            f"An item passes if its probability of {self.good} is over {percent(self.threshold)}, "
            "and it is neither novel nor blank. That aims to miss at most "
            f"{percent(self.miss_rate)} of defects{evidence}."
        )
        if self.false_reject_rate is None:
            return rule
        return f"{rule} It failed {percent(self.false_reject_rate)} of held-out good specimens."


def class_number(classes: Array, label: Any) -> int:
    names = [str(name) for name in classes.tolist()]
    if str(label) not in names:
        raise InputError(
            f"there is no class {str(label)!r} to be the good one; there are {some_of(names, 12)}"
        )
    return names.index(str(label))


def threshold_for(miss_rate: float, probabilities: Floats, groups: Ints) -> float:
    """The conformal threshold, from held-out defects' probabilities of being good."""
    if not (count := len(np.unique(groups))):
        return 1.0
    if (limit := conformal_limit(probabilities, groups, miss_rate)) is None:
        log.warning(
            "%s can vouch for no miss rate under %s; the threshold fails them all",
            counted(count, _SPECIMEN),
            percent(1 / (count + 1)),
        )
    return max(EVEN_ODDS, float(probabilities.max()) if limit is None else limit)


def fit_inspection(
    request: Request, held_out: Answers, classes: Array, truth: Ints, groups: Ints
) -> Inspection:
    """From the answers that training items got while they were held out."""
    number, miss_rate = class_number(classes, request.good), request.miss_rate
    is_good, contrast = truth == number, held_out.contrast[truth == number]
    threshold = threshold_for(miss_rate, held_out.probabilities[~is_good, number], groups[~is_good])
    faint = _BLANK_SHARE * float(np.quantile(contrast, 0.1)) if len(contrast) else 0.0
    count = len(np.unique(groups[~is_good]))
    rule = Inspection(
        classes.item(number), threshold, miss_rate, None, max(faint, LEAST_CONTRAST), count
    )
    # Past the limit of the exact solver, only the landmarks have a novelty.
    if not (judged := is_good & ~np.isnan(held_out.novelty)).any():
        return rule
    failed = rule.reasons(held_out, classes)[judged] != ""
    rate = float(np.average(failed, weights=specimen_weights(groups[judged])))
    return replace(rule, false_reject_rate=rate)
