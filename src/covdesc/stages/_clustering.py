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
    """k-means on matrices of shape (n, d, d), under any metric of `covdesc.spd`.

    Under "stein" with `init="random"` this is Faraki's Algorithm 1. No cluster is left empty, and
    a seed gives one result on any number of threads. `fit` sets `cluster_centers_`, `labels_`,
    `inertia_` (the sum of squared distances) and `n_iter_`.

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
        """The distance from each matrix to each centre."""
        check_is_fitted(self)
        with limit_threads(self.n_jobs):
            return pairwise_distances(X, self.cluster_centers_, metric=self.metric)

    def predict(self, X: ArrayLike) -> Ints:
        """The nearest centre of each matrix."""
        return np.asarray(np.argmin(self.transform(X), axis=1))

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Minus the sum of squared distances to the nearest centres."""
        return -float(np.sum(np.min(self.transform(X), axis=1) ** 2))
