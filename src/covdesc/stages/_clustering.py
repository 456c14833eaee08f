"""k-means on SPD matrices as an estimator."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from covdesc._errors import InputError
from covdesc._runtime.pool import limit_threads
from covdesc._seeds import seed_of
from covdesc._types import Floats, Ints
from covdesc.encoding.kmeans import Start, kmeans
from covdesc.spd import pairwise_distances
from covdesc.spd.packed import checked_list, metric_named
from covdesc.stages._base import NonTabularEstimator


class SPDKMeans(ClusterMixin, TransformerMixin, NonTabularEstimator):  # type: ignore[misc]
    r"""Cluster SPD matrices by k-means.

    It minimises :math:`\sum_i \min_k \delta^2(X_i, C_k)` over the centres :math:`C_k`. No cluster
    is left empty, and a seed gives the same result on any number of threads. Under "stein" with
    ``init="random"`` this is Algorithm 1 of Faraki et al.

    Parameters
    ----------
    n_clusters : int, default 16
        The number of clusters.
    metric : str, default "stein"
        As for `covdesc.spd.distance`.
    max_iter : int, default 10
        The maximum number of iterations.
    init : {"k-means++", "random"}, default "k-means++"
        How the first centres are chosen.
    n_jobs : int, optional
        The maximum number of threads.
    random_state : int or None, default 0
        The seed of all sampling.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, d, d)
        The centres.
    labels_ : ndarray of shape (n,)
        The cluster of each training matrix.
    inertia_ : float
        The sum of squared distances to the nearest centres.
    n_iter_ : int
        The iterations that were run.

    References
    ----------
    Faraki, Harandi and Porikli (2015), Material Classification on Symmetric Positive Definite
    Manifolds.

    Examples
    --------
    >>> X = np.array([1, 1.1, 50, 55])[:, None, None] * np.eye(3)
    >>> np.bincount(SPDKMeans(2).fit_predict(X))
    array([2, 2])
    """

    def __init__(
        self,
        n_clusters: int = 16,
        *,
        metric: str = "stein",
        max_iter: int = 10,
        init: Start = "k-means++",
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.max_iter = max_iter
        self.init = init
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array_like of shape (n, d, d)
            SPD matrices.
        y : None
            Ignored.

        Returns
        -------
        self

        Raises
        ------
        MatrixError
            If a matrix is not finite, symmetric and positive definite.
        """
        metric, seed = metric_named(self.metric), seed_of(self.random_state)
        if not isinstance(self.init, str) or self.init not in ("k-means++", "random"):
            raise InputError(f"init must be 'k-means++' or 'random', not {self.init!r:.40}")
        if not isinstance(self.max_iter, int | np.integer) or self.max_iter < 0:
            raise InputError(f"max_iter must be a whole number from 0, not {self.max_iter!r}")
        with limit_threads(self.n_jobs):
            points, count = checked_list(X, "X"), self.n_clusters
            if not isinstance(count, int | np.integer) or not 1 <= count <= len(points):
                raise InputError(
                    f"n_clusters must be from 1 to the {len(points)} matrices, not {count!r}"
                )
            points = metric.prepare(points)
            found = kmeans(points, metric, count, self.max_iter, self.init, seed)
        self.cluster_centers_, self.labels_ = found.centres, found.labels
        self.inertia_, self.n_iter_ = found.inertia, found.rounds
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Compute the distance from each matrix to each centre.

        Parameters
        ----------
        X : array_like of shape (n, d, d)
            SPD matrices.

        Returns
        -------
        ndarray of shape (n, n_clusters)

        Raises
        ------
        MatrixError
            If a matrix is not finite, symmetric and positive definite.
        """
        check_is_fitted(self)
        with limit_threads(self.n_jobs):
            return pairwise_distances(X, self.cluster_centers_, metric=self.metric)

    def predict(self, X: ArrayLike) -> Ints:
        """Find the nearest centre of each matrix.

        Parameters
        ----------
        X : array_like of shape (n, d, d)
            SPD matrices.

        Returns
        -------
        ndarray of shape (n,)

        Raises
        ------
        MatrixError
            If a matrix is not finite, symmetric and positive definite.
        """
        return np.asarray(np.argmin(self.transform(X), axis=1))

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Compute minus the inertia: the sum of squared distances to the nearest centres.

        Parameters
        ----------
        X : array_like of shape (n, d, d)
            SPD matrices.
        y : None
            Ignored.

        Returns
        -------
        float
            Higher is better.

        Raises
        ------
        MatrixError
            If a matrix is not finite, symmetric and positive definite.
        """
        return -float(np.sum(np.min(self.transform(X), axis=1) ** 2))
