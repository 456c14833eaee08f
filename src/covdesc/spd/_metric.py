"""The base class of metrics, which derives paired and pairwise distances from a few methods."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from itertools import product

import numpy as np

from covdesc._runtime.pool import for_each, spans
from covdesc._types import Floats, Ints
from covdesc.spd._layout import group_for, packed_length
from covdesc.spd._stack import PackedRows, Stack, batches

type Estimator[Form: PackedRows] = Callable[[Form, Ints, Ints], tuple[Floats, Floats]]

_CACHED_VALUES = 1 << 17


@lru_cache(maxsize=8)
def _all_pairs(rows: int, columns: int) -> tuple[Ints, Ints]:
    return np.divmod(np.arange(rows * columns), columns)


class Metric[Form: PackedRows](ABC):
    """A distance between SPD matrices, with its mean. It works on one form of the matrices."""

    cost = 1
    """The cost of one distance, in Cholesky factorisations."""

    is_curved = True
    """False if distances are Frobenius distances between the rows that `prepare` returns."""

    @abstractmethod
    def prepare(self, stack: Stack) -> Form:
        """Convert matrices to the form that this metric works on, such as factors or logarithms."""

    @abstractmethod
    def restore(self, x: Form) -> Floats:
        """The inverse of `prepare`, as full matrices."""

    @abstractmethod
    def squares(self, x: Form, rows: Ints, y: Form, others: Ints) -> Floats:
        """The squared distance of each pair `x[rows]`, `y[others]`, on this thread."""

    @abstractmethod
    def mean(self, x: Form, rows: Ints, weights: Floats) -> Floats:
        """The weighted Fréchet mean of `x[rows]`. The weights sum to 1."""

    def recentre(self, x: Form, rows: Ints, centre: Form) -> Floats:
        """The k-means update: a centre whose inertia over `x[rows]` is at most that of `centre`."""
        return self.mean(x, rows, np.full(len(rows), 1 / len(rows)))

    def kernel_exponent(self, wanted: float, dim: int) -> float | None:
        """The b nearest to `wanted` for which exp(-b distance^2) is positive definite, if any."""
        return None

    def estimator(self, y: Form) -> Estimator[Form]:
        """A function that approximates `squares` to members of `y`, and bounds each error.

        This default is exact. A metric may override it with something faster.
        """
        return lambda x, rows, others: (self.paired(x, rows, y, others), np.zeros(len(rows)))

    def paired(self, x: Form, rows: Ints, y: Form, others: Ints) -> Floats:
        """`squares` on all threads."""
        out = np.empty(len(rows))

        def fill(part: slice) -> None:
            out[part] = self.squares(x, rows[part], y, others[part])

        for_each(fill, batches(len(rows), x.dim, self.cost))
        return out

    def pairwise(self, x: Form, y: Form | None = None) -> Floats:
        """All squared distances from `x` to `y`, or among `x`."""
        columns = x if y is None else y
        out = np.zeros((len(x), len(columns)))
        if not out.size:
            return out
        pairs = 2 * batches(out.size, x.dim, self.cost)[0].stop
        group = len(group_for(x.dim))
        widest = min(_CACHED_VALUES // packed_length(x.dim), int(pairs**0.5))
        widest = group * max(1, widest // group)
        width = min(len(columns), max(widest, pairs // len(x)))

        def fill(tile: tuple[slice, slice]) -> None:
            down, across = tile
            block = out[tile]
            rows, others = _all_pairs(*block.shape)
            if y is not None or down.stop <= across.start:
                block[:] = self.squares(x[down], rows, columns[across], others).reshape(block.shape)
                if y is None:
                    out[across, down] = block.T
            else:
                rows, others = rows + down.start, others + across.start
                rows, others = rows[rows < others], others[rows < others]
                out[rows, others] = out[others, rows] = self.squares(x, rows, x, others)

        tiles = product(spans(len(x), max(1, pairs // width)), spans(len(columns), width))
        for_each(fill, [t for t in tiles if y is not None or t[0].start + 1 < t[1].stop])
        return out


class MetricOnMatrices(Metric[Stack]):
    """A metric that needs no factors or logarithms."""

    def prepare(self, stack: Stack) -> Stack:
        return stack

    def restore(self, x: Stack) -> Floats:
        return x.matrices()
