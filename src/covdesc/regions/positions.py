"""The mean and variance of features at each position of the good pictures.

Positions are cells of a small grid. The outermost nodes keep cells of their own, and the interior
is stretched, so that pictures of any size share the grid and border effects stay at the border.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, ClassVar, Self

import numpy as np

from covdesc._errors import InputError
from covdesc._simd.compiler import helper, kernel
from covdesc._simd.lanes import FLOATS, Lanes
from covdesc._simd.memory import aligned
from covdesc._simd.pointers import Pointer, load_first, pointer, store_first
from covdesc._stage import setting, stored
from covdesc._types import Arrays, Floats
from covdesc.features.filters import blurred
from covdesc.regions.grids import Regions

_BORDER = 4
"""Nodes that are not stretched."""
_NODES_PER_SAMPLE = 4
"""Neighbouring nodes overlap, so about this many make one independent sample."""


class Positions(Regions, frozen=True):
    """Statistics for each position, which fade to the overall ones where position means nothing."""

    dense: ClassVar[bool] = True
    one_class: ClassVar[bool] = True

    cells: Annotated[int, setting("positions along a side; 1 ignores position", 1, 256)] = 64

    def grid(self, nodes: tuple[int, ...]) -> tuple[int, int]:
        return min(nodes[0], self.cells), min(nodes[1], self.cells)


@lru_cache(maxsize=256)
def cell_coordinates(nodes: int, cells: int) -> Floats:
    """Along one axis, where each node lies on the grid."""
    at, border = np.arange(nodes), min(_BORDER, (min(nodes, cells) - 1) // 3)
    before, after = ([0, border, count - 1 - border, count - 1] for count in (nodes, cells))
    return np.asarray(np.interp(at, before, after), np.float32)


def places_of(down: Floats, across: Floats) -> Floats:
    """The coordinates of all nodes of a tile, of shape (nodes, 2)."""
    out = np.empty((len(down), len(across), 2), np.float32)
    out[..., 0], out[..., 1] = down[:, None], across
    return out.reshape(-1, 2)


@kernel
def _splat(rows: Floats, places: Floats, sums: Floats) -> None:
    dim, one = rows.shape[1], np.float32(1)
    for n in range(len(rows)):
        row, y, x = pointer(rows[n], 1), int(places[n, 0]), int(places[n, 1])
        v, u = np.float32(places[n, 0] - y), np.float32(places[n, 1] - x)
        for corner in range(4):
            weight = (v if corner > 1 else one - v) * (u if corner & 1 else one - u)
            if weight > 0:
                to = pointer(sums[y + corner // 2, x + (corner & 1)], 1)
                for k in range(dim):
                    to[k] += weight * row[k]
                for k in range(dim):
                    to[dim + k] += weight * row[k] * row[k]
                to[2 * dim] += weight


def position_sums(rows: Floats, places: Floats, grid: tuple[int, ...]) -> Floats:
    """For each cell the sums of features, those of their squares, and the count. They add up."""
    sums = np.zeros((*grid[:2], 2 * rows.shape[1] + 1), np.float32)
    _splat(np.ascontiguousarray(rows), places, sums)
    return sums


@helper
def _interpolated(
    corners: tuple[Pointer, ...], weights: tuple[np.float32, ...], at: int, count: int
) -> Lanes:
    total = load_first(pointer(corners[0] + at, FLOATS), count) * weights[0]
    for k in range(1, 4):
        total += load_first(pointer(corners[k] + at, FLOATS), count) * weights[k]
    return total


@kernel
def _standardise(rows: Floats, places: Floats, table: Floats, out: Floats) -> None:
    (height, width, _), dim, one = table.shape, rows.shape[1], np.float32(1)
    for n in range(len(rows)):
        y, x = int(places[n, 0]), int(places[n, 1])
        v, u = np.float32(places[n, 0] - y), np.float32(places[n, 1] - x)
        below, right = min(y + 1, height - 1), min(x + 1, width - 1)
        a, b = pointer(table[y, x], 1), pointer(table[y, right], 1)
        c, d = pointer(table[below, x], 1), pointer(table[below, right], 1)
        weights = (one - v) * (one - u), (one - v) * u, v * (one - u), v * u
        row, to = pointer(rows[n], FLOATS), pointer(out[n], FLOATS)
        for k in range(0, dim, FLOATS):
            mean = _interpolated((a, b, c, d), weights, k, dim - k)
            scale = _interpolated((a, b, c, d), weights, dim + k, dim - k)
            value = (load_first(row + k // FLOATS, dim - k) - mean) * scale
            store_first(to + k // FLOATS, dim - k, value)


@dataclass(frozen=True)
class Smoothing:
    mean_sigma: float
    variance_sigma: float
    """Both in cells."""
    prior: float
    """The share of the typical variance that every position has in addition."""
    floor: float
    slack: float
    """The misalignment that is tolerated, in cells."""


@dataclass(frozen=True)
class Template:
    table: Floats
    """For each cell the means, and then the inverse standard deviations."""

    @classmethod
    def fit(cls, sums: Floats, smoothing: Smoothing) -> Self:
        dim, count = sums.shape[2] // 2, sums[..., -1:]
        overall = sums[..., :dim].sum(axis=(0, 1)) / count.sum()
        firsts = sums[..., :dim] - count * overall
        seconds = sums[..., dim:-1] - (firsts + sums[..., :dim]) * overall

        def averaged(totals: Floats, sigma: float) -> Floats:
            return np.asarray(blurred(totals, sigma) / (blurred(count, sigma) + np.float32(1e-3)))

        def variances(mean: Floats) -> tuple[Floats, Floats]:
            squares = seconds - (2 * firsts - count * mean) * mean
            variance = averaged(squares, smoothing.variance_sigma).clip(0)
            return variance, variance.mean(axis=(0, 1)) + np.float32(smoothing.floor)

        mean = averaged(firsts, smoothing.mean_sigma)
        variance, typical = variances(mean)
        # A Wiener filter keeps only what chance cannot explain.
        window = max(1, 4 * np.pi * smoothing.mean_sigma**2 / _NODES_PER_SAMPLE)
        noise = (variance / typical).mean(axis=2) / (window * count.mean())
        signal = blurred((mean**2 / typical).mean(axis=2), 1)
        mean *= (1 - noise / np.maximum(signal, 1e-9)).clip(0)[..., None]
        variance, typical = variances(mean)
        for axis in np.flatnonzero(np.array(mean.shape[:2]) > 1).tolist():
            variance += (smoothing.slack * np.gradient(mean, axis=axis)) ** 2
        scale = (variance + smoothing.prior * typical + smoothing.floor) ** -0.5
        return cls(np.dstack([mean + overall, scale]).astype(np.float32))

    @classmethod
    def from_arrays(cls, arrays: Arrays, name: str, dim: int) -> Self:
        if not (table := stored(arrays, name, np.float32, None, None, 2 * dim)).size:
            raise InputError(f"its array {name!r} is empty")
        return cls(table)

    @property
    def grid(self) -> tuple[int, int]:
        return self.table.shape[0], self.table.shape[1]

    def standardised(self, rows: Floats, places: Floats) -> Floats:
        out = aligned(rows.shape, np.float32)
        _standardise(np.ascontiguousarray(rows), places, self.table, out)
        return out
