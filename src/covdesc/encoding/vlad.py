"""E-VLAD (Faraki's Algorithm 2), and log-Euclidean VLAD, which differs only in its metric."""

from collections.abc import Mapping
from typing import Annotated, ClassVar

import numpy as np

from covdesc._simd.compiler import kernel
from covdesc._stage import Migration, adding, setting
from covdesc._types import Arrays, Floats, Ints
from covdesc.encoding.codebook import Codebook, CodebookEncoder
from covdesc.encoding.descriptors import Part, Parts
from covdesc.encoding.encoder import Coder, unit_length
from covdesc.regions.grids import RegionCovariances
from covdesc.spd.packed import Stack, logarithms, vectorised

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

    def accumulate(self, regions: RegionCovariances) -> Floats:
        return self.residual_sums(regions.stack, self.codebook.nearest(regions.stack))

    def finalise(self, total: Floats) -> Parts:
        sums = vectorised(total, self.codebook.words.dim).astype(np.float32)
        roots = np.sqrt(abs(sums))
        roots[roots < _ROUNDING**0.5] = 0  # Or normalising would make a descriptor of noise.
        return {Part("residuals"): unit_length(np.copysign(roots, sums))}


class _WithCounts:
    """VLAD, and then the root of each codeword's frequency.

    A codeword that only one class uses lies at that class's mean, so its residuals cancel over the
    class. The classes that are easiest to tell apart would then all look alike to a linear head.
    """

    def __init__(self, vlad: VladCoder, weight: float) -> None:
        self._vlad, self._weight = vlad, weight

    def accumulate(self, regions: RegionCovariances) -> Floats:
        nearest = self._vlad.codebook.nearest(regions.stack)
        counts = np.bincount(nearest, minlength=len(self._vlad.codebook.words))
        return np.column_stack([self._vlad.residual_sums(regions.stack, nearest), counts])

    def finalise(self, total: Floats) -> Parts:
        residuals = self._vlad.finalise(np.ascontiguousarray(total[:, :-1]))[Part("residuals")]
        return {
            Part("residuals"): residuals * np.float32((1 - self._weight) ** 0.5),
            Part("counts"): unit_length(np.sqrt(total[:, -1])) * np.float32(self._weight**0.5),
        }


class ExtrinsicVlad(CodebookEncoder, frozen=True):
    """Differences of logarithms from the nearest codeword, with power and L2 normalisation."""

    version: ClassVar[int] = 2
    migrations: ClassVar[Mapping[int, Migration]] = {1: adding(count_weight=0.0)}

    count_weight: Annotated[
        float, setting("share of the codewords' counts; the paper has 0", 0, 1)
    ] = 0.0

    def coder(self, learnt: Arrays) -> Coder:
        vlad = VladCoder(Codebook(learnt, self.metric))
        return _WithCounts(vlad, self.count_weight) if self.count_weight else vlad


class LogEuclideanVlad(ExtrinsicVlad, frozen=True):
    """Ordinary VLAD on the logarithms."""

    metric: Annotated[str, setting("for the codebook")] = "logeuclid"
