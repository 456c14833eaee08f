"""The head: a calibrated support vector machine."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from msgspec.structs import replace

from covdesc._errors import InputError
from covdesc._runtime.pool import serial_blas
from covdesc._stage import Stage, setting, stored
from covdesc._types import Arrays, Floats, Ints
from covdesc.data.splits import assign_folds
from covdesc.encoding.descriptors import Descriptors
from covdesc.heads import smo, spaces
from covdesc.heads.calibration import softmax
from covdesc.heads.scaling import Scaler, Scaling, scalers_for
from covdesc.heads.scoring import Scorer
from covdesc.heads.search import Trial, costs_of, search
from covdesc.spd._geometry import METRICS

_VECTOR_KERNELS = ("linear", "poly", "rbf")
_COSTS = 4.0 ** np.arange(0, 6)
"""In units of 1 / (the items' variance in the kernel's feature space)."""
_LEAD = 0.7
"""Over the root of the item count: by how much a weighting must beat the first, most robust one."""
_WIDTHS = 3.0 ** np.arange(-2, 2)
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
    scaling: Annotated[Scaling, setting("none, minmax, standard or soft")] = "none"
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

    @property
    def is_curved(self) -> bool:
        return self.needs_matrices and METRICS[self.kernel].is_curved

    def vectors(self, descriptors: Descriptors) -> Descriptors:
        """What is scaled and then compared."""
        flat = self.needs_matrices and not self.is_curved
        return spaces.flattened(descriptors, METRICS[self.kernel]) if flat else descriptors

    def space(self, points: Floats, parts: int) -> spaces.Space:
        if self.is_curved:
            return spaces.MatrixDistances(points, METRICS[self.kernel], parts)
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
            dim = spaces.matrix_size(length)
            gammas = sorted({metric.kernel_exponent(gamma, dim) or gamma for gamma in gammas})
            if self.gamma and gammas != [self.gamma]:
                raise InputError(
                    f"the {self.kernel} kernel is not positive definite at gamma={self.gamma:g}; "
                    f"the nearest value where it is, is {gammas[0]:g}"
                )
        return gammas

    def _problem(self, compared: Floats, gamma: float) -> tuple[Floats, Floats]:
        """The Gram matrix, and the values of C to try with it."""
        gram = self.kernel_values(compared, gamma)
        size = gram.diagonal().mean(dtype=np.float64)
        if not np.isfinite(size):
            raise InputError("the kernel overflows; scale the descriptors, or lower gamma")
        variance = max(size - gram.mean(dtype=np.float64), 1e-5 * size) or 1.0
        return gram, np.array([self.C]) if self.C else (_COSTS / variance).clip(1e-12, 1e12)

    def fit(
        self,
        descriptors: Descriptors,
        classes: Ints,
        groups: Ints,
        seed: int,
        weightings: Sequence[dict[str, float]] = (),
    ) -> "Fit":
        """`classes` counts from 0 with none missing."""
        folds, vectors = (
            assign_folds(classes, groups, self.inner_folds, seed),
            self.vectors(descriptors),
        )
        scalers = [Scaler({})] if self.is_curved else scalers_for(vectors, self.scaling, weightings)
        parts, length = len(vectors.parts), max(vectors.parts.values())

        def attempt(scaler: Scaler, quickly: bool) -> tuple[Trial, Floats]:
            compared = self.space(self.points(vectors, scaler), parts).among()
            gammas, problem = self._gammas(compared, length), partial(self._problem, compared)
            gammas = [gammas[(len(gammas) - 1) // 2]] if quickly else gammas
            return search(problem, gammas, classes, folds, self.pairwise), compared

        def badness(scaler: Scaler) -> float:
            lead = _LEAD / math.sqrt(len(classes)) if scaler is scalers[0] else 0
            return attempt(scaler, quickly=True)[0].badness - lead

        with serial_blas:
            scaler = min(scalers, key=badness) if len(scalers) > 1 else scalers[0]
            best, compared = attempt(scaler, quickly=False)
            gram, path = self._problem(compared, best.gamma)
            costs = costs_of(classes, np.arange(len(classes)))
            solved = smo.solve(gram, classes, costs, path[path <= best.cost], self.pairwise)
            duals, arrays = solved[0][-1], scaler.arrays | {"biases": solved[1][-1]}
            if self.keeps_weights:
                arrays["points"] = duals.T @ self.points(vectors, scaler)
            else:
                support = np.flatnonzero(duals.any(axis=1))
                arrays |= {"points": self.points(vectors[support], scaler), "duals": duals[support]}
                arrays["owners"] = classes[support].astype(np.int64)
        arrays["parts"] = np.array(list(descriptors.parts.values()), np.int64)
        arrays["calibration"] = np.append(best.calibration.sharpness, best.calibration.offsets)
        gamma = None if self.kernel == "linear" else best.gamma
        return Fit(replace(self, C=best.cost, gamma=gamma), arrays, best, folds)

    def points(self, vectors: Descriptors, scaler: Scaler) -> Floats:
        return vectors.values if self.is_curved else scaler(vectors.values)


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
        self._parts = stored(arrays, "parts", np.int64, None).tolist()
        self._calibration = stored(arrays, "calibration", np.float64, 1 + class_count)
        rivals = class_count if settings.pairwise else 1
        self._biases = stored(arrays, "biases", np.float64, rivals, class_count)
        if min(self._parts, default=0) < 1 or (
            settings.needs_matrices and len(set(self._parts)) > 1
        ):
            raise InputError("its array 'parts' is malformed")
        self._scaler = Scaler.from_stored(arrays, sum(self._parts))
        count = class_count if settings.keeps_weights else None
        length = self._scaler.length or sum(self._parts)
        points = stored(
            arrays, "points", np.float64 if settings.is_curved else np.float32, count, length
        )
        self._space = settings.space(points, len(self._parts))
        if not settings.keeps_weights:
            duals = stored(arrays, "duals", np.float32, len(points), class_count)
            owners = stored(arrays, "owners", np.int64, len(points))
            if not np.isin(owners, np.arange(class_count)).all():
                raise InputError("its array 'owners' is malformed")
            self._scorer = Scorer(owners, duals, self._biases)

    def takes(self, descriptors: Descriptors) -> bool:
        return list(descriptors.parts.values()) == self._parts

    def scores(self, descriptors: Descriptors) -> Floats:
        """Calibrated log odds, up to a constant in each row."""
        if not self.takes(descriptors):
            raise InputError("the items have other channels or regions than those in training")
        points = self._settings.points(self._settings.vectors(descriptors), self._scaler)
        values = self._settings.kernel_values(
            self._space.against(points), self._settings.gamma or 1
        )
        if self._settings.keeps_weights:
            scores = values + self._biases
        else:
            scores = self._scorer(values, np.arange(len(values)))
        return np.asarray(self._calibration[0] * scores + self._calibration[1:])

    def probabilities(self, descriptors: Descriptors) -> Floats:
        return softmax(self.scores(descriptors))
