"""Mean logarithms: one log-covariance for each pool of regions, with no codebook."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from covdesc._types import Arrays, Floats
from covdesc.encoding.encoder import Coder, Encoder
from covdesc.features.base import Pooling
from covdesc.spd.packed import Stack, logarithms, vectorised


@dataclass(frozen=True)
class _Sum:
    logs: Floats
    count: int
    dim: int
    pooling: Pooling


class _Totals(dict[str, _Sum]):
    def __add__(self, other: "_Totals") -> "_Totals":
        for name, new in other.items():
            old = self.get(name)
            self[name] = (
                replace(old, logs=old.logs + new.logs, count=old.count + new.count) if old else new
            )
        return self


def _views(name: str, total: _Sum) -> Arrays:
    """With a symmetry: what no turn changes, how much turns change it, and what mirroring keeps."""
    mean, symmetry = total.logs / total.count, total.pooling.symmetry
    if symmetry is None:
        return {name: vectorised(mean[None], total.dim)[0]}
    turns = symmetry.orbits(total.dim, upright=False)
    mirrors = symmetry.orbits(total.dim, upright=True)
    return {
        f"{name}/turned": mean[turns.slots].mean(axis=0) * turns.scales,
        f"{name}/directed": mean[turns.slots].std(axis=0) * turns.scales,
        f"{name}/upright": mean[mirrors.slots].mean(axis=0) * mirrors.scales,
    }


class Logarithms(Encoder, frozen=True):
    """The log-Euclidean mean of the regions, beside any plain vectors that the features bring."""

    takes_mixed_sizes: ClassVar[bool] = True

    def coder(self, learnt: Arrays) -> Coder:
        return self

    def accumulate(self, stack: Stack, pooling: Pooling) -> _Totals:
        total = _Sum(logarithms(stack).values.sum(axis=0), len(stack), stack.dim, pooling)
        return _Totals({pooling.pool: total})

    def finalise(self, total: _Totals) -> Arrays:
        parts: Arrays = {}
        for name, pool in total.items():
            parts |= _views(name, pool) | pool.pooling.vectors
        return {name: part.astype(np.float32) for name, part in parts.items()}
