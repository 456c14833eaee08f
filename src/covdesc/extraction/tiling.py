"""Cutting a picture into tiles, and the halo that each needs."""

from itertools import product
from typing import NamedTuple, Self

from covdesc._runtime.pool import spans
from covdesc.features import jets
from covdesc.regions import lattice
from covdesc.regions.lattice import CELL, HALO, STRIDES

type Tile = tuple[slice, slice]

_TILE = 384, 768


def tiles_of(shape: tuple[int, ...]) -> list[Tile]:
    """Tiles of about one size, whose corners are nodes of every lattice."""

    def cut(length: int, most: int) -> list[slice]:
        return spans(length, STRIDES[-1] * -(-length // (STRIDES[-1] * -(-length // most))))

    return list(product(cut(shape[0], _TILE[0]), cut(shape[1], _TILE[1])))


class Extent(NamedTuple):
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
    def of(cls, part: slice, side: int) -> Self:
        length, first = part.stop - part.start, part.start // CELL - HALO
        stop = min(first + lattice.cell_count(length), (side - 1 + CELL // 2) // CELL + 1)
        start = max(first, 0) * CELL - CELL // 2
        return cls(start, stop - max(first, 0), max(-first, 0), part.start - start, length)

    def pixels(self, cell_multiple: int, tile_multiple: int) -> slice:
        """All that the filters read, with the cells and the tile each rounded up."""
        of_cells = -(-self.cells * CELL // cell_multiple) * cell_multiple
        of_tile = self.offset + -(-self.length // tile_multiple) * tile_multiple
        return slice(self.start - jets.MARGIN, self.start + max(of_cells, of_tile) + jets.MARGIN)
