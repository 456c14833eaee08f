"""The head: a calibrated support vector machine."""

import math
from typing import Annotated

import numpy as np

from covdesc._errors import InputError
from covdesc._stage import Stage, setting
from covdesc._types import Floats
from covdesc.encoding.descriptors import Descriptors
from covdesc.heads import spaces
from covdesc.heads.scaling import Scaler, Scaling
from covdesc.spd.packed import METRICS

_VECTOR_KERNELS = ("linear", "poly", "rbf")
_COSTS = 4.0 ** np.arange(0, 6)
"""In units of 1 / (the items' variance in the kernel's feature space)."""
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
    pairwise: Annotated[bool, setting("class against class, not against the rest")] | None = None
    inner_folds: Annotated[int, setting("folds for C, gamma and calibration", 2, 100)] = 5
    landmarks: Annotated[
        int, setting("past twice this many items, solve on a sample", 10, 20_000)
    ] = 2500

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

    @property
    def by_distances(self) -> bool:
        return self.kernel not in ("linear", "poly")

    def vectors(self, descriptors: Descriptors) -> Descriptors:
        """What is scaled and then compared."""
        flat = self.needs_matrices and not self.is_curved
        return spaces.flattened(descriptors, METRICS[self.kernel]) if flat else descriptors

    def space(self, points: Floats, parts: int) -> spaces.Space:
        if self.is_curved:
            return spaces.MatrixDistances(points, METRICS[self.kernel], parts)
        return spaces.SquaredDistances(points) if self.by_distances else spaces.Products(points)

    def kernel_values(self, compared: Floats, gamma: float) -> Floats:
        if self.kernel == "linear":
            return compared
        values = compared * np.float32(gamma if self.kernel == "poly" else -gamma)
        if self.kernel == "poly":
            return np.asarray(math.prod([values + 1] * self.degree))
        return np.asarray(np.exp(np.maximum(values, -80, out=values), out=values))

    def gammas(self, compared: Floats, length: int) -> list[float]:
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

    def problem(self, compared: Floats, gamma: float) -> tuple[Floats, Floats]:
        """The Gram matrix, and the values of C to try with it."""
        gram = self.kernel_values(compared, gamma)
        size = gram.diagonal().mean(dtype=np.float64)
        if not np.isfinite(size):
            raise InputError("the kernel overflows; scale the descriptors, or lower gamma")
        variance = max(size - gram.mean(dtype=np.float64), 1e-5 * size) or 1.0
        return gram, np.array([self.C]) if self.C else (_COSTS / variance).clip(1e-12, 1e12)

    def points(self, vectors: Descriptors, scaler: Scaler) -> Floats:
        return vectors.values if self.is_curved else scaler(vectors.values)
