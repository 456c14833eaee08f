"""No pooling: the covariances themselves, for regions that mean the same in every item."""

from typing import ClassVar

import numpy as np

from covdesc._types import Arrays, Floats
from covdesc.encoding.descriptors import Part, Parts
from covdesc.encoding.encoder import Coder, Encoder
from covdesc.regions.grids import RegionCovariances
from covdesc.spd.packed import vectorised


class Matrices(Encoder, frozen=True):
    """The `vec` of each region's covariance, in order."""

    holds_matrices: ClassVar[bool] = True

    def coder(self, learnt: Arrays) -> Coder:
        return self

    def accumulate(self, regions: RegionCovariances) -> list[Floats]:
        return [vectorised(regions.stack.values, regions.stack.dim)]

    def finalise(self, total: list[Floats]) -> Parts:
        return {
            Part("covariance", region=i): vector for i, vector in enumerate(np.concatenate(total))
        }
