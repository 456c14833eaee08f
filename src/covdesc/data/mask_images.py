"""Masks and strokes from arrays, and from index, palette or colour images."""

import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from covdesc._errors import MediaError
from covdesc._types import Array
from covdesc.data.annotations import Coverage, Painting, Value
from covdesc.data.flat_colours import MAX_CLASSES, flat_colours, too_many_classes
from covdesc.data.pixel_labels import PixelLabels, histogram
from covdesc.io.levels import without_alpha
from covdesc.io.pictures import as_array, check_numbers
from covdesc.io.pixels import orientation_of, upright
from covdesc.io.rasters import Raster
from covdesc.io.sources import Source, naming

_LOSSY = {"JPEG", "MPO", "WEBP", "AVIF"}
_SMALL_INDEX = 32
_PAINT_CONTRAST = 40
_PROBED_PIXELS = 1 << 20


def _format_and_palette(source: Source) -> tuple[str | None, Array | None]:
    """A file's format, and its indices if it has a palette."""

    def indices(image: Image.Image) -> Array | None:
        return upright(np.asarray(image), orientation_of(image)) if image.mode == "P" else None

    if isinstance(source, Image.Image):
        return source.format, indices(source)
    if isinstance(source, Path | bytes):
        with (
            suppress(OSError),
            Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image,
        ):
            return image.format, indices(image)
    return None, None


def _indexed(values: Array) -> tuple[list[Value], Array]:
    """The distinct whole numbers, and each pixel's index into them."""
    if values.dtype == np.uint8:
        found = np.flatnonzero(histogram(values))
    else:
        found = np.union1d(values[:, 0], values[:, 1:][values[:, 1:] != values[:, :-1]])
    if (found % 1).any():
        raise MediaError("holds fractions; a mask has a whole number for each class")
    if len(found) > MAX_CLASSES:
        raise too_many_classes(len(found))
    indices = np.zeros(values.shape, np.uint8)
    for value in found[1:]:
        indices += values >= value
    return [v if isinstance(v, bool) else int(v) for v in found.tolist()], indices


def _value_of(rgba: Sequence[int]) -> Value:
    red, green, blue, alpha = map(int, rgba)
    return None if not alpha else red if red == green == blue else (red, green, blue)


def _as_rgba(pixels: Array) -> Array:
    """Paint that is less than half as opaque as the most opaque becomes (0, 0, 0, 0)."""
    pixels = pixels if pixels.dtype == np.uint8 else (pixels >> 8).astype(np.uint8)
    out = np.full((*pixels.shape[:2], 4), 255, np.uint8)
    out[..., :3] = without_alpha(pixels)
    if pixels.shape[2] in (2, 4):
        out.view(np.uint32)[pixels[..., -1] <= pixels[..., -1].max() // 2] = 0
    return out


def _erase_picture(rgba: Array, picture: Raster, lossy: bool) -> bool:
    """If the mask was painted over a copy of its picture, clear the rest, and say so."""
    from scipy.ndimage import maximum_filter

    def shown(rows: slice) -> Array:
        values = picture.display(picture.region(rows, slice(0, rgba.shape[1])))
        return np.rint(values * 255).astype(np.int16)

    height = max(1, _PROBED_PIXELS // rgba.shape[1])
    middle = slice(max(0, len(rgba) - height) // 2, min(len(rgba), (len(rgba) + height) // 2))
    theirs, ours = shown(middle)[..., 0], rgba[middle, :, 0].astype(np.int16)
    steps, own_steps = (a[:, 2:] - a[:, :-2] for a in (theirs, ours))
    alike = (abs(steps - own_steps) < abs(steps) / 2) & (
        abs(theirs - ours)[:, 1:-1] < _PAINT_CONTRAST
    )
    slight = (abs(steps) > 1) & (abs(steps) < _PAINT_CONTRAST)
    if np.sum(alike & slight) <= 0.15 * slight.sum() or slight.sum() < 100:
        return False
    for top in range(0, len(rgba), height):
        strip = rgba[top : top + height]
        gaps = abs(strip[..., :3] - shown(slice(top, top + len(strip)))).max(axis=2)
        strip[gaps <= _PAINT_CONTRAST] = 0
        if lossy:  # The paint has bled, so its edge is where it falls to half its strength.
            strip[2 * gaps < maximum_filter(gaps, 5)] = 0
    return True


@dataclass(frozen=True)
class MaskImage:
    source: Source
    coverage: Coverage

    def paths(self) -> list[Path]:
        return [self.source] if isinstance(self.source, Path) else []

    def read(self, shape: tuple[int, ...], picture: Callable[[], Raster]) -> Painting:
        with naming(
            f"has a mask, {paths[0]}, that" if (paths := self.paths()) else "has a mask that"
        ):
            pixels, is_file = as_array(self.source)
            pixels = pixels[..., None] if pixels.ndim == 2 else pixels
            if pixels.ndim != 3 or pixels.shape[2] > 4:
                raise MediaError(f"has the shape {pixels.shape}, not (height, width)")
            if pixels.shape[:2] != tuple(shape):
                raise MediaError(
                    f"is {pixels.shape[1]}x{pixels.shape[0]} pixels, but the picture is "
                    f"{shape[1]}x{shape[0]}"
                )
            check_numbers(pixels)
            return self._painting(pixels, is_file, picture)

    def _painting(self, pixels: Array, is_file: bool, picture: Callable[[], Raster]) -> Painting:
        file_format, palette = _format_and_palette(self.source)
        if pixels.dtype == bool and is_file:
            pixels = pixels * np.uint8(255)
        if pixels.shape[2] > 1 and pixels.dtype not in (np.uint8, np.uint16):
            raise MediaError(
                f"has {pixels.shape[2]} channels of {pixels.dtype}; colours need uint8"
            )
        lossy, is_small = file_format in _LOSSY, pixels[..., :3].max() <= _SMALL_INDEX
        if lossy and is_small and pixels[..., :3].any():
            raise MediaError(f"has small numbers, which {file_format} has mixed up; save it as PNG")
        if pixels.shape[2] == 1 and (not is_file or is_small or pixels.dtype != np.uint8):
            return self._exact(*_indexed(pixels[..., 0]))
        rgba = _as_rgba(pixels)
        is_overlay = int(np.count_nonzero(histogram(rgba[..., 0]))) > 16 and _erase_picture(
            rgba, picture(), lossy
        )
        colours, indices, approximate = flat_colours(rgba, lossy, is_overlay)
        values, numbers = list(map(_value_of, colours)), dict[Value, int]()
        if palette is not None and not (approximate or is_overlay):
            used, own = _indexed(palette)
            if len(used) > len(values) and not any(v is None for v in values):
                return self._exact(used, own)  # Its palette does not tell the classes apart.
            numbers = {v: int(palette[indices == k][0]) for k, v in enumerate(values)}
        return Painting(values, PixelLabels.of(indices), self.coverage, approximate, numbers)

    def _exact(self, values: list[Value], indices: Array) -> Painting:
        return Painting(values, PixelLabels.of(indices), self.coverage)
