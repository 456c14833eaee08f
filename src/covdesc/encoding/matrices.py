"""No pooling: the covariances themselves, for regions that mean the same in every item."""

from typing import ClassVar

import numpy as np

from covdesc._types import Arrays, Floats
from covdesc.encoding.encoder import Coder, Encoder
from covdesc.features.base import Pooling
from covdesc.spd.packed import Stack, vectorised


class Matrices(Encoder, frozen=True):
    """The `vec` of each region's covariance, in order."""

    holds_matrices: ClassVar[bool] = True

    def coder(self, learnt: Arrays) -> Coder:
        return self

    def accumulate(self, stack: Stack, pooling: Pooling) -> list[Floats]:
        return [vectorised(stack.values, stack.dim)]

    def finalise(self, total: list[Floats]) -> Arrays:
        return {f"region {i}": vector for i, vector in enumerate(np.concatenate(total))}
