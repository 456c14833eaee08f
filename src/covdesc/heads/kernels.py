"""Kernels: how descriptors become points, and how compared points become kernel values."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from covdesc._errors import InputError
from covdesc._types import Floats
from covdesc.encoding.descriptors import Descriptors, Weighting
from covdesc.heads import novelty, spaces
from covdesc.heads.scaling import Scaler, Scaling, scalers_for
from covdesc.spd.packed import METRICS, Metric

_RELATIVE_GAMMAS = 3.0 ** np.arange(-2, 2)
"""In units of 1 / (the mean squared distance or norm)."""


class Kernel(ABC):
    novelty_measure: ClassVar[type[novelty.Measure]] = novelty.ByScore
    dtype: ClassVar[type] = np.float32
    """Of its points."""

    def vectors(self, descriptors: Descriptors) -> Descriptors:
        """What is scaled to give points."""
        return descriptors

    def scalers(
        self, vectors: Descriptors, scaling: Scaling, weightings: Sequence[Weighting]
    ) -> list[Scaler]:
        return scalers_for(vectors, scaling, weightings)

    def points(self, vectors: Descriptors, scaler: Scaler, batch_invariant: bool = True) -> Floats:
        return scaler(vectors.values, batch_invariant)

    def space(self, points: Floats, parts: Sequence[int]) -> spaces.Space:
        """What compares points, whose parts have these lengths."""
        return spaces.Products(points)

    @abstractmethod
    def values(self, compared: Floats, gamma: float) -> Floats:
        """Kernel values from what the space gave."""

    @abstractmethod
    def gammas(self, compared: Floats, given: float | None, length: int) -> list[float]:
        """The values of gamma to try, for parts of this length."""

    def flat(self) -> Kernel:
        """The nearest kernel whose points have meaningful Euclidean distances."""
        return self


class Linear(Kernel):
    def values(self, compared: Floats, gamma: float) -> Floats:
        return compared

    def gammas(self, compared: Floats, given: float | None, length: int) -> list[float]:
        return [1.0]


def _gammas(given: float | None, typical: float) -> list[float]:
    return [given] if given else (_RELATIVE_GAMMAS / (typical or 1)).tolist()


@dataclass(frozen=True)
class Polynomial(Kernel):
    degree: int

    def values(self, compared: Floats, gamma: float) -> Floats:
        return np.asarray(math.prod([compared * np.float32(gamma) + 1] * self.degree))

    def gammas(self, compared: Floats, given: float | None, length: int) -> list[float]:
        return _gammas(given, float(compared.diagonal().mean()))


class Gaussian(Kernel):
    novelty_measure = novelty.ByDistance

    def space(self, points: Floats, parts: Sequence[int]) -> spaces.Space:
        return spaces.SquaredDistances(points)

    def values(self, compared: Floats, gamma: float) -> Floats:
        exponents = compared * np.float32(-gamma)
        return np.asarray(np.exp(np.maximum(exponents, -80, out=exponents), out=exponents))

    def gammas(self, compared: Floats, given: float | None, length: int) -> list[float]:
        return _gammas(given, float(compared.mean()))


@dataclass(frozen=True)
class MatrixGaussian(Gaussian):
    """Gaussian in a flat SPD metric, for descriptors whose parts are matrices."""

    name: str

    @property
    def metric(self) -> Metric[Any]:
        return METRICS[self.name]

    def vectors(self, descriptors: Descriptors) -> Descriptors:
        return spaces.flattened(descriptors, self.metric)

    def gammas(self, compared: Floats, given: float | None, length: int) -> list[float]:
        wanted, dim = super().gammas(compared, given, length), spaces.matrix_size(length)
        valid = sorted({self.metric.kernel_exponent(gamma, dim) or gamma for gamma in wanted})
        if given and valid != [given]:
            raise InputError(
                f"the {self.name} kernel is not positive definite at gamma={given:g}; "
                f"the nearest value where it is, is {valid[0]:g}"
            )
        return valid


class CurvedGaussian(MatrixGaussian):
    """The same in a curved metric. Its points are the matrices, which cannot be scaled."""

    dtype = np.float64

    def vectors(self, descriptors: Descriptors) -> Descriptors:
        return descriptors

    def scalers(
        self, vectors: Descriptors, scaling: Scaling, weightings: Sequence[Weighting]
    ) -> list[Scaler]:
        return [Scaler({})]

    def points(self, vectors: Descriptors, scaler: Scaler, batch_invariant: bool = True) -> Floats:
        return vectors.values

    def space(self, points: Floats, parts: Sequence[int]) -> spaces.Space:
        if len(set(parts)) > 1:
            raise InputError("the descriptors' matrices differ in size")
        return spaces.MatrixDistances(points, self.metric, len(parts))

    def flat(self) -> Kernel:
        return MatrixGaussian("logeuclid")


def kernel_named(name: str, degree: int) -> Kernel:
    kernels: dict[str, Kernel] = {"linear": Linear(), "poly": Polynomial(degree), "rbf": Gaussian()}
    for key, metric in METRICS.items():
        if metric.kernel_exponent(1, 1):
            kernels[key] = (CurvedGaussian if metric.is_curved else MatrixGaussian)(key)
    if name not in kernels:
        raise InputError(f"unknown kernel {name!r}; choose from {', '.join(kernels)}")
    return kernels[name]
