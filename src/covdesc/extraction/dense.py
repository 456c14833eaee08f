"""Features of every pixel, a tile at a time: sharp channels, and covariances on coarse lattices.

A pixel's features depend only on the picture around it, so tiles join without seams.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np

from covdesc._runtime.pool import checkpoint, spans
from covdesc._simd.compiler import kernel
from covdesc._simd.lanes import FLOATS
from covdesc._simd.memory import aligned, zeros
from covdesc._simd.pointers import pointer
from covdesc._types import Floats, Ints
from covdesc.encoding.tangents import vector_length, write_tangents
from covdesc.extraction.recipe import Recipe
from covdesc.features import jets, patches
from covdesc.heads.experts import Columns
from covdesc.io.rasters import Raster
from covdesc.regions import lattice
from covdesc.regions.lattice import CELL, HALO, STRIDES
from covdesc.regions.moments import moments_length

Tile: TypeAlias = tuple[slice, slice]

BAND = 8
"""Rows of channels that stay in the second-level cache."""
RUN = 4 * FLOATS
"""A band's width is a multiple of this."""

_TILE = 384, 768
_ORIENTED_STRIDES = (8, 16)


def tiles_of(shape: tuple[int, ...]) -> list[Tile]:
    """Tiles of about one size, whose corners are nodes of every lattice."""

    def cut(length: int, most: int) -> list[slice]:
        return spans(length, STRIDES[-1] * -(-length // (STRIDES[-1] * -(-length // most))))

    return list(product(cut(shape[0], _TILE[0]), cut(shape[1], _TILE[1])))


class Grid(NamedTuple):
    stride: int
    values: Floats
    """Of shape (rows, columns, features), at the nodes that enclose a tile."""


@kernel
def _interpolate(grid: Floats, stride: int, ys: Ints, xs: Ints, first: int, out: Floats) -> None:
    height, width, count = grid.shape
    for n in range(len(ys)):
        y, x, one = ys[n] // stride, xs[n] // stride, np.float32(1)
        v, u = np.float32(ys[n] / stride - y), np.float32(xs[n] / stride - x)
        below, right = min(y + 1, height - 1), min(x + 1, width - 1)
        a, b = pointer(grid[y, x], 1), pointer(grid[y, right], 1)
        c, d = pointer(grid[below, x], 1), pointer(grid[below, right], 1)
        to = pointer(out[n], 1) + first
        for k in range(count):
            to[k] = (a[k] * (one - u) + b[k] * u) * (one - v) + (c[k] * (one - u) + d[k] * u) * v


@dataclass(frozen=True)
class TileFeatures:
    shape: tuple[int, int]
    jets: jets.RegionJets
    corner: tuple[int, int]
    """Where the tile starts in the region of `jets`."""
    grids: list[Grid]

    def bands(self, wanted: Ints | None = None) -> Iterator[tuple[int, Floats]]:
        """The first row and the sharp channels of each band, or of the `wanted` ones.

        The array is reused, and may reach beyond the tile.
        """
        width = -(-self.shape[1] // RUN) * RUN
        band = aligned((self.jets.count + jets.ORIENTED, BAND, width), np.float32)
        for top in range(0, self.shape[0], BAND) if wanted is None else (BAND * wanted).tolist():
            self.jets.write(self.corner[0] + top, self.corner[1], band)
            yield top, band[: self.jets.count]

    def rows(self, ys: Ints, xs: Ints) -> Floats:
        """All the features of some pixels of the tile."""
        first, numbers = self.jets.count, ys // BAND
        out = aligned((len(ys), first + sum(g.values.shape[2] for g in self.grids)), np.float32)
        for top, band in self.bands(np.unique(numbers)):
            inside = np.flatnonzero(numbers == top // BAND)
            out[inside, :first] = band[:, ys[inside] - top, xs[inside]].T
        for stride, values in self.grids:
            _interpolate(values, stride, ys, xs, first, out)
            first += values.shape[2]
        return out


@dataclass(frozen=True, eq=False)
class DenseExtractor:
    """A dense recipe with the principal components that it learnt."""

    recipe: Recipe
    components: jets.Components

    @property
    def _patches(self) -> patches.Patches | None:
        return next(
            (f for f in self.recipe.branches.values() if isinstance(f, patches.Patches)), None
        )

    @cached_property
    def columns(self) -> list[Columns]:
        """What the features of a pixel are, in order."""
        dim = len(jets.invariant_channels(len(self.components)))
        plain = jets.intensity_channels(len(self.components))
        found = [
            Columns(
                "intensity" if is_plain else "derivative", 1, 1, is_plain and k < jets.FIRST_END
            )
            for k, is_plain in enumerate(plain)
        ]
        for stride in STRIDES:
            found += [
                Columns("covariance", stride, vector_length(dim)),
                Columns("mean", stride, 1, True),
                Columns("mean", stride, dim - 1),
            ]
        found += [Columns("oriented", s, vector_length(jets.ORIENTED)) for s in _ORIENTED_STRIDES]
        if self._patches:
            found.append(Columns("patch", patches.STRIDE, 2 * self._patches.channels))
        return found

    def patch_grid(self, raster: Raster) -> Floats | None:
        """What `tile` needs of the whole picture, if the recipe has a backbone."""
        return self._patches.grid(raster) if self._patches else None

    def _grids(
        self, cells: Floats, dim: int, shape: tuple[int, int], strides: tuple[int, ...], means: bool
    ) -> Iterator[Grid]:
        regions, levels = self.recipe.regions, STRIDES.index(strides[-1]) + 1
        for stride, moments in zip(
            STRIDES, lattice.window_moments(cells, shape, levels), strict=False
        ):
            if stride in strides:
                checkpoint()
                out = aligned((*moments.shape[:2], vector_length(dim) + dim * means), np.float32)
                write_tangents(moments, dim, regions.ridge, regions.floor, out)
                yield Grid(stride, out)

    def tile(self, raster: Raster, tile: Tile, patch_grid: Floats | None) -> TileFeatures:
        down, across = (_Extent.of(*pair) for pair in zip(tile, raster.shape, strict=True))
        shape = down.length, across.length
        values = raster.region(down.pixels(BAND, BAND), across.pixels(FLOATS, RUN))
        region = jets.RegionJets(self.components.planes(values))
        invariant = jets.invariant_channels(len(self.components))
        sets = invariant, region.count + np.arange(jets.ORIENTED)
        # The kernel writes whole bands, so some cells are spare.
        size = [lattice.cell_count(side) for side in shape]
        cells = [
            zeros((size[0] + 1, size[1] + 3, moments_length(len(s))), np.float32) for s in sets
        ]
        width = -(-across.cells * CELL // FLOATS) * FLOATS
        band = aligned((region.count + jets.ORIENTED, BAND, width), np.float32)
        for top in range(0, down.cells * CELL, BAND):
            region.write(top, 0, band)
            for channels, out in zip(sets, cells, strict=True):
                lattice.sum_cells(band, channels, down.skipped + top // CELL, across.skipped, out)
        for out in cells:
            out[down.skipped + down.cells :], out[:, across.skipped + across.cells :] = 0, 0
        grids = [
            *self._grids(cells[0], len(invariant), shape, STRIDES, means=True),
            *self._grids(cells[1], jets.ORIENTED, shape, _ORIENTED_STRIDES, means=False),
        ]
        if patch_grid is not None:
            rows, columns = (lattice.node_count(side, patches.STRIDE) for side in shape)
            own = patch_grid[tile[0].start // patches.STRIDE :, tile[1].start // patches.STRIDE :]
            grids.append(Grid(patches.STRIDE, own[:rows, :columns].copy()))
        return TileFeatures(shape, region, (down.offset, across.offset), grids)


class _Extent(NamedTuple):
    """Along one axis, the cells of a tile and its halo that lie in the picture."""

    start: int
    """The first cell's first pixel."""
    cells: int
    skipped: int
    """Cells of the halo that lie before the picture."""
    offset: int
    """From `start` to the tile."""
    length: int

    @classmethod
    def of(cls, part: slice, side: int) -> "_Extent":
        length, first = part.stop - part.start, part.start // CELL - HALO
        stop = min(first + lattice.cell_count(length), (side - 1 + CELL // 2) // CELL + 1)
        start = max(first, 0) * CELL - CELL // 2
        return cls(start, stop - max(first, 0), max(-first, 0), part.start - start, length)

    def pixels(self, cell_multiple: int, tile_multiple: int) -> slice:
        """All that the filters read, with the cells and the tile each rounded up."""
        of_cells = -(-self.cells * CELL // cell_multiple) * cell_multiple
        of_tile = self.offset + -(-self.length // tile_multiple) * tile_multiple
        return slice(self.start - jets.MARGIN, self.start + max(of_cells, of_tile) + jets.MARGIN)
