"""Intrinsic VLAD: residuals in each codeword's own tangent space."""

import numpy as np

from covdesc._types import Arrays, Floats, Ints
from covdesc.encoding.codebook import Codebook, CodebookEncoder
from covdesc.encoding.descriptors import Parts
from covdesc.encoding.vlad import VladCoder, sums_by_label
from covdesc.spd.packed import Stack, factors, log_quotients, pack, unpack


class _IntrinsicCoder(VladCoder):
    def __init__(self, codebook: Codebook) -> None:
        super().__init__(codebook)
        self._factors = factors(codebook.words)
        # L = C^1/2 R. Turning by R gives coordinates that do not depend on the channels' order.
        left, _, right = np.linalg.svd(self._factors.triangles())
        self._turns = left @ right

    def residual_sums(self, stack: Stack, nearest: Ints) -> Floats:
        logs = log_quotients(factors(stack), np.arange(len(stack)), self._factors, nearest)
        return -sums_by_label(logs, nearest, np.zeros_like(self._factors.values))

    def finalise(self, total: Floats) -> Parts:
        turned = self._turns @ unpack(total, self._factors.dim) @ self._turns.mT
        return super().finalise(pack(turned)[0])


class IntrinsicVlad(CodebookEncoder, frozen=True):
    """Sums log(C^-1/2 X C^-1/2) for each codeword C, with power and L2 normalisation."""

    def coder(self, learnt: Arrays) -> VladCoder:
        return _IntrinsicCoder(Codebook(learnt, self.metric))
