"""The log-Euclidean mean of an item's covariances, with no codebook."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from covdesc._stage import Migration, adding, setting
from covdesc._types import Arrays, Floats
from covdesc.encoding.descriptors import Part, Parts, View
from covdesc.encoding.encoder import Coder, Encoder
from covdesc.features.base import Pooling
from covdesc.features.symmetry import Symmetry
from covdesc.regions.grids import RegionCovariances
from covdesc.spd.packed import logarithms, vectorised


@dataclass(frozen=True)
class _Sum:
    logs: Floats
    count: int
    dim: int
    pooling: Pooling
    region: int


def _views(mean: Floats, dim: int, symmetry: Symmetry | None) -> dict[View, Floats]:
    if symmetry is None:
        return {View.PLAIN: vectorised(mean[None], dim)[0]}
    rotations, mirrorings = symmetry.orbits(dim, upright=False), symmetry.orbits(dim, upright=True)
    rotated = mean[rotations.slots]
    return {
        View.INVARIANT: rotated.mean(axis=0) * rotations.scales,
        View.ANISOTROPY: rotated.std(axis=0) * rotations.scales,
        View.UPRIGHT: mean[mirrorings.slots].mean(axis=0) * mirrorings.scales,
    }


class Logarithms(Encoder, frozen=True):
    """A mean log-covariance for each pool of feature maps, and the vectors that they bring."""

    takes_mixed_sizes: ClassVar[bool] = True
    version: ClassVar[int] = 2
    migrations: ClassVar[Mapping[int, Migration]] = {1: adding(by_region=False)}

    by_region: Annotated[bool, setting("keep a pyramid's regions apart, not their mean")] = True

    def coder(self, learnt: Arrays) -> Coder:
        return self

    def accumulate(self, regions: RegionCovariances) -> list[_Sum]:
        logs, dim, pooling = logarithms(regions.stack).values, regions.stack.dim, regions.pooling
        if self.by_region and regions.numbers:
            pairs = zip(logs, regions.numbers, strict=True)
            return [_Sum(log, 1, dim, pooling, number) for log, number in pairs]
        return [_Sum(logs.sum(axis=0), len(logs), dim, pooling, 0)]

    def finalise(self, total: list[_Sum]) -> Parts:
        pools: dict[tuple[str, int], list[_Sum]] = {}
        for member in total:
            pools.setdefault((member.pooling.pool, member.region), []).append(member)
        parts: Parts = {}
        for (name, region), members in pools.items():
            mean = np.sum([m.logs for m in members], axis=0) / sum(m.count for m in members)
            pooling = members[0].pooling
            for view, values in _views(mean, members[0].dim, pooling.symmetry).items():
                parts[Part(name, view, region)] = values
            parts |= {Part(label): vector for label, vector in pooling.vectors.items()}
        return {part: values.astype(np.float32) for part, values in parts.items()}
