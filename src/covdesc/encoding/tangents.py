"""Dense log-Euclidean vectors: one for each window, where other encoders give one for an item."""

from typing import ClassVar

import numpy as np

from covdesc._runtime.pool import spans
from covdesc._simd.compiler import kernel
from covdesc._simd.memory import aligned
from covdesc._simd.pointers import pointer
from covdesc._types import Floats, Ints
from covdesc.encoding.encoder import Encoder
from covdesc.features.base import LazyRows
from covdesc.regions.moments import covariances
from covdesc.spd.packed import overwrite_with_logarithms, vec_order

_DIGITS = 4.0
"""A window's sampling error is far larger."""
_BATCH = 768
"""Matrices that stay in the second-level cache from their moments to their vectors."""


class Tangents(Encoder, frozen=True):
    """The `vec` of each window's log-covariance, and its mean."""

    dense: ClassVar[bool] = True
    takes_mixed_sizes: ClassVar[bool] = True


def vector_length(dim: int) -> int:
    return dim * (dim + 1) // 2


@kernel
def _write_vectors(
    logs: Floats, order: Ints, scales: Floats, moments: Floats, dim: int, out: Floats
) -> None:
    size = len(order)
    for n in range(len(out)):
        row, sums, to = pointer(logs[n], 1), pointer(moments[n], 1) + size, pointer(out[n], 1)
        for k in range(size):
            to[k] = row[order[k]] * scales[k]
        for k in range(out.shape[1] - size):
            to[size + k] = sums[k] / sums[dim]


def tangent_vectors(
    moments: LazyRows, dim: int, means: int, ridge: float, floor: float
) -> LazyRows:
    """For each node its `vec`, and then the first entries of its mean."""
    height, width, length = moments.shape

    def write(rows: slice, out: Floats) -> None:
        for part in spans(len(out), max(1, _BATCH // width)):
            sums = aligned((len(out[part]), width, length), np.float32)
            moments.write(slice(rows.start + part.start, rows.start + part.stop), sums)
            sums = sums.reshape(-1, length)
            logs = covariances(sums, dim, ridge, floor)
            overwrite_with_logarithms(logs, dim, digits=_DIGITS)
            _write_vectors(logs, *vec_order(dim), sums, dim, out[part].reshape(len(sums), -1))

    return LazyRows(write, (height, width, vector_length(dim) + means))
