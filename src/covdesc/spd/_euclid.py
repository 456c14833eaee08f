"""The flat metrics: Euclidean, |X - Y|, and log-Euclidean, |log X - log Y|."""

from functools import lru_cache

import numpy as np

from covdesc._simd.compiler import kernel
from covdesc._simd.lanes import filled, total
from covdesc._simd.pointers import pointer
from covdesc._types import Floats, Ints
from covdesc.spd._layout import TILE, entries, unpack
from covdesc.spd._metric import Metric, MetricOnMatrices
from covdesc.spd._spectral import gram, half_exponentials, logarithms, weighted_sum
from covdesc.spd._stack import Logarithms, PackedRows, Stack


@lru_cache(maxsize=16)
def _multiplicities(dim: int) -> Floats:
    """The number of entries of the full matrix that each packed slot represents."""
    row, column = entries(dim)
    return np.where(row < 0, 0.0, np.where(row // 4 == column // 4, 1.0, 2.0))


@kernel
def _squared_differences(
    x: Floats, rows: Ints, y: Floats, others: Ints, multiplicities: Floats, out: Floats
) -> None:
    tiles, counts = x.shape[1] // TILE, pointer(multiplicities, TILE)
    for pair in range(len(rows)):
        a, b = pointer(x, TILE) + rows[pair] * tiles, pointer(y, TILE) + others[pair] * tiles
        sums = filled(a, 0.0)
        for tile in range(tiles):
            difference = a[tile] - b[tile]
            sums += difference * counts[tile] * difference
        out[pair] = total(sums)


def _squares(x: Floats, rows: Ints, y: Floats, others: Ints, dim: int) -> Floats:
    out = np.empty(len(rows))
    _squared_differences(x, rows, y, others, _multiplicities(dim), out)
    return out


def squared_norms(packed: Floats, dim: int) -> Floats:
    rows = np.arange(len(packed))
    return _squares(packed, rows, np.zeros_like(packed[:1]), np.zeros_like(rows), dim)


class FlatMetric[Form: PackedRows](Metric[Form]):
    """The Frobenius distance between the rows that `prepare` returns."""

    is_curved = False

    def squares(self, x: Form, rows: Ints, y: Form, others: Ints) -> Floats:
        return _squares(x.values, rows, y.values, others, x.dim)

    def kernel_exponent(self, wanted: float, dim: int) -> float:
        return wanted


class Euclidean(FlatMetric[Stack], MetricOnMatrices):
    def mean(self, x: Stack, rows: Ints, weights: Floats) -> Floats:
        return weighted_sum(x, rows, weights)


class LogEuclidean(FlatMetric[Logarithms]):
    def prepare(self, stack: Stack) -> Logarithms:
        return logarithms(stack)

    def restore(self, x: Logarithms) -> Floats:
        return gram(half_exponentials(unpack(x.values, x.dim)))

    def mean(self, x: Logarithms, rows: Ints, weights: Floats) -> Floats:
        return gram(half_exponentials(weighted_sum(x, rows, weights)))
