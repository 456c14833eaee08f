"""How rotating or mirroring a picture permutes its channels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from covdesc._types import Floats, Ints
from covdesc.spd.packed import slots

Channel = tuple[object, tuple[tuple[int, int], ...]]
"""A kind, and each angle that it has as (eighths of a turn, period in eighths)."""

_ALL_MOVES = [(sign, turn + half) for sign in (1, -1) for turn in range(4) for half in (0, 4)]
"""The dihedral group of order 16, in pairs that differ by a half turn."""
_UPRIGHT_MOVES = [(sign, turn) for sign in (1, -1) for turn in (0, 4)]


@dataclass(frozen=True)
class Orbits:
    """Entries of a packed matrix that a symmetry group exchanges: a row for each orbit."""

    slots: Ints
    scales: Floats
    """An orbit's mean stands for several entries, and these keep its share of the matrix's norm."""


class Symmetry:
    def __init__(self, channels: Sequence[Channel]) -> None:
        self._channels = channels
        self._known: dict[tuple[int, bool], Orbits] = {}

    def _orbits(self, moves: list[tuple[int, int]], dim: int) -> Orbits:
        index = {channel: i for i, channel in enumerate(self._channels)}
        moved = [
            [
                index[kind, tuple(((sign * a + turn) % n, n) for a, n in angles)]
                for kind, angles in self._channels
            ]
            + list(range(len(index), dim))
            for sign, turn in moves
        ]
        rows, columns = (np.array(moved)[:, i] for i in np.tril_indices(dim))
        members = slots(dim)[rows * dim + columns]
        _, firsts, counts = np.unique(members.min(axis=0), return_index=True, return_counts=True)
        scales = np.sqrt(counts * (2 - (rows == columns)[0, firsts]))
        return Orbits(np.ascontiguousarray(members[:, firsts].T), scales)

    def orbits(self, dim: int, upright: bool) -> Orbits:
        """Under all 16 moves, or only under mirrorings that keep the axes where they are."""
        if (dim, upright) not in self._known:
            self._known[dim, upright] = self._orbits(_UPRIGHT_MOVES if upright else _ALL_MOVES, dim)
        return self._known[dim, upright]
