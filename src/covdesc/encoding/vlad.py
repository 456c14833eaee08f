"""E-VLAD (Faraki's Algorithm 2), and log-Euclidean VLAD, which differs only in its metric."""

from typing import Annotated

import numpy as np

from covdesc._simd.compiler import kernel
from covdesc._stage import setting
from covdesc._types import Arrays, Floats, Ints
from covdesc.encoding.codebook import Codebook, CodebookEncoder
from covdesc.encoding.encoder import unit_length
from covdesc.features.maps import Pooling
from covdesc.spd._layout import vectorised
from covdesc.spd._spectral import logarithms
from covdesc.spd._stack import Stack

_ROUNDING = 1e-9


@kernel
def _add_residuals(values: Floats, labels: Ints, origins: Floats, out: Floats) -> None:
    for row, label in enumerate(labels):
        for at in range(values.shape[1]):
            out[label, at] += values[row, at] - origins[label, at]


def sums_by_label(values: Floats, labels: Ints, origins: Floats) -> Floats:
    """For each origin, the sum of the differences from it of the rows that have its label."""
    out = np.zeros_like(origins)
    _add_residuals(values, labels, origins, out)
    return out


class VladCoder:
    """Sums, for each codeword, the residuals of the covariances that are nearest to it."""

    def __init__(self, codebook: Codebook) -> None:
        self.codebook = codebook
        self._word_logs = logarithms(codebook.words).values

    def residual_sums(self, stack: Stack, nearest: Ints) -> Floats:
        return sums_by_label(logarithms(stack).values, nearest, self._word_logs)

    def accumulate(self, stack: Stack, pooling: Pooling) -> Floats:
        return self.residual_sums(stack, self.codebook.nearest(stack))

    def finalise(self, total: Floats) -> Arrays:
        sums = vectorised(total, self.codebook.words.dim).astype(np.float32)
        roots = np.sqrt(abs(sums))
        roots[roots < _ROUNDING**0.5] = 0  # Or normalising would make a descriptor of noise.
        return {"residuals": unit_length(np.copysign(roots, sums))}


class ExtrinsicVlad(CodebookEncoder, frozen=True):
    """Differences of logarithms from the nearest codeword, with power and L2 normalisation."""

    def coder(self, learnt: Arrays) -> VladCoder:
        return VladCoder(Codebook(learnt, self.metric))


class LogEuclideanVlad(ExtrinsicVlad, frozen=True):
    """Ordinary VLAD on the logarithms."""

    metric: Annotated[str, setting("for the codebook")] = "logeuclid"
