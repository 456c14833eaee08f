"""What the encoders with a codebook share: learning it, and finding the nearest codeword."""

from typing import Annotated, ClassVar

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.pool import for_each
from covdesc._stage import setting, stored
from covdesc._types import Arrays, Ints
from covdesc.encoding.encoder import Encoder, Sampler
from covdesc.encoding.kmeans import Start, kmeans
from covdesc.spd.packed import Stack, batches, checked_list, metric_named


class Codebook:
    def __init__(self, learnt: Arrays, metric: str) -> None:
        self.metric = metric_named(metric)
        self.words = checked_list(
            stored(learnt, "codebook", np.float64, None, None, None), "codebook"
        )
        if not len(self.words):
            raise InputError("the codebook is empty")
        self._prepared = self.metric.prepare(self.words)
        self._estimate = self.metric.estimator(self._prepared)

    def nearest(self, stack: Stack) -> Ints:
        """Exact: where estimates leave more than one codeword in question, those are measured."""
        if stack.dim != self.words.dim:
            raise InputError(
                f"matrices of size {stack.dim} do not fit a codebook of {self.words.dim}"
            )
        prepared = self.metric.prepare(stack)
        shape = len(prepared), len(self.words)
        rows, words = np.indices(shape).reshape(2, -1)
        squares, errors = (found.reshape(shape) for found in self._estimate(prepared, rows, words))
        possible = squares - errors <= (squares + errors).min(axis=1, keepdims=True)
        doubtful = (possible & (errors > 0) & (possible.sum(axis=1, keepdims=True) > 1)).ravel()
        measured = self.metric.paired(prepared, rows[doubtful], self._prepared, words[doubtful])
        squares[rows[doubtful], words[doubtful]] = measured
        return np.asarray(np.where(possible, squares, np.inf).argmin(axis=1))


class CodebookEncoder(Encoder, frozen=True):
    learns: ClassVar[bool] = True

    metric: Annotated[str, setting("for the codebook: stein, airm, logeuclid or euclid")] = "stein"
    codewords: Annotated[int, setting("size of the codebook", 1, 4096)] = 16
    samples: Annotated[int, setting("covariances that the codebook learns from", 1)] = 20_000
    rounds: Annotated[int, setting("rounds of k-means", 0, 10_000)] = 10
    start: Annotated[Start, setting("how k-means starts")] = "random"

    def __post_init__(self) -> None:
        metric_named(self.metric)

    def learn(self, sample: Sampler, seed: int) -> Arrays:
        metric, points = metric_named(self.metric), sample(self.samples)

        # The prepared form overwrites the sample, which may fill most of the memory.
        prepared = type(metric.prepare(points[:1]))(points.values, points.logdets, points.dim)

        def prepare(part: slice) -> None:
            prepared[part] = metric.prepare(points[part])

        for_each(prepare, batches(len(points), points.dim, cost=4))
        count = min(self.codewords, len(points))
        return {"codebook": kmeans(prepared, metric, count, self.rounds, self.start, seed).centres}
