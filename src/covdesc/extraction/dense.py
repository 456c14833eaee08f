"""Features of every pixel, a tile at a time: sharp channels, and covariances on coarse lattices.

A pixel's features depend only on the picture around it, so tiles join without seams.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covdesc._runtime.pool import checkpoint
from covdesc._simd.compiler import kernel
from covdesc._simd.lanes import FLOATS
from covdesc._simd.memory import aligned
from covdesc._simd.pointers import pointer
from covdesc._types import Array, Floats, Ints
from covdesc.encoding.tangents import tangent_vectors, vector_length
from covdesc.extraction.recipe import Recipe
from covdesc.extraction.tiling import Extent, Tile
from covdesc.features import jets, patches
from covdesc.features.base import LazyRows
from covdesc.features.camera_drift import drifted
from covdesc.heads.experts import Columns
from covdesc.heads.network import RUN
from covdesc.io.rasters import Raster
from covdesc.regions import lattice
from covdesc.regions.lattice import CELL, STRIDES
from covdesc.regions.moments import moments_length

BAND = 8
"""Rows of channels that stay in the second-level cache."""

_ORIENTED_STRIDES = (8, 16)


class Grid(NamedTuple):
    stride: int
    values: LazyRows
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
            _interpolate(values[:], stride, ys, xs, first, out)
            first += values.shape[2]
        return out


@dataclass(frozen=True, eq=False)
class DenseExtractor:
    """A dense recipe with the principal components that it learnt."""

    recipe: Recipe
    components: jets.Components
    skipped: frozenset[str] = frozenset()
    """The kinds of windows, "covariance" and "oriented", whose features are left out."""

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
        for stride in () if "covariance" in self.skipped else STRIDES:
            found.append(Columns("covariance", stride, vector_length(dim)))
            found += [Columns("mean", stride, 1, True), Columns("mean", stride, dim - 1)]
        for stride in () if "oriented" in self.skipped else _ORIENTED_STRIDES:
            found.append(Columns("oriented", stride, vector_length(jets.ORIENTED)))
        if self._patches:
            found.append(Columns("patch", patches.STRIDE, 2 * self._patches.channels))
        return found

    def for_features(self, used: Array) -> tuple[DenseExtractor, Array]:
        """An extractor that computes little beyond the `used` features, and a mask of its own."""
        lengths = [run.length for run in self.columns]
        kinds = np.repeat([run.kind.replace("mean", "covariance") for run in self.columns], lengths)
        skipped = {"covariance", "oriented"} - set(kinds[used].tolist())
        return replace(self, skipped=frozenset(skipped)), ~np.isin(kinds, list(skipped))

    def patch_grid(self, raster: Raster) -> Floats | None:
        """What `tile` needs of the whole picture, if the recipe has a backbone."""
        return self._patches.grid(raster) if self._patches else None

    def _windows(self, region: jets.RegionJets, down: Extent, across: Extent) -> Iterator[Grid]:
        invariant = jets.invariant_channels(len(self.components))
        sets = {
            "covariance": (invariant, STRIDES, len(invariant)),
            "oriented": (region.count + np.arange(jets.ORIENTED), _ORIENTED_STRIDES, 0),
        }
        wanted = [own for kind, own in sets.items() if kind not in self.skipped]
        regions, shape = self.recipe.regions, (down.length, across.length)
        assert isinstance(regions, lattice.Lattice)
        all_cells = _cell_moments(region, down, across, [channels for channels, *_ in wanted])
        for (channels, strides, means), cells in zip(wanted, all_cells, strict=True):
            for stride, moments in zip(STRIDES, lattice.window_moments(cells, shape), strict=False):
                if stride in strides:
                    vectors = tangent_vectors(
                        moments, len(channels), means, regions.ridge, regions.floor
                    )
                    yield Grid(stride, vectors)

    def tile(
        self,
        raster: Raster,
        tile: Tile,
        patch_grid: Floats | None,
        drift: np.random.Generator | None = None,
    ) -> TileFeatures:
        """With `drift`, the features are those of a randomly altered copy."""
        down, across = (Extent.of(*pair) for pair in zip(tile, raster.shape, strict=True))
        shape = down.length, across.length
        values = raster.region(down.pixels(BAND, BAND), across.pixels(FLOATS, RUN))
        planes = self.components.planes(values)
        region = jets.RegionJets(drifted(planes, drift) if drift else planes)
        grids = list(self._windows(region, down, across))
        if patch_grid is not None:
            rows, columns = (lattice.node_count(side, patches.STRIDE) for side in shape)
            own = patch_grid[tile[0].start // patches.STRIDE :, tile[1].start // patches.STRIDE :]
            lazy = LazyRows(
                lambda part, out: np.copyto(out, own[part, :columns]), (rows, columns, own.shape[2])
            )
            grids.append(Grid(patches.STRIDE, lazy))
        return TileFeatures(shape, region, (down.offset, across.offset), grids)


def _cell_moments(
    region: jets.RegionJets, down: Extent, across: Extent, sets: list[Ints]
) -> list[Floats]:
    """For each set of channels, the moments of the cells of a tile and its halo."""
    # The kernel writes whole bands, so some cells are spare.
    size = lattice.cell_count(down.length) + 1, lattice.cell_count(across.length) + 3
    lengths = (-(-moments_length(len(channels)) // FLOATS) * FLOATS for channels in sets)
    cells = [aligned((*size, length), np.float32) for length in lengths]
    width = -(-across.cells * CELL // FLOATS) * FLOATS
    band = aligned((region.count + jets.ORIENTED, BAND, width), np.float32)
    for top in range(0, down.cells * CELL if sets else 0, BAND):
        checkpoint()
        region.write(top, 0, band, normalised=False)
        for channels, out in zip(sets, cells, strict=True):
            lattice.sum_cells(band, channels, down.skipped + top // CELL, across.skipped, out)
    for out in cells:
        out[: down.skipped], out[:, : across.skipped] = 0, 0
        out[down.skipped + down.cells :], out[:, across.skipped + across.cells :] = 0, 0
    return cells
