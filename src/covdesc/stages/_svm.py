"""The head as an estimator."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from covdesc._errors import InputError
from covdesc._runtime.pool import limit_threads
from covdesc._seeds import seed_of
from covdesc._stage import make_stage
from covdesc._types import Array, Floats
from covdesc.data.labels import checked_groups, checked_labels
from covdesc.encoding.descriptors import Descriptors, Part
from covdesc.encoding.store import DescriptorStore
from covdesc.heads.base import TrainingSet
from covdesc.heads.kernels import MatrixGaussian
from covdesc.heads.scaling import Scaling
from covdesc.heads.svm import Svm
from covdesc.spd.packed import Matrices, vectorised


class CalibratedSVM(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A support vector machine that tunes itself and gives calibrated probabilities.

    Classes are weighted equally. Past 5,000 items, it fits kernel ridge regression on 2,500
    landmarks instead.

    Parameters
    ----------
    kernel : {"linear", "poly", "rbf", "logeuclid", "stein"}, default "linear"
        The last two take SPD matrices, and are Gaussian in that distance.
    C, gamma : float, optional
        The cost of a margin error, and the kernel's scale. By default, cross-validated.
    degree : int, default 3
        The degree of the kernel "poly".
    scaling : {"none", "minmax", "standard", "soft"}, default "none"
        How each feature is scaled. "soft" divides it by the root of its standard deviation.
    pairwise : bool, optional
        Whether to train one-vs-one instead of one-vs-rest. By default, only for a linear kernel on
        low-dimensional vectors.
    inner_folds : int, default 5
        The number of cross-validation folds that choose `C` and `gamma`, and calibrate.
    n_jobs : int, optional
        The maximum number of threads.
    random_state : int or None, default 0
        The seed of all sampling.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    C_, gamma_ : float
        The values that were used.

    Examples
    --------
    >>> X = np.array([1, 1.2, 1.4, 8, 9, 10])[:, None, None] * np.eye(3)
    >>> CalibratedSVM("stein").fit(X, [0, 0, 0, 1, 1, 1]).predict([7 * np.eye(3)])
    array([1])
    """

    def __init__(
        self,
        kernel: str = "linear",
        *,
        C: float | None = None,
        gamma: float | None = None,
        degree: int = 3,
        scaling: Scaling = "none",
        pairwise: bool | None = None,
        inner_folds: int = 5,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.degree = degree
        self.scaling = scaling
        self.pairwise = pairwise
        self.inner_folds = inner_folds
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _descriptors(self, X: ArrayLike, head: Svm, reset: bool) -> Descriptors:
        if not isinstance(head.function, MatrixGaussian):
            rows = validate_data(self, X, reset=reset, dtype=[np.float32, np.float64])
            return Descriptors(rows, {Part("all"): rows.shape[1]})
        matrices = Matrices(X, "X")
        if len(matrices.shape) not in (1, 2):
            raise InputError("X must have the shape (n, d, d) or (n, regions, d, d)")
        vectors = vectorised(matrices.checked().values, matrices.dim)
        parts = {
            Part("covariance", region=i): vectors.shape[1]
            for i in range(math.prod(matrices.shape[1:]))
        }
        return Descriptors(vectors.reshape(matrices.shape[0], -1), parts)

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Tune, train and calibrate.

        Parameters
        ----------
        X : array_like
            Of shape (n, n_features) or, for the matrix kernels, (n, d, d) or (n, regions, d, d).
        y : array_like of shape (n,)
            A class for each item.
        groups : array_like of shape (n,), optional
            Items of one group stay together in the folds.

        Returns
        -------
        self

        Raises
        ------
        InputError
            If a parameter is invalid, the lengths differ, or there is only one class.
        """
        head = make_stage(Svm, self.get_params())
        labels = validate_data(self, y=y)
        check_classification_targets(labels)
        descriptors = self._descriptors(X, head, reset=True)
        if len(labels) != len(descriptors):
            raise InputError(f"there are {len(descriptors)} items, but {len(labels)} labels")
        checked_labels(labels, len(labels))
        names, classes = np.unique(labels, return_inverse=True)
        if len(names) < 2:
            raise InputError("there is only one class, and two are needed")
        named = checked_groups(groups, len(labels))
        ids = np.arange(len(labels)) if named is None else named
        with limit_threads(self.n_jobs):
            data = TrainingSet(DescriptorStore.of(descriptors), classes, ids)
            fit = head.fit(data, seed_of(self.random_state))
            self._machine = fit.head.restore(fit.arrays, len(names))
        self._head, self.classes_ = head, names
        self.C_, self.gamma_ = fit.head.C, fit.head.gamma
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Estimate class probabilities.

        Parameters
        ----------
        X : array_like
            Of shape (n, n_features) or, for the matrix kernels, (n, d, d) or (n, regions, d, d).

        Returns
        -------
        ndarray of shape (n, n_classes)

        Raises
        ------
        ValueError
            If `X` does not have the shape of the training items.
        """
        check_is_fitted(self)
        with limit_threads(self.n_jobs):
            descriptors = self._descriptors(X, self._head, reset=False)
            return np.asarray(self._machine.answers(descriptors).probabilities)

    def predict(self, X: ArrayLike) -> Array:
        """Predict the most probable labels.

        Parameters
        ----------
        X : array_like
            Of shape (n, n_features) or, for the matrix kernels, (n, d, d) or (n, regions, d, d).

        Returns
        -------
        ndarray of shape (n,)

        Raises
        ------
        ValueError
            If `X` does not have the shape of the training items.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])
