"""Fitting the head: choose a weighting, C and gamma on folds, then solve on all items."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec.structs import replace

from covdesc._runtime.pool import serial_blas
from covdesc._types import Arrays, Floats, Ints
from covdesc.data.splits import NEVER_HELD_OUT, assign_folds
from covdesc.encoding.descriptors import Descriptors
from covdesc.heads import landmarks, novelty, smo
from covdesc.heads.scaling import Scaler, scalers_for
from covdesc.heads.search import Trial, costs_of, search
from covdesc.heads.svm import Svm

_SHORT = 256
_LEAD = 0.7
"""Over the root of the item count: by how much a weighting must beat the first, most robust one."""


@dataclass(frozen=True)
class Fit:
    settings: Svm
    """With the C and gamma that were chosen."""
    arrays: Arrays
    trial: Trial
    held_out: Ints
    """The items that the trial scored."""


def _tune(
    head: Svm,
    vectors: Descriptors,
    classes: Ints,
    folds: Ints,
    weightings: Sequence[dict[str, float]],
) -> tuple[Scaler, Floats, Trial]:
    """The best scaler, the items compared under it, and its best trial."""
    scalers = [Scaler({})] if head.is_curved else scalers_for(vectors, head.scaling, weightings)

    def attempt(scaler: Scaler, quickly: bool) -> tuple[Scaler, Floats, Trial]:
        compared = head.space(head.points(vectors, scaler), len(vectors.parts)).among()
        gammas = head.gammas(compared, max(vectors.parts.values()))
        gammas = [gammas[(len(gammas) - 1) // 2]] if quickly else gammas
        return (
            scaler,
            compared,
            search(partial(head.problem, compared), gammas, classes, folds, bool(head.pairwise)),
        )

    def badness(scaler: Scaler) -> float:
        lead = _LEAD / math.sqrt(len(classes)) if scaler is scalers[0] else 0
        return attempt(scaler, quickly=True)[2].badness - lead

    return attempt(min(scalers, key=badness) if len(scalers) > 1 else scalers[0], quickly=False)


def fit_head(
    head: Svm,
    descriptors: Descriptors,
    classes: Ints,
    groups: Ints,
    seed: int,
    weightings: Sequence[dict[str, float]] = (),
) -> Fit:
    """`classes` counts from 0 with none missing."""
    if head.pairwise is None:
        # In few dimensions no plane parts a class from all the rest, and the SVM gives up on it.
        short = descriptors.values.shape[1] <= min(_SHORT, len(classes))
        head = replace(head, pairwise=head.kernel == "linear" and short)
    folds, vectors = (
        assign_folds(classes, groups, head.inner_folds, seed),
        head.vectors(descriptors),
    )
    many = len(classes) > 2 * head.landmarks
    rows = landmarks.choose_landmarks(classes, head.landmarks, seed) if many else slice(None)
    sample, owners = vectors[rows], classes[rows]
    with serial_blas:
        inner = assign_folds(owners, groups[rows], head.inner_folds, seed) if many else folds
        scaler, compared, best = _tune(head, sample, owners, inner, weightings)
        points = head.points(sample, scaler)
        if isinstance(rows, slice):
            gram, path = head.problem(compared, best.gamma)
            costs = costs_of(classes, np.arange(len(classes)))
            solved = smo.solve(gram, classes, costs, path[path <= best.cost], bool(head.pairwise))
            duals, biases = solved[0][-1], solved[1][-1]
        else:
            head, space, gamma = (
                replace(head, pairwise=False),
                head.space(points, len(sample.parts)),
                best.gamma,
            )

            def kernel_of(some: Ints) -> Floats:
                return head.kernel_values(
                    space.against(head.points(vectors[some], scaler), steady=False), gamma
                )

            duals, biases, best = landmarks.solve(kernel_of, rows, classes, folds, gamma)
        arrays = scaler.arrays | {
            "biases": biases,
            "points": duals.T @ points if head.keeps_weights else points,
        }
    if not head.keeps_weights:
        arrays |= {"duals": duals, "owners": owners.astype(np.int64)}
    if head.by_distances:
        arrays["novelty"] = novelty.reaches(compared, owners, groups[rows])
    else:
        arrays["novelty"] = novelty.least_usual_score(best.scores)
    arrays["parts"] = np.array(list(descriptors.parts.values()), np.int64)
    arrays["calibration"] = np.append(best.calibration.sharpness, best.calibration.offsets)
    chosen = replace(
        head,
        C=min(max(best.cost, 1e-12), 1e12),
        gamma=None if head.kernel == "linear" else best.gamma,
    )
    return Fit(chosen, arrays, best, np.flatnonzero(folds != NEVER_HELD_OUT))
