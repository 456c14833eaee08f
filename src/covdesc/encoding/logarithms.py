"""The log-Euclidean mean of an item's covariances, with no codebook."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Annotated, ClassVar

import numpy as np

from covdesc._runtime.pool import imap
from covdesc._simd.compiler import kernel
from covdesc._stage import Migration, adding, setting
from covdesc._types import Arrays, Floats, Ints
from covdesc.encoding.descriptors import Part, Parts, View
from covdesc.encoding.encoder import Coder, Encoder
from covdesc.features.base import Pooling
from covdesc.features.symmetry import Orbits
from covdesc.regions.grids import RegionCovariances
from covdesc.spd.packed import Stack, logarithms, vectorised


@dataclass(frozen=True)
class _Member:
    """Some of the covariances that a part averages."""

    values: Floats | Stack
    """The sum of their logarithms, or the matrices themselves if the mean is arithmetic."""
    count: int
    dim: int
    pooling: Pooling
    region: int


def _mean_logarithm(members: list[_Member]) -> Floats:
    rows = [m.values.values[0] if isinstance(m.values, Stack) else m.values for m in members]
    mean: Floats = reduce(np.add, rows) / sum(member.count for member in members)
    if isinstance(first := members[0].values, Stack):
        # A mean of definite matrices is definite, and the logarithm reads no determinant.
        return np.asarray(logarithms(Stack(mean[None], first.logdets, first.dim)).values[0])
    return mean


@kernel
def _orbit_statistics(packed: Floats, orbits: Ints, scales: Floats, out: Floats) -> None:
    """Each orbit's mean, and the deviations that a half turn keeps and reverses.

    An orbit lists pairs of entries, of which a half turn exchanges the two.
    """
    pairs = orbits.shape[1] // 2
    for n in range(len(orbits)):
        first, total, even, odd = packed[orbits[n, 0]], 0.0, 0.0, 0.0
        for k in range(pairs):
            a, b = packed[orbits[n, 2 * k]] - first, packed[orbits[n, 2 * k + 1]] - first
            total, even, odd = total + a + b, even + (a + b) ** 2, odd + (a - b) ** 2
        mean = total / (2 * pairs)
        out[0, n] = (first + mean) * scales[n]
        out[1, n] = math.sqrt(max(even / (4 * pairs) - mean * mean, 0.0)) * scales[n]
        out[2, n] = math.sqrt(odd / (4 * pairs)) * scales[n]


def _statistics(packed: Floats, orbits: Orbits) -> Floats:
    out = np.empty((3, len(orbits.slots)), np.float32)
    _orbit_statistics(packed, orbits.slots, orbits.scales, out)
    return out


class Logarithms(Encoder, frozen=True):
    """A mean log-covariance for each pool of feature maps, and the vectors that they bring."""

    takes_mixed_sizes: ClassVar[bool] = True
    version: ClassVar[int] = 2
    migrations: ClassVar[Mapping[int, Migration]] = {1: adding(by_region=False, polarity=False)}

    by_region: Annotated[bool, setting("keep a pyramid's regions apart, not their mean")] = True
    polarity: Annotated[bool, setting("split what a half turn reverses off the anisotropy")] = True

    def coder(self, learnt: Arrays) -> Coder:
        return self

    def accumulate(self, regions: RegionCovariances) -> list[_Member]:
        stack, pooling = regions.stack, regions.pooling
        if self.by_region and regions.numbers:
            each = [stack[k : k + 1] for k in range(len(stack))] if pooling.arithmetic else None
            pairs = zip(each or logarithms(stack).values, regions.numbers, strict=True)
            return [_Member(values, 1, stack.dim, pooling, number) for values, number in pairs]
        return [_Member(logarithms(stack).values.sum(axis=0), len(stack), stack.dim, pooling, 0)]

    def _views(self, members: list[_Member]) -> dict[View, Floats]:
        mean, dim, symmetry = _mean_logarithm(members), members[0].dim, members[0].pooling.symmetry
        if symmetry is None:
            return {View.PLAIN: vectorised(mean[None], dim)[0]}
        invariant, even, odd = _statistics(mean, symmetry.orbits(dim, upright=False))
        return {
            View.INVARIANT: invariant,
            View.ANISOTROPY: even if self.polarity else np.hypot(even, odd),
            **({View.POLARITY: odd} if self.polarity else {}),
            View.UPRIGHT: _statistics(mean, symmetry.orbits(dim, upright=True))[0],
        }

    def finalise(self, total: list[_Member]) -> Parts:
        pools: dict[tuple[str, int], list[_Member]] = {}
        for member in total:
            pools.setdefault((member.pooling.pool, member.region), []).append(member)
        parts: Parts = {}
        pairs = zip(pools.items(), imap(self._views, pools.values()), strict=True)
        for ((name, region), members), views in pairs:
            for view, values in views.items():
                parts[Part(name, view, region)] = values
            parts |= {Part(label): vector for label, vector in members[0].pooling.vectors.items()}
        return {part: values.astype(np.float32, copy=False) for part, values in parts.items()}
