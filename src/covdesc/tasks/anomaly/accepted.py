"""Marks that the user has accepted: the features of the spots that made good pictures fail.

They can only lower a score, so the threshold's false-reject rate still holds.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from covdesc._stage import stored
from covdesc._types import Arrays, Floats

MAX_MARKS = 20_000
"""For each layer."""
_MAX_NODES = 4096
"""A tile with more nodes that stand out is not excused, and is not compared."""
_NODES_AT_ONCE = 256
_GAIN = 3.0
"""Standard deviations of a map for each factor e in the squared distance."""


@dataclass(frozen=True)
class AcceptedMarks:
    rows: Floats
    """Standardised features."""
    excess: Floats
    """How far each of the node's maps was above its limit."""

    @classmethod
    def none(cls, width: int, maps: int) -> Self:
        return cls(np.zeros((0, width), np.float32), np.zeros((0, maps), np.float32))

    @classmethod
    def of(cls, rows: Floats, excess: Floats, most: int) -> Self:
        order = np.argsort(-excess.max(axis=1), kind="stable")[:most]
        order = order[excess[order].max(axis=1) > 0]
        return cls(rows[order], excess[order].clip(0))

    @classmethod
    def from_arrays(cls, arrays: Arrays, prefix: str, width: int, maps: int) -> Self:
        rows = stored(arrays, f"{prefix}rows", np.float32, None, width)
        return cls(rows, stored(arrays, f"{prefix}excess", np.float32, len(rows), maps))

    def as_arrays(self, prefix: str) -> Arrays:
        return {prefix + name: array for name, array in vars(self).items()}

    def __add__(self, other: Self) -> Self:
        return type(self)(
            np.vstack([self.rows, other.rows]), np.vstack([self.excess, other.excess])
        )

    def discount(self, rows: Floats, maps: Floats, limit: float) -> None:
        """Lower the `maps` of the nodes that resemble a mark, by no more than that mark needed."""
        hot = np.flatnonzero((maps > limit).any(axis=1))
        lengths = np.square(self.rows).sum(axis=1)
        for first in range(0, len(hot) * (len(hot) <= _MAX_NODES), _NODES_AT_ONCE):
            nodes = hot[first : first + _NODES_AT_ONCE]
            gains = 2 * rows[nodes] @ self.rows.T - lengths
            explained = (gains.max(axis=1) / np.square(rows[nodes]).sum(axis=1)).clip(0, 1 - 1e-6)
            relief = -_GAIN * np.log1p(-explained)
            maps[nodes] -= np.minimum(relief[:, None], self.excess[gains.argmax(axis=1)])
