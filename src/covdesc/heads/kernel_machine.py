"""What the SVM and kernel ridge regression share: settings, tuning and the fitted form."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from msgspec.structs import replace

from covdesc._errors import InputError
from covdesc._runtime.memory import check_fits
from covdesc._stage import setting
from covdesc._types import Arrays, Floats, Ints
from covdesc.data.splits import NEVER_HELD_OUT, assign_folds
from covdesc.encoding.descriptors import Descriptors, Weighting
from covdesc.encoding.encoder import Encoder
from covdesc.heads.base import Answers, Fit, Head, TrainingSet
from covdesc.heads.fitted_machine import FittedMachine
from covdesc.heads.kernels import Kernel, Linear, MatrixGaussian, kernel_named
from covdesc.heads.novelty import HeldOut
from covdesc.heads.scaling import Scaler, Scaling
from covdesc.heads.search import Trial, search

_RELATIVE_COSTS = 4.0 ** np.arange(0, 6)
"""Values of C, in units of 1 / (the items' variance in the kernel's feature space)."""
_REQUIRED_LEAD = 0.7
"""Over the root of the item count: by how much a weighting must beat the preferred one."""


@dataclass(frozen=True)
class Tuned:
    """The outcome of cross-validation on some of the training items."""

    rows: Ints
    scaler: Scaler
    points: Floats
    compared: Floats
    """The points' dot products or squared distances."""
    trial: Trial


def _embedded(kernel: Kernel, scaler: Scaler, descriptors: Descriptors) -> Floats:
    return kernel.points(kernel.vectors(descriptors), scaler)


class KernelMachine(Head, frozen=True):
    """Classes weigh equally. Folds choose C and gamma unless they are given, and calibrate."""

    kernel: Annotated[str, setting("linear, poly, rbf, or for matrices logeuclid, stein")] = (
        "linear"
    )
    C: Annotated[float, setting("cost of a margin error", 1e-12, 1e12)] | None = None
    gamma: Annotated[float, setting("the kernel's scale", 1e-30, 1e30)] | None = None
    degree: Annotated[int, setting("of the kernel poly", 1, 8)] = 3
    scaling: Annotated[Scaling, setting("none, minmax, standard or soft")] = "none"
    inner_folds: Annotated[int, setting("folds for C, gamma and calibration", 2, 100)] = 5
    landmarks: Annotated[
        int, setting("items that kernel-ridge keeps; svm hands over at twice this", 10, 20_000)
    ] = 2500

    def __post_init__(self) -> None:
        kernel_named(self.kernel, self.degree)

    @property
    def function(self) -> Kernel:
        return kernel_named(self.kernel, self.degree)

    def check_encoder(self, encoder: Encoder) -> None:
        if isinstance(self.function, MatrixGaussian) and not encoder.holds_matrices:
            raise InputError(f"kernel={self.kernel} needs encoder=matrices")

    def _kept_items(self, count: int) -> int:
        return min(count, self.landmarks)

    def check_memory(self, count: int, descriptor_bytes: int) -> None:
        kept, as_given = self._kept_items(count), not isinstance(self.function, MatrixGaussian)
        copies = 1 if self.scaling == "none" and as_given else 2
        size = kept * (copies * descriptor_bytes + 12 * kept) + 4 * kept * count
        advice = "lower the setting landmarks, or use fewer items or codewords"
        check_fits(size, f"training on {count:,} items", advice)

    def embedding(
        self, sample: Descriptors, weighting: Weighting | None
    ) -> Callable[[Descriptors], Floats]:
        kernel, weightings = self.function.flat(), [weighting] if weighting else []
        (scaler,) = kernel.scalers(kernel.vectors(sample), self.scaling, weightings)
        return partial(_embedded, kernel, scaler)

    def restore(self, arrays: Arrays, class_count: int) -> FittedMachine:
        return FittedMachine(self.function, self.gamma or 1, arrays, class_count)

    def _problem(self, compared: Floats, gamma: float) -> tuple[Floats, Floats]:
        """The Gram matrix, and the values of C to try with it."""
        gram = self.function.values(compared, gamma)
        size = gram.diagonal().mean(dtype=np.float64)
        if not np.isfinite(size):
            raise InputError("the kernel overflows; scale the descriptors, or lower gamma")
        variance = max(size - gram.mean(dtype=np.float64), 1e-5 * size) or 1.0
        costs = np.array([self.C]) if self.C else (_RELATIVE_COSTS / variance).clip(1e-12, 1e12)
        return gram, costs

    def _tune(self, data: TrainingSet, rows: Ints, seed: int, pairwise: bool) -> Tuned:
        """Choose a weighting, C and gamma by cross-validating an SVM on some of the items."""
        kernel, classes = self.function, data.classes[rows]
        folds = assign_folds(classes, data.groups[rows], self.inner_folds, seed)
        vectors = kernel.vectors(data.descriptors[rows].loaded())
        scalers = kernel.scalers(vectors, self.scaling, data.weightings)
        lengths = list(vectors.parts.values())

        def best_trial(compared: Floats, quickly: bool) -> Trial:
            gammas = kernel.gammas(compared, self.gamma, max(lengths))
            gammas = [gammas[(len(gammas) - 1) // 2]] if quickly else gammas
            return search(partial(self._problem, compared), gammas, classes, folds, pairwise)

        def loss(candidate: tuple[Scaler, Floats]) -> float:
            lead = _REQUIRED_LEAD / math.sqrt(len(classes)) if candidate[0] is scalers[0] else 0
            return best_trial(candidate[1], quickly=True).loss - lead if scalers[1:] else 0

        candidates = (
            (scaler, kernel.space(kernel.points(vectors, scaler), lengths).among())
            for scaler in scalers
        )
        scaler, compared = min(candidates, key=loss)
        trial = best_trial(compared, quickly=False)
        return Tuned(rows, scaler, kernel.points(vectors, scaler), compared, trial)

    def _fit_from(
        self, data: TrainingSet, tuned: Tuned, solution: Mapping[str, Floats], trial: Trial
    ) -> Fit["KernelMachine"]:
        """`solution` has the "duals" and "biases", and `trial` all items' held-out scores."""
        held_out = np.flatnonzero(trial.folds != NEVER_HELD_OUT)
        scored = HeldOut(held_out, trial.scores, tuned.rows, tuned.compared)
        limits, novelties = self.function.novelty_measure.fit(
            scored, data.classes, data.groups, soft=self.scaling == "soft"
        )
        arrays = tuned.scaler.arrays | {
            "parts": np.array(list(data.descriptors.parts.values()), np.int64),
            "biases": solution["biases"],
            "calibration": np.append(trial.calibration.sharpness, trial.calibration.offsets),
            "novelty": limits,
        }
        is_linear = isinstance(self.function, Linear)
        if is_linear and len(solution["biases"]) == 1:
            # One weight vector for each class stands in for the support vectors.
            arrays["points"] = solution["duals"].T @ tuned.points
        else:
            owners = data.classes[tuned.rows].astype(np.int64)
            arrays |= {"points": tuned.points, "duals": solution["duals"], "owners": owners}
        cost, gamma = min(max(trial.cost, 1e-12), 1e12), None if is_linear else trial.gamma
        answers = Answers.of(
            trial.calibration(trial.scores), novelties, data.descriptors[held_out].contrasts()
        )
        chosen = replace(self, C=cost, gamma=gamma)
        return Fit(chosen, arrays, held_out, answers, trial.balanced_accuracy)
