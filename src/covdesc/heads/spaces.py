"""Where a kernel lives: how descriptors become points, and how points are compared.

Descriptors have the shape (items, parts, length).
"""

import math
from typing import Literal, Protocol, TypeAlias

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.pool import for_each, spans
from covdesc._stage import stored
from covdesc._types import Arrays, Floats
from covdesc.heads.products import dots, gram_matrix
from covdesc.spd._geometry import METRICS
from covdesc.spd._layout import unvectorised, vectorised
from covdesc.spd._metric import Metric
from covdesc.spd._stack import Stack

Scaling: TypeAlias = Literal["none", "minmax", "standard", "soft"]

_BATCH_VALUES = 1 << 19
_SHRINKAGE = 0.2
_ROUNDING = 1e-6
"""What varies by no more than this must not be stretched to look like a difference."""


def stack_of_parts(descriptors: Floats) -> Stack:
    dim = math.isqrt(2 * descriptors.shape[-1])
    if dim * (dim + 1) // 2 != descriptors.shape[-1]:
        raise InputError("the descriptors are not matrices")
    stack = Stack.of_packed(unvectorised(descriptors.reshape(-1, descriptors.shape[-1]), dim), dim)
    if np.isnan(stack.logdets).any():
        raise InputError("the descriptors are not positive definite")
    return stack


def flattened(descriptors: Floats, kernel: str) -> Floats | None:
    """Vectors that the kernel compares in the Euclidean way, unless its metric is curved."""
    if (metric := METRICS.get(kernel)) is None:
        return descriptors
    if metric.is_curved:
        return None
    out = np.empty(descriptors.shape, np.float32)

    def fill(part: slice) -> None:
        stack = metric.prepare(stack_of_parts(descriptors[part]))
        out[part] = vectorised(stack.values, stack.dim).reshape(out[part].shape)

    for_each(fill, spans(len(out), max(1, _BATCH_VALUES // math.prod(out.shape[1:]))))
    return out


def _spreads(vectors: Floats, mean: Floats, power: float) -> Floats:
    """Divisors that temper each entry's deviation, and then give every part the same variance."""
    squares = (((vectors[rows] - mean) ** 2).sum(axis=0) for rows in spans(len(vectors), 64))
    deviations = np.sqrt(sum(squares) / len(vectors))
    deviations[deviations <= _ROUNDING * abs(mean).max()] = 0
    tempered = (deviations + _SHRINKAGE * deviations.mean(axis=1, keepdims=True)) ** power
    shares = np.divide(deviations, tempered, out=np.zeros_like(mean), where=tempered > 0)
    return np.asarray(tempered * np.linalg.norm(shares, axis=1, keepdims=True))


def fit_scaling(vectors: Floats, scaling: Scaling) -> Arrays:
    """A shift and gain for each entry.

    "minmax" maps it to [-1, 1]. "standard" divides by its deviation and "soft" by the root of that.
    """
    if scaling == "none":
        return {}
    if scaling == "minmax":
        low, high = vectors.min(axis=0), vectors.max(axis=0)
        shift, spread = (high + low) / 2, (high - low) / 2
        spread[spread <= _ROUNDING * abs(shift)] = 0
    else:
        shift = vectors.mean(axis=0, dtype=np.float64)
        spread = _spreads(vectors, shift, 1.0 if scaling == "standard" else 0.5)
    gain = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-30)
    return {"shift": shift.astype(np.float32), "gain": gain.astype(np.float32)}


def scaled(vectors: Floats, scaling: Arrays) -> Floats:
    """Rows of float32."""
    if scaling:
        vectors = np.subtract(vectors, scaling["shift"], dtype=np.float32)
        vectors *= scaling["gain"]
    return np.ascontiguousarray(vectors, np.float32).reshape(len(vectors), -1)


def stored_scaling(arrays: Arrays, scaling: Scaling, shape: tuple[int, ...]) -> Arrays:
    names = () if scaling == "none" else ("shift", "gain")
    return {name: stored(arrays, name, np.float32, *shape) for name in names}


class Space(Protocol):
    """Some points, to be compared with each other or with newcomers."""

    def among(self) -> Floats: ...

    def against(self, points: Floats, /) -> Floats: ...


class Products:
    def __init__(self, points: Floats) -> None:
        self._points = points

    def among(self) -> Floats:
        return gram_matrix(self._points)

    def against(self, points: Floats) -> Floats:
        return dots(points, self._points)


class SquaredDistances(Products):
    def __init__(self, points: Floats) -> None:
        super().__init__(points)
        self._norms = np.einsum("ij,ij->i", points, points)

    def _from_products(self, products: Floats, norms: Floats) -> Floats:
        products *= -2
        products += self._norms
        products += norms[:, None]
        return np.maximum(products, 0, out=products)

    def among(self) -> Floats:
        squares = self._from_products(super().among(), self._norms)
        np.fill_diagonal(squares, 0)
        return squares

    def against(self, points: Floats) -> Floats:
        return self._from_products(super().against(points), np.einsum("ij,ij->i", points, points))


class MatrixDistances:
    """Squared distances under an SPD metric, summed over the parts."""

    def __init__(self, descriptors: Floats, metric: Metric) -> None:
        self._metric = metric
        self._parts = self._prepared(descriptors)

    def _prepared(self, descriptors: Floats) -> list[Stack]:
        return [self._metric.prepare(stack_of_parts(part)) for part in descriptors.swapaxes(0, 1)]

    def among(self) -> Floats:
        return np.asarray(sum(self._metric.pairwise(part) for part in self._parts), np.float32)

    def against(self, points: Floats) -> Floats:
        pairs = zip(self._prepared(points), self._parts, strict=True)
        return np.asarray(sum(self._metric.pairwise(*pair) for pair in pairs), np.float32)
