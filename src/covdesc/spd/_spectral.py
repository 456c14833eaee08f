"""Cholesky factors, logarithms and exponentials of validated matrices.

The SIMD kernel computes most logarithms. A matrix too ill-conditioned for it falls back on LAPACK's
SVD of a Cholesky factor, whose condition number is only the square root of the matrix's.
"""

import numpy as np

from covdesc._runtime.pool import for_each, serial_blas
from covdesc._simd.memory import aligned
from covdesc._types import Floats, Ints
from covdesc.spd._cholesky import midpoint_logdets, quotient_grams
from covdesc.spd._exponential import overwrite_with_exponentials
from covdesc.spd._layout import pack, unpack
from covdesc.spd._logarithm import overwrite_with_logarithms
from covdesc.spd._stack import Factors, Logarithms, PackedRows, Stack, batches

LOGARITHM_COST = 10

_QUOTIENT_CONDITION = 1e8
"""Up to this condition number, forming W' W adds an error below 1e-8 to a distance."""


def symmetrised(matrices: Floats) -> Floats:
    return 0.5 * matrices + 0.5 * matrices.mT


def factors(stack: Stack) -> Factors:
    """The packed Cholesky factors."""
    out, rows = aligned(stack.values.shape), np.arange(len(stack))

    def fill(part: slice) -> None:
        midpoint_logdets(stack.values, rows[part], stack.values, rows[part], stack.dim, out)

    for_each(fill, batches(len(stack), stack.dim))
    return Factors(out, stack.logdets, stack.dim)


def _log_of_gram(roots: Floats, rotate: bool) -> Floats:
    """Packed log(W' W), or without `rotate` a matrix of the same spectrum."""
    with serial_blas:  # Otherwise rounding would depend on the thread count.
        if rotate:
            _, values, vectors = np.linalg.svd(roots)
        else:
            values, vectors = np.linalg.svdvals(roots), np.eye(roots.shape[-1])[None]
        logs = 2 * np.log(np.maximum(values, np.finfo(np.float64).tiny))
        return pack((vectors.mT * logs[:, None]) @ vectors)[0]


def logarithms(stack: Stack) -> Logarithms:
    """The packed logarithms."""
    if Logarithms in stack.memo:
        return stack.memo[Logarithms]
    out = aligned(stack.values.shape)

    def fill(part: slice) -> None:
        out[part] = stack.values[part]
        conditions = overwrite_with_logarithms(out[part], stack.dim)
        if len(fallback := (conditions == np.inf).nonzero()[0]):
            roots = factors(stack[part][fallback]).triangles().mT
            out[part][fallback] = _log_of_gram(roots, rotate=True)

    for_each(fill, batches(len(stack), stack.dim, LOGARITHM_COST))
    return stack.memo.setdefault(Logarithms, Logarithms(out, stack.logdets, stack.dim))


def log_quotients(x: Factors, rows: Ints, y: Factors, others: Ints, rotate: bool = True) -> Floats:
    """Packed log(B' inv(A A') B) for the factors A in `x[rows]` and B in `y[others]`."""
    out = quotient_grams(x.values, rows, y.values, others, x.dim)
    fallback = np.flatnonzero(overwrite_with_logarithms(out, x.dim, rotate) > _QUOTIENT_CONDITION)
    if len(fallback):
        with serial_blas:
            roots = np.linalg.solve(x[rows[fallback]].triangles(), y[others[fallback]].triangles())
        out[fallback] = _log_of_gram(roots, rotate)
    if len(same_logdet := (x.logdets[rows] == y.logdets[others]).nonzero()[0]):
        out[
            same_logdet[(x.values[rows[same_logdet]] == y.values[others[same_logdet]]).all(axis=1)]
        ] = 0
    return out


def half_exponentials(symmetric: Floats) -> Floats:
    """exp(S / 2), whose square is exp S. It is not finite where it overflows."""
    values, vectors = np.linalg.eigh(symmetric)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray((vectors * np.exp(values / 2)[..., None, :]) @ vectors.mT)


def gram(roots: Floats) -> Floats:
    """F F', exactly symmetric."""
    with np.errstate(over="ignore", invalid="ignore"):
        return symmetrised(roots @ roots.mT)


def exponentials(packed: Floats, dim: int) -> Floats:
    """exp S in full, exactly symmetric. It is not finite where it overflows."""
    powers = packed.copy()
    fallback = overwrite_with_exponentials(powers, dim)
    out = unpack(powers, dim)
    if fallback.any():
        with serial_blas:
            out[fallback] = gram(half_exponentials(unpack(packed[fallback], dim)))
    return out


def weighted_sum(stack: PackedRows, rows: Ints, weights: Floats) -> Floats:
    """The weighted sum of `stack[rows]`, as a full matrix."""
    total = np.zeros(stack.values.shape[1])
    for part in batches(len(rows), stack.dim, cost=4):
        total += np.einsum("i,ij->j", weights[part], stack.values[rows[part]])
    return np.asarray(unpack(total[None], stack.dim)[0])
