"""Public distances and means, under a metric chosen by name."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from covdesc._errors import InputError
from covdesc._runtime.pool import for_each, serial_blas, spans
from covdesc._types import Floats
from covdesc.spd._airm import AffineInvariant
from covdesc.spd._euclid import Euclidean, LogEuclidean
from covdesc.spd._metric import Metric
from covdesc.spd._stack import Matrices, batches, broadcast, checked_list, listed, real_array
from covdesc.spd._stein import Stein

METRICS: dict[str, Metric[Any]] = {
    "stein": Stein(),
    "airm": AffineInvariant(),
    "logeuclid": LogEuclidean(),
    "euclid": Euclidean(),
}


def metric_named(name: str) -> Metric[Any]:
    if not isinstance(name, str) or name not in METRICS:
        raise InputError(f"unknown metric {name!r}; choose from {', '.join(METRICS)}")
    return METRICS[name]


def distance(A: ArrayLike, B: ArrayLike, *, metric: str = "stein") -> Floats:
    r"""Compute the distance between SPD matrices.

    - "stein": :math:`\sqrt{\log\det\frac{A + B}{2} - \frac{1}{2}\log\det(AB)}`
    - "airm": :math:`\lVert \log(A^{-1/2} B A^{-1/2}) \rVert_F`
    - "logeuclid": :math:`\lVert \log A - \log B \rVert_F`
    - "euclid": :math:`\lVert A - B \rVert_F`

    Parameters
    ----------
    A, B : array_like of shape (..., d, d)
        SPD matrices. Leading shapes broadcast.
    metric : {"stein", "airm", "logeuclid", "euclid"}, default "stein"
        "airm" is the affine-invariant Riemannian metric.

    Returns
    -------
    ndarray of shape (...)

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
    >>> print(distance(np.eye(2), np.e * np.eye(2), metric="airm").round(6))
    1.414214
    """
    geometry, a, b = metric_named(metric), Matrices(A, "A"), Matrices(B, "B")
    shape, (rows, others) = broadcast(a, b)
    x, y = geometry.prepare(a.checked()), geometry.prepare(b.checked())
    return np.sqrt(geometry.paired(x, rows, y, others)).reshape(shape)[()]


def pairwise_distances(
    X: ArrayLike, Y: ArrayLike | None = None, *, metric: str = "stein"
) -> Floats:
    """Compute the distance between every pair of SPD matrices.

    Parameters
    ----------
    X : array_like of shape (n, d, d)
        SPD matrices.
    Y : array_like of shape (m, d, d), optional
        SPD matrices. By default, `X`.
    metric : str, default "stein"
        As for `distance`.

    Returns
    -------
    ndarray of shape (n, m)

    Raises
    ------
    MatrixError
        If a matrix is not finite, symmetric and positive definite.

    Examples
    --------
    >>> pairwise_distances([[[1.0]], [[4.0]]], metric="euclid")
    array([[0., 3.],
           [3., 0.]])
    """
    geometry = metric_named(metric)
    if Y is None:
        squares = geometry.pairwise(geometry.prepare(checked_list(X, "X")))
        return np.sqrt(squares, out=squares)
    x, y = listed(X, "X"), geometry.prepare(checked_list(Y, "Y"))
    if y.dim != x.dim:
        raise InputError(f"the matrices differ in size: {x.dim}x{x.dim} in X, {y.dim}x{y.dim} in Y")
    out = np.empty((len(x), len(y)))

    def fill(part: slice) -> None:
        """Validate each batch here, while it is in the processor's cache anyway."""
        np.sqrt(geometry.pairwise(geometry.prepare(x.checked_part(part)), y), out=out[part])

    parts = batches(len(x), x.dim, cost=geometry.cost * (2 + len(y)))
    for_each(fill, parts if len(parts) > 3 or len(x) > len(y) else spans(len(x), len(x) or 1))
    return out


def mean(X: ArrayLike, *, metric: str = "stein", weights: ArrayLike | None = None) -> Floats:
    r"""Compute the Fréchet mean, which under "airm" is the Karcher mean.

    .. math:: \operatorname*{argmin}_M \sum_i w_i \, \delta^2(M, X_i)

    Parameters
    ----------
    X : array_like of shape (n, d, d)
        SPD matrices.
    metric : str, default "stein"
        As for `distance`.
    weights : array_like of shape (n,), optional
        Non-negative weights, not all zero. By default they are equal.

    Returns
    -------
    ndarray of shape (d, d)

    Raises
    ------
    MatrixError
        If a matrix is not finite, symmetric and positive definite.

    Warns
    -----
    ConvergenceWarning
        If an iterative mean may have a relative error above 1e-8. Rounding alone limits a Stein
        mean to about 1e-7 where the matrices differ by a condition number of 1e12.

    Examples
    --------
    >>> mean([np.eye(2), 4 * np.eye(2)], metric="airm").round(9) + 0
    array([[2., 0.],
           [0., 2.]])
    """
    geometry, x = metric_named(metric), checked_list(X, "X")
    if not len(x):
        raise InputError("X holds no matrices")
    w = np.ones(len(x)) if weights is None else real_array(weights, "weights").astype(float)
    if w.shape != (len(x),):
        raise InputError(f"weights must have the shape {(len(x),)}, not {w.shape}")
    if not (np.isfinite(w).all() and w.min() >= 0 and w.max() > 0):
        raise InputError("weights must be finite, not negative and not all zero")
    rows = np.flatnonzero(w)
    if len(rows) == 1:
        return np.asarray(x[rows].matrices()[0])
    w = w[rows] / w.max()
    with serial_blas:
        return geometry.mean(geometry.prepare(x), rows, w / w.sum())
