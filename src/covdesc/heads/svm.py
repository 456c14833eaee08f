"""The head: a calibrated support vector machine."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec.structs import replace

from covdesc._errors import InputError
from covdesc._runtime.pool import serial_blas
from covdesc._stage import Stage, setting, stored
from covdesc._types import Arrays, Floats, Ints
from covdesc.data.splits import assign_folds
from covdesc.heads import smo, spaces
from covdesc.heads.calibration import softmax
from covdesc.heads.scoring import Scorer
from covdesc.heads.search import Trial, costs_of, search
from covdesc.spd._geometry import METRICS

_VECTOR_KERNELS = ("linear", "poly", "rbf")
_COSTS = 4.0 ** np.arange(-1, 6)
"""In units of 1 / (the items' variance in the kernel's feature space)."""
_WIDTHS = 3.0 ** np.arange(-2, 3)
"""Values of gamma, in units of 1 / (the mean squared distance)."""


def kernel_names() -> list[str]:
    return [*_VECTOR_KERNELS, *(name for name, m in METRICS.items() if m.kernel_exponent(1, 1))]


class Svm(Stage, frozen=True):
    """Classes weigh equally. Folds choose C and gamma where they are open, and calibrate."""

    kernel: Annotated[str, setting("linear, poly, rbf, or for matrices logeuclid, stein")] = (
        "linear"
    )
    C: Annotated[float, setting("cost of a margin error", 1e-12, 1e12)] | None = None
    gamma: Annotated[float, setting("the kernel's scale", 1e-30, 1e30)] | None = None
    degree: Annotated[int, setting("of the kernel poly", 1, 8)] = 3
    scaling: Annotated[spaces.Scaling, setting("none, minmax, standard or soft")] = "none"
    pairwise: Annotated[bool, setting("class against class, not against the rest")] = False
    inner_folds: Annotated[int, setting("folds for C, gamma and calibration", 2, 100)] = 5

    def __post_init__(self) -> None:
        if self.kernel not in kernel_names():
            raise InputError(
                f"unknown kernel {self.kernel!r}; choose from {', '.join(kernel_names())}"
            )

    @property
    def needs_matrices(self) -> bool:
        return self.kernel in METRICS

    @property
    def keeps_weights(self) -> bool:
        """Whether one weight vector a class stands in for the support vectors."""
        return self.kernel == "linear" and not self.pairwise

    def space(self, points: Floats) -> spaces.Space:
        if points.ndim == 3:
            return spaces.MatrixDistances(points, METRICS[self.kernel])
        by_products = self.kernel in ("linear", "poly")
        return spaces.Products(points) if by_products else spaces.SquaredDistances(points)

    def kernel_values(self, compared: Floats, gamma: float) -> Floats:
        if self.kernel == "linear":
            return compared
        values = compared * np.float32(gamma if self.kernel == "poly" else -gamma)
        if self.kernel == "poly":
            return np.asarray(math.prod([values + 1] * self.degree))
        return np.exp(np.maximum(values, -80, out=values), out=values)

    def _gammas(self, compared: Floats, length: int) -> list[float]:
        if self.kernel == "linear":
            return [1.0]
        typical = float(compared.diagonal().mean() if self.kernel == "poly" else compared.mean())
        gammas = [self.gamma] if self.gamma else (_WIDTHS / (typical or 1)).tolist()
        if metric := METRICS.get(self.kernel):
            dim = math.isqrt(2 * length)
            gammas = sorted({metric.kernel_exponent(gamma, dim) or gamma for gamma in gammas})
            if self.gamma and gammas != [self.gamma]:
                raise InputError(
                    f"the {self.kernel} kernel is not positive definite at gamma={self.gamma:g}; "
                    f"the nearest value where it is, is {gammas[0]:g}"
                )
        return gammas

    def fit(self, descriptors: Floats, classes: Ints, groups: Ints, seed: int) -> "Fit":
        """`classes` counts from 0 with none missing."""
        vectors = spaces.flattened(descriptors, self.kernel)
        arrays = {} if vectors is None else spaces.fit_scaling(vectors, self.scaling)
        points = descriptors if vectors is None else spaces.scaled(vectors, arrays)
        compared = self.space(points).among()

        def problem_for(gamma: float) -> tuple[Floats, Floats]:
            gram = self.kernel_values(compared, gamma)
            size = gram.diagonal().mean(dtype=np.float64)
            if not np.isfinite(size):
                raise InputError("the kernel overflows; scale the descriptors, or lower gamma")
            variance = max(size - gram.mean(dtype=np.float64), 1e-5 * size) or 1.0
            return gram, np.array([self.C]) if self.C else (_COSTS / variance).clip(1e-12, 1e12)

        folds = assign_folds(classes, groups, self.inner_folds, seed)
        with serial_blas:
            gammas = self._gammas(compared, descriptors.shape[-1])
            best = search(problem_for, gammas, classes, folds, self.pairwise)
            gram, path = problem_for(best.gamma)
            costs = costs_of(classes, np.arange(len(classes)))
            solved = smo.solve(gram, classes, costs, path[path <= best.cost], self.pairwise)
            duals, arrays["biases"] = solved[0][-1], solved[1][-1]
            if self.keeps_weights:
                arrays["points"] = duals.T @ points
            else:
                support = np.flatnonzero(duals.any(axis=1))
                arrays |= {"points": points[support], "duals": duals[support]}
                arrays["owners"] = classes[support].astype(np.int64)
        arrays["shape"] = np.array(descriptors.shape[1:], np.int64)
        arrays["calibration"] = np.append(best.calibration.sharpness, best.calibration.offsets)
        gamma = None if self.kernel == "linear" else best.gamma
        return Fit(replace(self, C=best.cost, gamma=gamma), arrays, best, folds)


@dataclass(frozen=True)
class Fit:
    settings: Svm
    """With the C and gamma that were chosen."""
    arrays: Arrays
    trial: Trial
    folds: Ints


class Machine:
    """A fitted `Svm`, from arrays that it checks."""

    def __init__(self, settings: Svm, arrays: Arrays, class_count: int) -> None:
        self._settings = settings
        self.shape = tuple(stored(arrays, "shape", np.int64, 2).tolist())
        self._calibration = stored(arrays, "calibration", np.float64, 1 + class_count)
        rivals = class_count if settings.pairwise else 1
        self._biases = stored(arrays, "biases", np.float64, rivals, class_count)
        if settings.needs_matrices and METRICS[settings.kernel].is_curved:
            self._scaling, points = {}, stored(arrays, "points", np.float64, None, *self.shape)
        else:
            self._scaling = spaces.stored_scaling(arrays, settings.scaling, self.shape)
            count = class_count if settings.keeps_weights else None
            points = stored(arrays, "points", np.float32, count, math.prod(self.shape))
        self._space = settings.space(points)
        if not settings.keeps_weights:
            duals = stored(arrays, "duals", np.float32, len(points), class_count)
            owners = stored(arrays, "owners", np.int64, len(points))
            if not np.isin(owners, np.arange(class_count)).all():
                raise InputError("its array 'owners' is malformed")
            self._scorer = Scorer(owners, duals, self._biases)

    def scores(self, descriptors: Floats) -> Floats:
        """Calibrated log odds, up to a constant in each row."""
        if descriptors.shape[1:] != self.shape:
            found = descriptors.shape[1:]
            raise InputError(f"the model takes descriptors of shape {self.shape}, not {found}")
        vectors = spaces.flattened(descriptors, self._settings.kernel)
        points = descriptors if vectors is None else spaces.scaled(vectors, self._scaling)
        values = self._settings.kernel_values(
            self._space.against(points), self._settings.gamma or 1
        )
        if self._settings.keeps_weights:
            scores = values + self._biases
        else:
            scores = self._scorer(values, np.arange(len(values)))
        return np.asarray(self._calibration[0] * scores + self._calibration[1:])

    def probabilities(self, descriptors: Floats) -> Floats:
        return softmax(self.scores(descriptors))
