"""The codebook encoders as estimators."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from covdesc._errors import InputError
from covdesc._runtime.pool import imap, limit_threads, serial_blas
from covdesc._seeds import seed_of
from covdesc._stage import make_stage
from covdesc._types import Floats
from covdesc.encoding.descriptors import Descriptors
from covdesc.encoding.encoder import Encoder, encode
from covdesc.encoding.kmeans import Start
from covdesc.encoding.sampling import sample_covariances
from covdesc.extraction.recipe import stage_class
from covdesc.regions.grids import RegionCovariances
from covdesc.spd.packed import Stack, checked_list
from covdesc.stages._base import NonTabularEstimator


def _stacks(sets: Sequence[ArrayLike], dim: int, row: int) -> Iterator[Stack]:
    stack = checked_list(sets[row], f"X[{row}]")
    if not len(stack) or stack.dim != dim:
        raise InputError(f"X[{row}] must hold at least one matrix of size {dim}x{dim}")
    yield stack


class _CodebookEstimator(TransformerMixin, NonTabularEstimator):  # type: ignore[misc]
    _kind: ClassVar[str]

    def __init__(
        self,
        codewords: int = 16,
        *,
        metric: str | None = None,
        samples: int = 20_000,
        rounds: int = 10,
        start: Start = "random",
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.codewords = codewords
        self.metric = metric
        self.samples = samples
        self.rounds = rounds
        self.start = start
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Sequence[ArrayLike], y: object = None) -> Self:
        """Learn the codebook from an equal number of matrices sampled from each set.

        Parameters
        ----------
        X : sequence of array_like of shape (n_i, d, d)
            A set of SPD matrices for each item.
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
        given = {name: value for name, value in self.get_params().items() if value is not None}
        encoder: Encoder = make_stage(stage_class("encoder", self._kind), given)
        if not len(X):
            raise InputError("X holds no sets of matrices")
        seed = seed_of(self.random_state)
        stacks_of = partial(_stacks, X, checked_list(X[0], "X[0]").dim)
        with limit_threads(self.n_jobs):
            sample = partial(sample_covariances, stacks_of, range(len(X)), range(len(X)), seed=seed)
            self.codebook_, self._encoder = encoder.learn(sample, seed)["codebook"], encoder
        return self

    def transform(self, X: Sequence[ArrayLike]) -> Floats:
        """Encode each set as one vector.

        Parameters
        ----------
        X : sequence of array_like of shape (n_i, d, d)
            A set of SPD matrices for each item.

        Returns
        -------
        ndarray of shape (n, n_features)
            Rows of unit length, in float32.

        Raises
        ------
        InputError
            If a set is empty, or its matrices are not SPD or differ in size from the codewords.
        """
        check_is_fitted(self)
        with limit_threads(self.n_jobs), serial_blas:
            coder = self._encoder.coder({"codebook": self.codebook_})
            stacks_of = partial(_stacks, X, self.codebook_.shape[-1])

            def describe(row: int) -> Floats:
                (parts,) = encode([coder], map(RegionCovariances, stacks_of(row)))
                return Descriptors.of_one(parts).values.ravel()

            return np.array(list(imap(describe, range(len(X)))))


class EVLAD(_CodebookEstimator):
    r"""Encode sets of SPD matrices by extrinsic VLAD.

    Matrices are assigned under Stein's metric by default. Each codeword C sums
    :math:`\log X - \log C` over its matrices X. Power and L2 normalisation follow.

    Parameters
    ----------
    codewords : int, default 16
        The size of the codebook.
    metric : str, optional
        The metric of k-means and of the assignment to codewords.
    samples : int, default 20000
        The maximum number of matrices that the codebook learns from.
    rounds : int, default 10
        Iterations of k-means.
    start : {"random", "k-means++"}, default "random"
        The initialisation of k-means.
    n_jobs : int, optional
        The maximum number of threads.
    random_state : int or None, default 0
        The seed of all sampling.

    Attributes
    ----------
    codebook_ : ndarray of shape (codewords, d, d)
        The codewords.

    References
    ----------
    Faraki, Harandi and Porikli (2015), Material Classification on Symmetric Positive Definite
    Manifolds.

    Examples
    --------
    >>> signals = np.random.default_rng(0).standard_normal((4, 30, 3, 50))
    >>> sets = list(signals @ signals.mT / 50)
    >>> EVLAD(2).fit_transform(sets).shape
    (4, 12)
    """

    _kind = "evlad"


class LogEuclideanVLAD(_CodebookEstimator):
    """Encode sets of SPD matrices by ordinary VLAD on their logarithms.

    This is `EVLAD` with "logeuclid" as the default metric.

    Parameters
    ----------
    codewords : int, default 16
        The size of the codebook.
    metric : str, optional
        The metric of k-means and of the assignment to codewords.
    samples : int, default 20000
        The maximum number of matrices that the codebook learns from.
    rounds : int, default 10
        Iterations of k-means.
    start : {"random", "k-means++"}, default "random"
        The initialisation of k-means.
    n_jobs : int, optional
        The maximum number of threads.
    random_state : int or None, default 0
        The seed of all sampling.

    Attributes
    ----------
    codebook_ : ndarray of shape (codewords, d, d)
        The codewords.

    References
    ----------
    Faraki, Harandi and Porikli (2015), Material Classification on Symmetric Positive Definite
    Manifolds.

    Examples
    --------
    >>> signals = np.random.default_rng(0).standard_normal((4, 30, 3, 50))
    >>> sets = list(signals @ signals.mT / 50)
    >>> LogEuclideanVLAD(2).fit_transform(sets).shape
    (4, 12)
    """

    _kind = "vlad-le"


class IntrinsicVLAD(_CodebookEstimator):
    r"""Encode sets of SPD matrices by VLAD in each codeword's own tangent space.

    This is `EVLAD` with the residuals :math:`\log(C^{-1/2} X C^{-1/2})`.

    Parameters
    ----------
    codewords : int, default 16
        The size of the codebook.
    metric : str, optional
        The metric of k-means and of the assignment to codewords.
    samples : int, default 20000
        The maximum number of matrices that the codebook learns from.
    rounds : int, default 10
        Iterations of k-means.
    start : {"random", "k-means++"}, default "random"
        The initialisation of k-means.
    n_jobs : int, optional
        The maximum number of threads.
    random_state : int or None, default 0
        The seed of all sampling.

    Attributes
    ----------
    codebook_ : ndarray of shape (codewords, d, d)
        The codewords.

    References
    ----------
    Faraki, Harandi and Porikli (2015), Material Classification on Symmetric Positive Definite
    Manifolds.

    Examples
    --------
    >>> signals = np.random.default_rng(0).standard_normal((4, 30, 3, 50))
    >>> sets = list(signals @ signals.mT / 50)
    >>> IntrinsicVLAD(2).fit_transform(sets).shape
    (4, 12)
    """

    _kind = "rvlad"


class BagOfWords(_CodebookEstimator):
    """Encode sets of SPD matrices by how often each codeword is the nearest.

    The metric is Stein's by default, and the histogram is L2 normalised.

    Parameters
    ----------
    codewords : int, default 16
        The size of the codebook.
    metric : str, optional
        The metric of k-means and of the assignment to codewords.
    samples : int, default 20000
        The maximum number of matrices that the codebook learns from.
    rounds : int, default 10
        Iterations of k-means.
    start : {"random", "k-means++"}, default "random"
        The initialisation of k-means.
    n_jobs : int, optional
        The maximum number of threads.
    random_state : int or None, default 0
        The seed of all sampling.

    Attributes
    ----------
    codebook_ : ndarray of shape (codewords, d, d)
        The codewords.

    References
    ----------
    Faraki, Harandi and Porikli (2015), Material Classification on Symmetric Positive Definite
    Manifolds.

    Examples
    --------
    >>> signals = np.random.default_rng(0).standard_normal((4, 30, 3, 50))
    >>> sets = list(signals @ signals.mT / 50)
    >>> BagOfWords(2).fit_transform(sets).shape
    (4, 2)
    """

    _kind = "rbow"
