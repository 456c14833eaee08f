"""The hot kernels on one thread, beside a matrix product of as many operations."""

from functools import partial

import numpy as np

from benchmarks.timing import Row, seconds
from covdesc import limit_threads
from covdesc.regions.cells import box_moments
from covdesc.spd._cholesky import midpoint_logdets, quotient_grams
from covdesc.spd._spectral import factors, logarithms
from covdesc.spd._stack import checked_list
from tests.reference import random_spd


def _jobs(dim, count):
    x, rows = checked_list(random_spd(count, dim), "x"), np.arange(count)
    pairs, roots = (rows, x.values, np.zeros_like(rows), dim), factors(x).values
    yield (
        "Cholesky of a sum",
        partial(midpoint_logdets, x.values, *pairs),
        count * dim**3 / 3,
        np.float64,
    )
    yield (
        "Congruence",
        partial(quotient_grams, roots, rows, roots, *pairs[2:]),
        count * dim**3 * 2 / 3,
        np.float64,
    )
    yield "Logarithm", lambda: logarithms(x[:]), count * dim**3 * 10 / 3, np.float64
    values = np.random.default_rng(0).random((64, 64, dim), np.float32)
    yield (
        "Moments",
        partial(box_moments, values, dim, np.array([[0, 0, 64, 64]])),
        4096 * dim * (dim + 1),
        np.float32,
    )


def rows():
    with limit_threads(1):
        squares = {dtype: np.ones((1000, 1000), dtype) for dtype in (np.float32, np.float64)}
        rates = {
            dtype: 2e9 / seconds(partial(np.matmul, a, a), 0.2)[0] for dtype, a in squares.items()
        }
        for dim, count in (20, 1000), (135, 32):
            for name, job, operations, dtype in _jobs(dim, count):
                ours, theirs = seconds(job, 0.2)[0], operations / rates[dtype]
                yield Row(
                    f"{name}, d = {dim}",
                    f"GEMM at {rates[dtype] / 1e9:.0f} GFLOP/s",
                    ours,
                    theirs,
                    note=f"{theirs / ours:.0%}",
                )
