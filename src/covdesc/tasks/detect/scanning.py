"""The sliding-window search at one scale.

Neighbouring windows are nearly the same, so they are grouped in cells and only the best of each
cell is a candidate. A cheap lower bound prunes most windows before the full distance is computed,
and changes no result.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from covdesc._runtime.pool import spans
from covdesc._types import Floats, Ints
from covdesc.regions.windows import window_moments
from covdesc.spd.packed import Stack
from covdesc.tasks.detect.template import ScaledTemplate

_WINDOWS_AT_ONCE = 4096
_TILE_PIXELS = 160


@dataclass(frozen=True)
class Tile:
    """A block of a scene's windows, `stride` apart: the unit of work for a thread."""

    template: ScaledTemplate
    stride: int
    cell: int
    """The side of a cell, in windows."""
    rows: int
    columns: slice

    def bands(self, feature_map: Floats) -> Iterator[tuple[Stack, int]]:
        """Yield the covariances of each band of window rows, and the index of its first row."""
        count, channels = self.columns.stop - self.columns.start, self.template.channels
        band = self.cell * max(1, _WINDOWS_AT_ONCE // (self.cell * count))
        x, y, width, height = self.template.inner
        first = (x + self.columns.start * self.stride, y, width, height)
        sums = window_moments(
            feature_map, channels.dim, first, self.stride, (self.rows, count), band
        )
        return ((channels.stack(moments), i * band) for i, moments in enumerate(sums))

    def write_distances(self, feature_map: Floats, out: Floats) -> None:
        """Write every window's distance to its place in `out`."""
        for windows, row in self.bands(feature_map):
            distances = self.template.distances(windows)
            distances = distances.reshape(-1, self.columns.stop - self.columns.start)
            out[row : row + len(distances), self.columns] = distances

    def _by_cell(self, windows: int) -> Ints:
        """The windows of each cell as a row. A cell at the edge repeats some to fill its row."""
        count = self.columns.stop - self.columns.start
        down, across = (
            np.arange(n + -n % self.cell).clip(max=n - 1) for n in (windows // count, count)
        )
        indices = down.reshape(-1, 1, self.cell, 1) * count + across.reshape(1, -1, 1, self.cell)
        return np.asarray(indices.reshape(-1, self.cell**2))

    def best(self, feature_map: Floats, count: int | None, limit: float) -> tuple[Ints, Floats]:
        """Positions and distances of the `count` best cell minima that are within `limit`."""
        indices, distances = np.empty(0, np.intp), np.empty(0)
        by_cell = cache(self._by_cell)
        across = self.columns.stop - self.columns.start
        for windows, first_row in self.bands(feature_map):
            found, measured = _best_of_cells(self.template, windows, by_cell(len(windows)), limit)
            indices = np.append(indices, found + first_row * across)
            distances = np.append(distances, measured)
            if count and len(distances) >= count:
                order = np.argsort(distances, kind="stable")[:count]
                indices, distances, limit = indices[order], distances[order], distances[order[-1]]
        rows, columns = np.divmod(indices, across)
        return np.column_stack([columns + self.columns.start, rows]) * self.stride, distances


def _best_of_cells(
    template: ScaledTemplate, windows: Stack, cells: Ints, limit: float
) -> tuple[Ints, Floats]:
    """The index and distance of each cell's best window within `limit`, by branch and bound."""
    bounds = template.lower_bounds(windows)[cells]
    feasible = bounds.min(axis=1) <= limit
    cells, bounds = cells[feasible], bounds[feasible]
    if not len(cells):
        return np.empty(0, np.intp), np.empty(0)
    distances = np.full(cells.shape, np.inf)
    each = np.arange(len(cells))
    likeliest = bounds.argmin(axis=1)
    distances[each, likeliest] = first = template.distances(windows[cells[each, likeliest]])
    bounds[each, likeliest] = np.inf
    if (unpruned := bounds <= np.minimum(first, limit)[:, None]).any():
        distances[unpruned] = template.distances(windows[cells[unpruned]])
    best = distances.argmin(axis=1)
    within = distances[each, best] <= limit
    return cells[each, best][within], distances[each, best][within]


def tiles(template: ScaledTemplate, shape: tuple[int, ...], stride: int) -> list[Tile]:
    """Tiles that cover all windows of a template's size in a scene."""
    height, width = shape[:2]
    rows, columns = (height - template.height) // stride + 1, (width - template.width) // stride + 1
    cell = min(8, max(1, min(template.width, template.height) // (4 * stride)))
    wanted = -(-columns * stride // max(_TILE_PIXELS, 3 * template.width))
    length = cell * -(-columns // (cell * max(wanted, 1)))
    return (
        [Tile(template, stride, cell, rows, part) for part in spans(columns, length)]
        if min(rows, columns) > 0
        else []
    )
