"""Factors, logarithms and exponentials of checked matrices.

Lanes take the usual logarithm. A matrix too ill-conditioned for them goes to LAPACK's singular
values of a factor, which feel only the root of the condition number.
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
"""Up to this condition number of W' W, forming it costs a distance less than 1e-8."""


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
    with serial_blas:  # Or the bits would depend on the thread count.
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
        if len(rough := (conditions == np.inf).nonzero()[0]):
            roots = factors(stack[part][rough]).triangles().mT
            out[part][rough] = _log_of_gram(roots, rotate=True)

    for_each(fill, batches(len(stack), stack.dim, LOGARITHM_COST))
    return stack.memo.setdefault(Logarithms, Logarithms(out, stack.logdets, stack.dim))


def log_quotients(x: Factors, rows: Ints, y: Factors, others: Ints, rotate: bool = True) -> Floats:
    """Packed log(B' inv(A A') B) for the factors A in `x[rows]` and B in `y[others]`."""
    out = quotient_grams(x.values, rows, y.values, others, x.dim)
    rough = np.flatnonzero(overwrite_with_logarithms(out, x.dim, rotate) > _QUOTIENT_CONDITION)
    if len(rough):
        with serial_blas:
            roots = np.linalg.solve(x[rows[rough]].triangles(), y[others[rough]].triangles())
        out[rough] = _log_of_gram(roots, rotate)
    if len(alike := (x.logdets[rows] == y.logdets[others]).nonzero()[0]):
        out[alike[(x.values[rows[alike]] == y.values[others[alike]]).all(axis=1)]] = 0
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
    rough = overwrite_with_exponentials(powers, dim)
    out = unpack(powers, dim)
    if rough.any():
        with serial_blas:
            out[rough] = gram(half_exponentials(unpack(packed[rough], dim)))
    return out


def weighted_sum(stack: PackedRows, rows: Ints, weights: Floats) -> Floats:
    """The weighted sum of `stack[rows]`, as a full matrix."""
    total = np.zeros(stack.values.shape[1])
    for part in batches(len(rows), stack.dim, cost=4):
        total += np.einsum("i,ij->j", weights[part], stack.values[rows[part]])
    return np.asarray(unpack(total[None], stack.dim)[0])
