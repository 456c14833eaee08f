"""Comparing points by dot products, Euclidean distances or distances between SPD matrices."""

import math
from typing import Any, Protocol

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.pool import for_each, spans
from covdesc._types import Floats
from covdesc.encoding.descriptors import Descriptors
from covdesc.heads.products import dots, gram_matrix
from covdesc.spd.packed import Metric, Stack, pack, unvectorised, vectorised

_BATCH_VALUES = 1 << 18


def matrix_size(length: int) -> int:
    dim = math.isqrt(2 * length)
    if dim * (dim + 1) // 2 != length:
        raise InputError("the descriptors are not matrices")
    return dim


def _stack_of(vectors: Floats) -> Stack:
    dim = matrix_size(vectors.shape[1])
    stack = Stack.of_packed(pack(unvectorised(vectors, dim))[0], dim)
    if np.isnan(stack.logdets).any():
        raise InputError("the descriptors are not positive definite")
    return stack


def flattened(descriptors: Descriptors, metric: Metric[Any]) -> Descriptors:
    """Vectors whose Euclidean distances are those of a flat metric."""
    values, length = descriptors.values, max(descriptors.parts.values())
    out = np.empty(values.shape, np.float32)

    def fill(rows: slice) -> None:
        stack = metric.prepare(_stack_of(values[rows].reshape(-1, length)))
        out[rows] = vectorised(stack.values, stack.dim).reshape(out[rows].shape)

    for_each(fill, spans(len(out), max(1, _BATCH_VALUES // values.shape[1])))
    return Descriptors(out, descriptors.parts)


class Space(Protocol):
    """Some points, to be compared with each other or with new ones."""

    def among(self) -> Floats: ...

    def against(self, points: Floats, /, *, batch_invariant: bool = True) -> Floats:
        """If `batch_invariant`, a row's bits do not depend on the rows that come with it."""


class Products:
    def __init__(self, points: Floats) -> None:
        self._points = points

    def among(self) -> Floats:
        return gram_matrix(self._points)

    def against(self, points: Floats, *, batch_invariant: bool = True) -> Floats:
        return dots(points, self._points) if batch_invariant else points @ self._points.T


class SquaredDistances(Products):
    def __init__(self, points: Floats) -> None:
        super().__init__(points)
        self._norms = np.square(points).sum(axis=1)

    def _from_products(self, products: Floats, norms: Floats) -> Floats:
        products *= -2
        products += self._norms
        products += norms[:, None]
        return np.maximum(products, 0, out=products)

    def among(self) -> Floats:
        squares = self._from_products(super().among(), self._norms)
        np.fill_diagonal(squares, 0)
        return squares

    def against(self, points: Floats, *, batch_invariant: bool = True) -> Floats:
        return self._from_products(
            super().against(points, batch_invariant=batch_invariant), np.square(points).sum(axis=1)
        )


class MatrixDistances:
    """Squared distances under an SPD metric, summed over the parts."""

    def __init__(self, points: Floats, metric: Metric[Any], parts: int) -> None:
        self._metric, self._count = metric, parts
        self._parts = self._prepared(points)

    def _prepared(self, points: Floats) -> list[Stack]:
        return [
            self._metric.prepare(_stack_of(part)) for part in np.split(points, self._count, axis=1)
        ]

    def among(self) -> Floats:
        return np.asarray(sum(self._metric.pairwise(part) for part in self._parts), np.float32)

    def against(self, points: Floats, *, batch_invariant: bool = True) -> Floats:
        pairs = zip(self._prepared(points), self._parts, strict=True)
        return np.asarray(sum(self._metric.pairwise(*pair) for pair in pairs), np.float32)
