"""Choosing C and gamma, and the calibration, from one set of held-out scores."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from covdesc._runtime.pool import imap
from covdesc._runtime.progress import track
from covdesc._types import Floats, Ints
from covdesc.data.splits import NEVER_HELD_OUT
from covdesc.heads import smo
from covdesc.heads.calibration import Calibration, balancing_weights, calibrate
from covdesc.heads.scoring import Scorer

_WEIGHT_OF_LOSS = 0.25
"""Errors alone are too coarse to rank settings on few items, so the log loss counts as well."""
_LARGE, _WORSE = 1000, 0.1
"""Where classes overlap, a high C is by far the slowest. So a large problem tries the low ones
first, and stops if the loss has already risen by `_WORSE` over the root of the item count."""


@dataclass(frozen=True)
class Trial:
    gamma: float
    cost: float
    calibration: Calibration
    folds: Ints
    scores: Floats
    """Of the items that were held out, in order."""
    balanced_accuracy: float

    @property
    def loss(self) -> float:
        return _WEIGHT_OF_LOSS * self.calibration.loss + 1 - self.balanced_accuracy


def _best(trials: Iterable[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.loss)


def costs_of(classes: Ints, training: Ints) -> Floats:
    costs = np.zeros(len(classes))
    costs[training] = balancing_weights(classes[training])
    return costs


def _held_out_scores(
    gram: Floats, classes: Ints, folds: Ints, path: Floats, pairwise: bool, fold: int
) -> Floats:
    costs, rows = costs_of(classes, np.flatnonzero(folds != fold)), np.flatnonzero(folds == fold)
    solutions = zip(*smo.solve(gram, classes, costs, path, pairwise), strict=True)
    return np.array([Scorer(classes, *solution)(gram, rows) for solution in solutions])


def score_trial(classes: Ints, folds: Ints, gamma: float, cost: float, scores: Floats) -> Trial:
    """Calibrate and rate the scores that each item got while its fold was held out."""
    held = folds != NEVER_HELD_OUT
    truth, scores = classes[held], scores[held]
    calibration = calibrate(scores, truth, np.bincount(classes))
    right = calibration(scores).argmax(axis=1) == truth
    accuracy = np.average(right, weights=balancing_weights(truth)) if len(truth) else 0
    return Trial(gamma, float(cost), calibration, folds, scores, float(accuracy))


def search(
    problem_for: Callable[[float], tuple[Floats, Floats]],
    gammas: Sequence[float],
    classes: Ints,
    folds: Ints,
    pairwise: bool,
) -> Trial:
    """The best trial, where `problem_for(gamma)` gives a Gram matrix and ascending values of C."""

    largest = np.sort(np.bincount(classes))[-2:].sum() if pairwise else len(classes)

    def along(path: Floats, gram: Floats, gamma: float) -> list[Trial]:
        scores = np.zeros((len(path), len(classes), classes.max() + 1))
        run = partial(_held_out_scores, gram, classes, folds, path, pairwise)
        for fold, found in enumerate(imap(run, range(folds.max() + 1))):
            scores[:, folds == fold] = found
        return list(
            imap(lambda i: score_trial(classes, folds, gamma, path[i], scores[i]), range(len(path)))
        )

    def best_for(gamma: float) -> Trial:
        gram, path = problem_for(gamma)
        path = path if folds.max() >= 0 else path[[len(path) // 2]]
        if largest >= _LARGE and len(path) > 1:
            trials = along(path[: len(path) // 2], gram, gamma)
            if trials[-1].loss > (best := _best(trials)).loss + _WORSE / len(classes) ** 0.5:
                return best
        return _best(along(path, gram, gamma))

    gammas = gammas if folds.max() >= 0 else [gammas[len(gammas) // 2]]
    return _best(track(map(best_for, gammas), "Choosing C and gamma", len(gammas)))
