"""Pictures at full size and with any channels, kept as stored and converted a region at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, ClassVar, Self

import numpy as np
from msgspec.structs import replace

from covdesc._errors import InputError, MediaError
from covdesc._stage import setting
from covdesc._types import Array, Arrays, Floats
from covdesc.io.decoding import decode_channels
from covdesc.io.levels import (
    Bits,
    Black,
    Levels,
    White,
    check_range,
    exceeds_unit_range,
    value_range,
    without_alpha,
)
from covdesc.io.pictures import Pictures, as_array, check_numbers, digest_of, thumbnail_of
from covdesc.io.pixels import MAX_CHANNELS, check_size
from covdesc.io.reader import ItemInfo, Reader
from covdesc.io.resizing import rescale
from covdesc.io.sources import Source

_OVERVIEW_PIXELS = 1 << 18
_USUAL_CONTRAST = 0.25
"""A picture whose range is below this share of white is stretched for display."""


def _mirrored(part: slice, length: int) -> tuple[slice, Array | slice]:
    """The stretch of an axis that `part` needs, and the index into it that mirrors the excess."""
    if part.start >= 0 and part.stop <= length:
        return part, slice(None)
    cycle = np.arange(part.start, part.stop) % (2 * length)
    index = np.minimum(cycle, 2 * length - 1 - cycle)
    return slice(index.min(), index.max() + 1), index - index.min()


@dataclass(frozen=True, eq=False)
class Raster:
    """Stored pixels of shape (height, width, channels), with their levels."""

    pixels: Array
    levels: Levels = field(default_factory=Levels)

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    def region(self, rows: slice, columns: slice) -> Floats:
        """Values in float32. The slices may reach beyond the edges, where the picture mirrors."""
        (rows, down), (columns, across) = map(_mirrored, (rows, columns), self.shape, strict=True)
        return self.levels.to_floats(self.pixels[rows, columns][down][:, across])

    def overview(self) -> Floats:
        """Values on a regular grid that is coarse enough for quick statistics."""
        step = math.ceil(math.sqrt(math.prod(self.shape) / _OVERVIEW_PIXELS))
        return self.levels.to_floats(self.pixels[::step, ::step])

    @cached_property
    def _display_range(self) -> tuple[Floats, Floats]:
        sample = self.overview()
        sample = sample.reshape(-1, sample.shape[2])
        axis = None if sample.shape[1] == 3 else 0
        low, high = np.quantile(sample, [0.001, 0.999], axis=axis).astype(np.float32)
        if sample.shape[1] in (1, 3) and not exceeds_unit_range(sample):
            if np.max(high) >= _USUAL_CONTRAST:
                return np.zeros(1, np.float32), np.ones(1, np.float32)
            low = 0 * low
        return low, np.where(high > low, high - low, np.float32(1))

    def display(self, values: Floats) -> Floats:
        """Some values as grey or RGB from 0 to 1. Other channels are stretched and averaged."""
        low, span = self._display_range
        values = ((values - low) / span).clip(0, 1)
        return values if values.shape[2] in (1, 3) else values.mean(axis=2, keepdims=True)

    def preview(self, side: int) -> Floats:
        """RGB, with a longer side of at most `side`."""
        step = max(1, max(self.shape) // (2 * side))
        shown = self.display(self.levels.to_floats(self.pixels[::step, ::step]))
        shown = rescale(shown, min(1, side / max(shown.shape[:2])))
        return shown.repeat(3 // shown.shape[2], axis=2)


class Rasters(Reader, frozen=True, dict=True):
    """Reads grey, colour and multi-channel pictures without resizing them."""

    dense: ClassVar[bool] = True
    gives: ClassVar[str] = "raster"
    portable: ClassVar[tuple[str, ...]] = ("page", "bits", "black", "white")

    bits: Bits | None = None
    black: Black | None = None
    white: White | None = None
    page: Annotated[int, setting("page of a multi-page TIFF, from 0", 0)] | None = None
    raw: Annotated[bool, setting("take values as stored, with no white level")] | None = None

    def __post_init__(self) -> None:
        check_range(self.black, self.white)

    @cached_property
    def _pictures(self) -> Pictures:
        return Pictures(bits=self.bits, black=self.black, white=self.white)

    def _pixels(self, source: Source) -> tuple[Array, bool]:
        """Checked pixels, and whether they are grey or RGB, perhaps with alpha."""
        if (pixels := decode_channels(source, self.page)) is not None:
            is_decoded = False
        else:
            pixels, is_decoded = as_array(source, self.page)
        pixels = pixels[..., None] if pixels.ndim == 2 else pixels
        if pixels.ndim != 3 or pixels.shape[2] > MAX_CHANNELS:
            raise MediaError(
                f"has the shape {pixels.shape}, not (height, width, up to {MAX_CHANNELS} channels)"
            )
        check_size(*pixels.shape[:2])
        check_numbers(pixels)
        is_rgba = pixels.shape[2] == 4 and pixels.dtype == np.uint8 and pixels[..., 3].min() == 255
        return pixels, is_decoded or is_rgba or pixels.shape[2] in (1, 3)

    def _raster(self, pixels: Array, is_picture: bool, pictures: Pictures, raw: bool) -> Raster:
        if raw:
            return Raster(without_alpha(pixels) if is_picture else pixels)
        if is_picture:
            return Raster(pixels, pictures.levels(pixels))
        return Raster(pixels, Levels(*value_range(pixels, self.black, self.white)))

    def read(self, source: Source) -> Raster:
        return self._raster(*self._pixels(source), self._pictures, bool(self.raw))

    def inspect(self, source: Source) -> ItemInfo:
        pixels, is_picture = self._pixels(source)
        unbounded = pixels.dtype.kind == "i" or pixels.itemsize > 2 or pixels.dtype.kind == "f"
        raw = (
            unbounded
            and not self.white
            and (pixels.dtype.kind != "f" or exceeds_unit_range(pixels))
        )
        statistics: Arrays = {"raw": np.array([raw])}
        if is_picture:
            statistics |= self._pictures.level_statistics(pixels)
        sample = self._raster(pixels, is_picture, self._pictures.suited_to(pixels), raw).overview()
        thumbnail, tint = thumbnail_of(sample - sample.min(axis=(0, 1)).clip(max=0))
        statistics |= tint | {"channels": np.array([sample.shape[2]])}
        return ItemInfo(digest_of(sample), thumbnail, pixels.shape[:2], statistics)

    def resolve(self, infos: Sequence[ItemInfo]) -> Self:
        counts = sorted({info.statistics["channels"].item() for info in infos})
        if len(counts) > 1 and counts != [1, 3]:
            raise InputError(
                f"the pictures have {counts[0]} to {counts[-1]} channels, which go on the last axis"
            )
        pictures = self._pictures.resolve(infos)
        raw = any(info.statistics["raw"].item() for info in infos) if self.raw is None else self.raw
        return replace(self, bits=pictures.bits, black=pictures.black, raw=raw)
