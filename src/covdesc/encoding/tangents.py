"""Dense log-Euclidean vectors: one for each window, where other encoders give one for an item."""

from typing import ClassVar

import numpy as np

from covdesc._runtime.pool import spans
from covdesc._types import Floats
from covdesc.encoding.encoder import Encoder
from covdesc.regions.moments import covariances
from covdesc.spd.packed import Stack, logarithms, vectorised

_BATCH = 512
"""Matrices that stay in the second-level cache from their moments to their vectors."""


class Tangents(Encoder, frozen=True):
    """The `vec` of each window's log-covariance, and its mean."""

    dense: ClassVar[bool] = True
    takes_mixed_sizes: ClassVar[bool] = True


def vector_length(dim: int) -> int:
    return dim * (dim + 1) // 2


def write_tangents(moments: Floats, dim: int, ridge: float, floor: float, out: Floats) -> None:
    """Fill each node of `out` with its `vec`, and then with as much of its mean as fits."""
    (height, width, length), size = moments.shape, vector_length(dim)
    for rows in spans(height, max(1, _BATCH // width)):
        sums = moments[rows].astype(np.float64).reshape(-1, length)
        packed = covariances(sums, dim, ridge, floor)
        logs = logarithms(Stack(packed, np.zeros(len(packed)), dim))
        out[rows, :, :size] = vectorised(logs.values, dim).reshape(-1, width, size)
        means = moments[rows, :, size : out.shape[2]]
        np.divide(means, moments[rows, :, size + dim, None], out=out[rows, :, size:])
