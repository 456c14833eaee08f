"""Fitting the head: choose a weighting, C and gamma on folds, then solve on all items."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec.structs import replace

from covdesc._runtime.memory import check_fits
from covdesc._runtime.pool import serial_blas, spans
from covdesc._types import Arrays, Floats, Ints
from covdesc.data.splits import NEVER_HELD_OUT, assign_folds
from covdesc.encoding.descriptors import Descriptors
from covdesc.encoding.store import DescriptorStore
from covdesc.heads import landmarks, novelty, smo
from covdesc.heads.scaling import Scaler, scalers_for
from covdesc.heads.search import Trial, costs_of, search
from covdesc.heads.svm import Svm

_SHORT = 256
_BATCH_VALUES = 1 << 24
_REQUIRED_LEAD = 0.7
"""Over the root of the item count: by how much a weighting must beat the first, most robust one."""

Weightings = Sequence[dict[str, float]]
Solution = tuple[Floats, Floats, Trial]
"""Duals, biases, and the trial that chose their C."""


@dataclass(frozen=True)
class Fit:
    settings: Svm
    """With the C and gamma that were chosen."""
    arrays: Arrays
    trial: Trial
    held_out: Ints
    """The items that the trial scored."""
    novelty: Floats
    """Of those items while they were held out; NaN where it was not measured."""


@dataclass(frozen=True)
class _Tuned:
    scaler: Scaler
    points: Floats
    compared: Floats
    trial: Trial


def _has_landmarks(head: Svm, count: int) -> bool:
    return count > 2 * head.landmarks


def check_head_fits(head: Svm, count: int, descriptor_bytes: int) -> None:
    """Refuse now what `fit_head` could not hold in memory."""
    held = head.landmarks if _has_landmarks(head, count) else count
    copies = 1 if head.scaling == "none" and not head.needs_matrices else 2
    size = held * (copies * descriptor_bytes + 12 * held) + 4 * held * count
    advice = "lower the setting landmarks, or use fewer items or codewords"
    check_fits(size, f"training on {count:,} items", advice)


def _tune(
    head: Svm, descriptors: Descriptors, classes: Ints, folds: Ints, weightings: Weightings
) -> _Tuned:
    vectors = head.vectors(descriptors)
    scalers = [Scaler({})] if head.is_curved else scalers_for(vectors, head.scaling, weightings)

    def best_trial(compared: Floats, quickly: bool) -> Trial:
        gammas = head.gammas(compared, max(vectors.parts.values()))
        gammas = [gammas[(len(gammas) - 1) // 2]] if quickly else gammas
        return search(partial(head.problem, compared), gammas, classes, folds, bool(head.pairwise))

    def loss(candidate: tuple[Scaler, Floats]) -> float:
        lead = _REQUIRED_LEAD / math.sqrt(len(classes)) if candidate[0] is scalers[0] else 0
        return best_trial(candidate[1], quickly=True).loss - lead if scalers[1:] else 0

    candidates = (
        (scaler, head.space(head.points(vectors, scaler), len(vectors.parts)).among())
        for scaler in scalers
    )
    scaler, compared = min(candidates, key=loss)
    trial = best_trial(compared, quickly=False)
    return _Tuned(scaler, head.points(vectors, scaler), compared, trial)


def _solve_exactly(head: Svm, tuned: _Tuned, classes: Ints) -> Solution:
    gram, path = head.problem(tuned.compared, tuned.trial.gamma)
    costs, path = costs_of(classes, np.arange(len(classes))), path[path <= tuned.trial.cost]
    duals, biases = smo.solve(gram, classes, costs, path, bool(head.pairwise))
    return duals[-1], biases[-1], tuned.trial


def _solve_on_landmarks(
    head: Svm, tuned: _Tuned, store: DescriptorStore, classes: Ints, folds: Ints
) -> Solution:
    space, gamma = head.space(tuned.points, len(store.parts)), tuned.trial.gamma

    rows_at_once = max(1, _BATCH_VALUES // sum(store.parts.values()))

    def compare(some: Ints) -> Floats:
        points = head.points(head.vectors(store[some].loaded()), tuned.scaler)
        return space.against(points, steady=False)

    def kernel_of(some: Ints) -> Floats:
        compared = [compare(some[part]) for part in spans(len(some), rows_at_once)]
        return head.kernel_values(np.concatenate(compared), gamma)

    own = head.kernel_values(tuned.compared, gamma)
    return landmarks.solve(kernel_of, own, classes, folds, gamma)


def _arrays(head: Svm, tuned: _Tuned, solution: Solution, owners: Ints) -> Arrays:
    """What `FittedSVM` is built from, but for the novelty and the lengths of the parts."""
    duals, biases, trial = solution
    calibration = np.append(trial.calibration.sharpness, trial.calibration.offsets)
    arrays = tuned.scaler.arrays | {"biases": biases, "calibration": calibration}
    if head.keeps_weights:
        arrays["points"] = duals.T @ tuned.points
    else:
        arrays |= {"points": tuned.points, "duals": duals, "owners": owners.astype(np.int64)}
    return arrays


def fit_head(
    head: Svm,
    store: DescriptorStore,
    classes: Ints,
    groups: Ints,
    seed: int,
    weightings: Weightings = (),
) -> Fit:
    """`classes` counts from 0 with none missing."""
    if head.pairwise is None:
        # In few dimensions no plane parts a class from all the rest, and the SVM gives up on it.
        short = sum(store.parts.values()) <= min(_SHORT, len(classes))
        head = replace(head, pairwise=head.kernel == "linear" and short)
    folds = assign_folds(classes, groups, head.inner_folds, seed)
    with serial_blas:
        if _has_landmarks(head, len(classes)):
            rows = landmarks.choose_landmarks(classes, head.landmarks, seed)
            inner = assign_folds(classes[rows], groups[rows], head.inner_folds, seed)
            tuned = _tune(head, store[rows].loaded(), classes[rows], inner, weightings)
            head = replace(head, pairwise=False)
            solution = _solve_on_landmarks(head, tuned, store, classes, folds)
        else:
            rows = np.arange(len(classes))
            tuned = _tune(head, store.loaded(), classes, folds, weightings)
            solution = _solve_exactly(head, tuned, classes)
        arrays = _arrays(head, tuned, solution, classes[rows])
    arrays["parts"], trial = np.array(list(store.parts.values()), np.int64), solution[2]
    held_out, novelties = np.flatnonzero(folds != NEVER_HELD_OUT), np.full(len(classes), np.nan)
    if head.by_distances:
        arrays["novelty"], novelties[rows] = novelty.radii(
            tuned.compared, classes[rows], groups[rows], soft=head.scaling == "soft"
        )
    else:
        arrays["novelty"] = novelty.score_threshold(trial.scores, groups)
        novelties[held_out] = novelty.by_score(trial.scores, arrays["novelty"])
    gamma = None if head.kernel == "linear" else trial.gamma
    chosen = replace(head, C=min(max(trial.cost, 1e-12), 1e12), gamma=gamma)
    return Fit(chosen, arrays, trial, held_out, novelties[held_out])
