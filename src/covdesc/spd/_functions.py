"""Public matrix functions, and the affine-invariant logarithm map and exponential map."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from covdesc._errors import InputError
from covdesc._runtime.pool import for_each
from covdesc._simd.compiler import kernel
from covdesc._types import Floats, Ints
from covdesc.spd._layout import pack, unpack, unvectorised, vectorised
from covdesc.spd._spectral import (
    LOGARITHM_COST,
    exponentials,
    factors,
    gram,
    log_quotients,
    logarithms,
    symmetrised,
)
from covdesc.spd._stack import Matrices, batches, broadcast, real_array


def _by_batches(function: Callable[[slice], Floats], shape: tuple[int, ...], dim: int) -> Floats:
    out = np.empty((math.prod(shape), dim, dim))

    def fill(part: slice) -> None:
        out[part] = function(part)

    for_each(fill, batches(len(out), dim, LOGARITHM_COST))
    return out.reshape(*shape, dim, dim)


def _times(matrices: Floats, right: Floats) -> Floats:
    """`matrices @ right`. A shared `right` needs one large product, which BLAS does far faster."""
    rows = matrices.reshape(-1, matrices.shape[-1]) if right.ndim == 2 else matrices
    return np.asarray((rows @ right).reshape(matrices.shape))


def _congruent(frames: Floats, symmetric: Floats) -> Floats:
    """The congruence transform F S F'."""
    return np.asarray(frames @ _times(symmetric, frames.mT))


@kernel
def _traces_of_products(a: Floats, b: Floats, out: Floats) -> None:
    for n in range(len(out)):
        trace = 0.0
        for i in range(a.shape[1]):
            row = 0.0
            for j in range(a.shape[1]):
                row += a[n, i, j] * b[n, j, i]
            trace += row
        out[n] = trace


def _refuse_overflow(result: Floats, tangents: Matrices, rows: Ints) -> Floats:
    if not (finite := np.isfinite(result).all(axis=(1, 2))).all():
        tangents.refuse(rows[finite.argmin()], "is too large: its exponential overflows")
    return result


def logm(X: ArrayLike) -> Floats:
    r"""Compute the principal matrix logarithm.

    For :math:`X = U \operatorname{diag}(\lambda) U^T` it is
    :math:`U \operatorname{diag}(\log \lambda) U^T`.

    Parameters
    ----------
    X : array_like of shape (..., d, d)
        SPD matrices.

    Returns
    -------
    ndarray of shape (..., d, d)

    Raises
    ------
    MatrixError
        If a matrix is not finite, symmetric and positive definite.

    Examples
    --------
    >>> logm([[1.0, 0.0], [0.0, np.e]]).round(12) + 0
    array([[0., 0.],
           [0., 1.]])
    """
    x = Matrices(X, "X")
    out = np.empty(x.flat.shape)

    def fill(part: slice) -> None:
        unpack(logarithms(x.checked_part(part)).values, x.dim, out[part])

    for_each(fill, batches(len(x), x.dim, LOGARITHM_COST))
    return out.reshape(*x.shape, x.dim, x.dim)


def expm(S: ArrayLike) -> Floats:
    r"""Compute the matrix exponential, the inverse of `logm`.

    For :math:`S = U \operatorname{diag}(\lambda) U^T` it is
    :math:`U \operatorname{diag}(e^\lambda) U^T`.

    Parameters
    ----------
    S : array_like of shape (..., d, d)
        Symmetric matrices.

    Returns
    -------
    ndarray of shape (..., d, d)

    Raises
    ------
    MatrixError
        If a matrix is not finite and symmetric, or its exponential overflows.

    Examples
    --------
    >>> expm([[1.0]]).round(3)
    array([[2.718]])
    """
    s = Matrices(S, "S")
    rows = np.arange(len(s))

    def powers(part: slice) -> Floats:
        return _refuse_overflow(exponentials(s.symmetric(part), s.dim), s, rows[part])

    return _by_batches(powers, s.shape, s.dim)


def log_map(X: ArrayLike, at: ArrayLike) -> Floats:
    r"""Compute the Riemannian logarithm map under the affine-invariant metric.

    .. math:: \log_P(X) = P^{1/2} \log(P^{-1/2} X P^{-1/2}) P^{1/2}

    Parameters
    ----------
    X : array_like of shape (..., d, d)
        SPD matrices.
    at : array_like of shape (..., d, d)
        The SPD base points P. Leading shapes broadcast.

    Returns
    -------
    ndarray of shape (..., d, d)
        The tangent vectors at P that lead to X.

    Raises
    ------
    MatrixError
        If a matrix is not finite, symmetric and positive definite.

    References
    ----------
    Faraki, Harandi and Porikli (2015), Material Classification on Symmetric Positive Definite
    Manifolds.

    Examples
    --------
    >>> log_map([[2 * np.e]], at=[[2.0]]).round(9)
    array([[2.]])
    """
    x, p = Matrices(X, "X"), Matrices(at, "at")
    shape, (rows, others) = broadcast(x, p)
    targets, bases = factors(x.checked()), factors(p.checked())
    frames = bases.triangles()

    def tangents(part: slice) -> Floats:
        whitened = unpack(log_quotients(targets, rows[part], bases, others[part]), x.dim)
        return symmetrised(_congruent(frames[others[part] if len(p) > 1 else 0], -whitened))

    return _by_batches(tangents, shape, x.dim)


def exp_map(S: ArrayLike, at: ArrayLike) -> Floats:
    r"""Compute the Riemannian exponential map under the affine-invariant metric.

    .. math:: \exp_P(S) = P^{1/2} \exp(P^{-1/2} S P^{-1/2}) P^{1/2}

    Parameters
    ----------
    S : array_like of shape (..., d, d)
        Symmetric tangent vectors.
    at : array_like of shape (..., d, d)
        The SPD base points P. Leading shapes broadcast.

    Returns
    -------
    ndarray of shape (..., d, d)
        The ends of the geodesics from P along S.

    Raises
    ------
    MatrixError
        If S is not symmetric, P is not SPD, or the result overflows.

    References
    ----------
    Faraki, Harandi and Porikli (2015), Material Classification on Symmetric Positive Definite
    Manifolds.

    Examples
    --------
    >>> exp_map([[2.0]], at=[[2.0]]).round(3)
    array([[5.437]])
    """
    s, p = Matrices(S, "S"), Matrices(at, "at")
    shape, (rows, others) = broadcast(s, p)
    frames = factors(p.checked()).triangles()
    inverses = np.linalg.inv(frames)

    def points(part: slice) -> Floats:
        bases = others[part] if len(p) > 1 else 0
        with np.errstate(over="ignore", invalid="ignore"):
            whitened = _congruent(inverses[bases], unpack(s.symmetric(rows[part]), s.dim))
            powers = exponentials(pack(_refuse_overflow(whitened, s, rows[part]))[0], s.dim)
            return _refuse_overflow(symmetrised(_congruent(frames[bases], powers)), s, rows[part])

    return _by_batches(points, shape, s.dim)


def inner_product(S: ArrayLike, T: ArrayLike, at: ArrayLike) -> Floats:
    r"""Compute the affine-invariant inner product of tangent vectors.

    .. math:: \langle S, T \rangle_P = \operatorname{tr}(P^{-1} S P^{-1} T)

    Parameters
    ----------
    S, T : array_like of shape (..., d, d)
        Symmetric tangent vectors.
    at : array_like of shape (..., d, d)
        The SPD base points P. Leading shapes broadcast.

    Returns
    -------
    ndarray of shape (...)

    Raises
    ------
    MatrixError
        If S or T is not symmetric, or P is not SPD.

    References
    ----------
    Faraki, Harandi and Porikli (2015), Material Classification on Symmetric Positive Definite
    Manifolds.

    Examples
    --------
    >>> print(inner_product(np.eye(2), np.eye(2), at=2 * np.eye(2)).round(9))
    0.5
    """
    s, t, p = Matrices(S, "S"), Matrices(T, "T"), Matrices(at, "at")
    shape, (left, right, bases) = broadcast(s, t, p)
    inverses = gram(np.linalg.inv(factors(p.checked()).triangles()).mT)
    out = np.empty(len(bases))

    def whitened(tangents: Matrices, rows: Ints, part: slice) -> Floats:
        own = part if len(tangents) == len(rows) else rows[part]
        tangents.symmetric(own)
        return _times(tangents.flat[own], inverses[bases[part] if len(p) > 1 else 0])

    def fill(part: slice) -> None:
        _traces_of_products(whitened(s, left, part), whitened(t, right, part), out[part])

    for_each(fill, batches(len(out), p.dim, LOGARITHM_COST))
    return out.reshape(shape)[()]


def vec(S: ArrayLike) -> Floats:
    r"""Vectorise symmetric matrices, keeping their Frobenius norms.

    Parameters
    ----------
    S : array_like of shape (..., d, d)
        Symmetric matrices.

    Returns
    -------
    ndarray of shape (..., d (d + 1) / 2)
        The upper triangle by rows, with the entries off the diagonal times :math:`\sqrt 2`.

    Raises
    ------
    MatrixError
        If a matrix is not finite and symmetric.

    Examples
    --------
    >>> vec([[1.0, 2.0], [2.0, 3.0]]).round(3)
    array([1.   , 2.828, 3.   ])
    """
    s = Matrices(S, "S")
    out = np.empty((len(s), s.dim * (s.dim + 1) // 2))

    def fill(part: slice) -> None:
        vectorised(s.symmetric(part), s.dim, out[part])

    for_each(fill, batches(len(s), s.dim, cost=4))
    return out.reshape(*s.shape, out.shape[1])


def unvec(v: ArrayLike) -> Floats:
    """Rebuild symmetric matrices from their `vec`.

    Parameters
    ----------
    v : array_like of shape (..., d (d + 1) / 2)
        Vectors in the layout that `vec` returns.

    Returns
    -------
    ndarray of shape (..., d, d)

    Raises
    ------
    InputError
        If the length is not a triangular number, or a value is not finite.

    Examples
    --------
    >>> unvec([1.0, 0.0, 3.0])
    array([[1., 0.],
           [0., 3.]])
    """
    vectors = real_array(v, "v")
    dim = math.isqrt(2 * vectors.shape[-1]) if vectors.ndim else 0
    if not dim or dim * (dim + 1) // 2 != vectors.shape[-1]:
        raise InputError(f"v must have the shape (..., d (d + 1) / 2), not {vectors.shape}")
    flat = vectors.reshape(-1, vectors.shape[-1])
    out = np.empty((len(flat), dim, dim))

    def fill(part: slice) -> None:
        if not np.isfinite(flat[part]).all():
            raise InputError("v is not finite: it holds NaN or infinity")
        unvectorised(flat[part], dim, out[part])

    for_each(fill, batches(len(flat), dim, cost=4))
    return out.reshape(*vectors.shape[:-1], dim, dim)
