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
from covdesc.features.base import Pooling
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
        """Learn `codebook_` from at most `samples` matrices, an equal share from each set."""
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
        """A float32 row of unit length for each set."""
        check_is_fitted(self)
        with limit_threads(self.n_jobs), serial_blas:
            coder = self._encoder.coder({"codebook": self.codebook_})
            stacks_of = partial(_stacks, X, self.codebook_.shape[-1])

            def describe(row: int) -> Floats:
                (parts,) = encode([coder], ((stack, Pooling()) for stack in stacks_of(row)))
                return Descriptors.of_one(parts).values.ravel()

            return np.array(list(imap(describe, range(len(X)))))


class EVLAD(_CodebookEstimator):
    """Faraki's E-VLAD: assignment under `metric` (Stein's by default), residuals of logarithms."""

    _kind = "evlad"


class LogEuclideanVLAD(_CodebookEstimator):
    """VLAD on the matrix logarithms."""

    _kind = "vlad-le"


class IntrinsicVLAD(_CodebookEstimator):
    """VLAD with each residual in the tangent space of its own codeword."""

    _kind = "rvlad"


class BagOfWords(_CodebookEstimator):
    """How often each codeword is the nearest under `metric` (Stein's by default)."""

    _kind = "rbow"
