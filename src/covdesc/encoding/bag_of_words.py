"""Riemannian bag of words."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from covdesc._stage import setting
from covdesc._types import Arrays, Ints
from covdesc.encoding.codebook import Codebook, CodebookEncoder
from covdesc.encoding.descriptors import Part, Parts
from covdesc.encoding.encoder import Coder, unit_length
from covdesc.regions.grids import RegionCovariances


@dataclass(frozen=True)
class _Counter:
    codebook: Codebook

    def accumulate(self, regions: RegionCovariances) -> Ints:
        nearest = self.codebook.nearest(regions.stack)
        return np.bincount(nearest, minlength=len(self.codebook.words))

    def finalise(self, total: Ints) -> Parts:
        return {Part("counts"): unit_length(total.astype(np.float32))}


class BagOfWords(CodebookEncoder, frozen=True):
    """How often each codeword is the nearest, L2 normalised."""

    codewords: Annotated[int, setting("size of the codebook", 1, 4096)] = 64

    def coder(self, learnt: Arrays) -> Coder:
        return _Counter(Codebook(learnt, self.metric))
