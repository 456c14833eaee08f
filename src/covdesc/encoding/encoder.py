"""The stage that turns all of an item's covariances into one descriptor."""

from collections.abc import Iterable, Sequence
from operator import iadd
from typing import Any, ClassVar, Protocol

import numpy as np

from covdesc._stage import Stage
from covdesc._types import Arrays, Floats
from covdesc.encoding.descriptors import Parts
from covdesc.regions.grids import RegionCovariances
from covdesc.spd.packed import Stack


class Coder(Protocol):
    """An encoder that has learnt what it needs."""

    def accumulate(self, regions: RegionCovariances, /) -> Any:
        """A total over some regions, which `+` joins with the totals over others."""

    def finalise(self, total: Any, /) -> Parts:
        """The descriptor's parts."""


class Sampler(Protocol):
    def __call__(self, count: int, /) -> Stack:
        """At most `count` covariances from the training items, which the caller may overwrite."""


class Encoder(Stage, frozen=True):
    learns: ClassVar[bool] = False
    """If not, an item's descriptor does not depend on the training set."""

    holds_matrices: ClassVar[bool] = False
    """Whether each part of a descriptor is the `vec` of an SPD matrix."""

    takes_mixed_sizes: ClassVar[bool] = False

    def learn(self, sample: Sampler, seed: int) -> Arrays:
        return {}

    def coder(self, learnt: Arrays) -> Coder:
        raise NotImplementedError


def encode(coders: Sequence[Coder], regions: Iterable[RegionCovariances]) -> list[Parts]:
    """The parts of an item's descriptor under each coder, from one pass over its regions."""
    totals: list[Any] = []
    for batch in regions:
        new = [coder.accumulate(batch) for coder in coders]
        totals = list(map(iadd, totals, new, strict=True)) if totals else new
    return [coder.finalise(total) for coder, total in zip(coders, totals, strict=True)]


def unit_length(vector: Floats) -> Floats:
    """L2 normalisation, which leaves a zero vector as it is."""
    vector = vector.astype(np.float32, copy=False)
    return vector / (np.linalg.norm(vector) or np.float32(1))
