"""What the SVM and kernel ridge regression share: settings, tuning and the fitted form."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar, Literal

import numpy as np
from msgspec.structs import replace

from covdesc._errors import InputError
from covdesc._runtime.memory import check_fits
from covdesc._stage import Migration, adding, setting
from covdesc._types import Array, Arrays, Floats, Ints
from covdesc.data.splits import NEVER_HELD_OUT, assign_folds
from covdesc.encoding.descriptors import Descriptors, Part, View, Weighting
from covdesc.encoding.encoder import Encoder
from covdesc.features.augmentation import Change
from covdesc.heads.base import Answers, Fit, Head, TrainingSet
from covdesc.heads.fitted_machine import FittedMachine
from covdesc.heads.kernels import Kernel, Linear, MatrixGaussian, kernel_named
from covdesc.heads.novelty import HeldOut
from covdesc.heads.scaling import Scaler, Scaling
from covdesc.heads.search import Trial, search
from covdesc.heads.selection import Candidate, best_weighting, is_clear_lead, most_invariant

_RELATIVE_COSTS = 4.0 ** np.arange(0, 6)
"""Values of C, in units of 1 / (the items' variance in the kernel's feature space)."""
_USUAL_COST = slice(2, 3)
_NONE = "none"


@dataclass(frozen=True)
class Tuned:
    """The outcome of cross-validation on some of the training items."""

    rows: Ints
    scaler: Scaler
    points: Floats
    compared: Floats
    """The points' dot products or squared distances."""
    trial: Trial
    ignored: tuple[str, ...]
    unprojected: Floats
    """The same comparisons with no change ignored, for novelty."""


def _embedded(kernel: Kernel, scaler: Scaler, descriptors: Descriptors) -> Floats:
    return kernel.points(kernel.vectors(descriptors), scaler)


def _is_upright(parts: list[Part]) -> bool:
    return any(part.view == View.UPRIGHT for part in parts)


class KernelMachine(Head, frozen=True):
    """Classes weigh equally. Folds choose C and gamma unless they are given, and calibrate."""

    version: ClassVar[int] = 2
    migrations: ClassVar[Mapping[int, Migration]] = {1: adding(ignore=(_NONE,))}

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
    ignore: Annotated[
        tuple[Literal[Change, "none"], ...],
        setting("changes of camera to ignore, unless the folds need them", count=8),
    ] = ("none",)

    def __post_init__(self) -> None:
        kernel_named(self.kernel, self.degree)

    @property
    def function(self) -> Kernel:
        return kernel_named(self.kernel, self.degree)

    def check_encoder(self, encoder: Encoder) -> None:
        if isinstance(self.function, MatrixGaussian) and not encoder.holds_matrices:
            raise InputError(f"kernel={self.kernel} needs encoder=matrices")

    def used_parts(self, arrays: Arrays, parts: dict[Part, int]) -> list[Part]:
        if "columns" not in arrays:
            return list(parts)
        owners = np.searchsorted(np.cumsum(list(parts.values())), arrays["columns"], "right")
        return [list(parts)[k] for k in np.unique(owners)]

    def with_parts(self, arrays: Arrays, old: dict[Part, int], new: dict[Part, int]) -> Arrays:
        kept = np.repeat([part in new for part in old], list(old.values()))
        columns = np.cumsum(kept, dtype=np.int64)[arrays["columns"]] - 1
        return arrays | {"columns": columns, "parts": np.array(list(new.values()), np.int64)}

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

    def _problem(
        self, compared: Floats, gamma: float, tried: slice = slice(None)
    ) -> tuple[Floats, Floats]:
        """The Gram matrix, and the values of C to try with it."""
        gram = self.function.values(compared, gamma)
        size = gram.diagonal().mean(dtype=np.float64)
        if not np.isfinite(size):
            raise InputError("the kernel overflows; scale the descriptors, or lower gamma")
        variance = max(size - gram.mean(dtype=np.float64), 1e-5 * size) or 1.0
        costs = (
            np.array([self.C]) if self.C else (_RELATIVE_COSTS[tried] / variance).clip(1e-12, 1e12)
        )
        return gram, costs

    def _tune(self, data: TrainingSet, rows: Ints, seed: int, pairwise: bool) -> Tuned:
        """Choose a weighting, C and gamma by cross-validating an SVM on some of the items."""
        kernel, classes = self.function, data.classes[rows]
        folds = assign_folds(classes, data.groups[rows], self.inner_folds, seed)
        vectors = kernel.vectors(data.descriptors[rows].loaded())
        scalers = kernel.scalers(vectors, self.scaling, data.weightings)
        lengths = list(vectors.parts.values())
        size = math.sqrt(len(rows) * len(np.unique(data.groups[rows])))

        def best_trial(compared: Floats, quickly: bool, costs: slice = slice(None)) -> Trial:
            gammas = kernel.gammas(compared, self.gamma, max(lengths))
            gammas = [gammas[(len(gammas) - 1) // 2]] if quickly else gammas
            problem = partial(self._problem, compared, tried=costs)
            return search(problem, gammas, classes, folds, pairwise)

        def points_of(scaler: Scaler) -> Floats:
            return kernel.points(vectors, scaler, batch_invariant=False)

        def candidate(scaler: Scaler, ignored: tuple[str, ...] = ()) -> Candidate:
            compared = kernel.space(points_of(scaler), lengths).among()
            used = self.used_parts(scaler.arrays, vectors.parts)
            quickly = partial(best_trial, quickly=True)
            return Candidate(scaler, compared, quickly, size, _is_upright(used), ignored)

        best = plain = (
            best_weighting(map(candidate, scalers)) if scalers[1:] else candidate(scalers[0])
        )
        if moved := self._differences(data, best.scaler):
            best = most_invariant(best, points_of(best.scaler), classes, *moved, candidate)
        trial = best_trial(best.compared, quickly=False)
        if self.scaling == "soft" and not self.C:
            # On few groups, the best of a grid does worse on new items than its centre does.
            usual = best_trial(best.compared, quickly=True, costs=_USUAL_COST)
            trial = trial if is_clear_lead(trial.loss, usual.loss, size) else usual
        points = points_of(best.scaler)
        return Tuned(rows, best.scaler, points, best.compared, trial, best.ignored, plain.compared)

    def _differences(self, data: TrainingSet, scaler: Scaler) -> tuple[Floats, Array] | None:
        """How each augmented copy moved its point, and by which change."""
        parts, changes = data.descriptors.parts, set(self.ignore) - {_NONE}
        used = self.used_parts(scaler.arrays, parts)
        if _is_upright(used):
            changes.discard("rotation")
        if not (changes and scaler.arrays and data.copies and (copies := data.copies(used))):
            return None
        scaler = Scaler(self.with_parts(scaler.arrays, parts, copies.after.parts))
        before, after = (_embedded(self.function, scaler, d) for d in (copies.before, copies.after))
        kept = np.isin(copies.changes, list(changes))
        return (after - before)[kept], copies.changes[kept]

    def _fit_from(
        self, data: TrainingSet, tuned: Tuned, solution: Mapping[str, Floats], trial: Trial
    ) -> Fit[KernelMachine]:
        """`solution` has the "duals" and "biases", and `trial` all items' held-out scores."""
        held_out = np.flatnonzero(trial.folds != NEVER_HELD_OUT)
        scored = HeldOut(held_out, trial.scores, tuned.rows, tuned.unprojected)
        limits, novelties = self.function.novelty_measure.fit(
            scored, data.classes, data.groups, soft=self.scaling == "soft"
        )
        arrays = tuned.scaler.arrays | {
            "parts": np.array(list(data.descriptors.parts.values()), np.int64),
            "biases": solution["biases"],
            "calibration": np.append(
                trial.calibration.inverse_temperature, trial.calibration.offsets
            ),
            "novelty": limits,
        }
        is_linear = isinstance(self.function, Linear)
        if is_linear and len(solution["biases"]) == 1:
            # One weight vector for each class stands in for the support vectors.
            arrays["points"] = solution["duals"].T @ tuned.points
        else:
            owners = data.classes[tuned.rows].astype(np.int64)
            # Softly scaled points have a known range, and lose nothing that matters in float16.
            is_half = self.scaling == "soft" and tuned.scaler.arrays
            points = tuned.points.astype(np.float16) if is_half else tuned.points
            arrays |= {"points": points, "duals": solution["duals"], "owners": owners}
        cost, gamma = min(max(trial.cost, 1e-12), 1e12), None if is_linear else trial.gamma
        answers = Answers.of(
            trial.calibration(trial.scores), novelties, data.descriptors[held_out].contrasts()
        )
        chosen = replace(self, C=cost, gamma=gamma, ignore=tuned.ignored or (_NONE,))
        return Fit(chosen, arrays, held_out, answers, trial.balanced_accuracy)
