"""Oriented responses, colour and ridges at every octave of a picture, a tile at a time.

Octave k has a node for each 4x4 pixels of the picture halved k times. Its features come from that
level of the pyramid and the next two.
"""

import math
from dataclasses import dataclass
from itertools import product
from typing import Annotated, ClassVar, Self

import numpy as np
from msgspec.structs import replace

from covdesc._errors import MediaError
from covdesc._runtime.pool import for_each, spans
from covdesc._simd.compiler import kernel
from covdesc._simd.memory import aligned
from covdesc._simd.pointers import pointer
from covdesc._stage import setting, stored
from covdesc._types import Arrays, Floats, Ints
from covdesc._words import counted
from covdesc.features.base import Features
from covdesc.features.colour import OPPONENTS, SHADOW
from covdesc.features.lines import RIDGE_ANGLES, RIDGE_MARGIN, write_ridges
from covdesc.features.oriented import COUNT, pooled_responses
from covdesc.io.pictures import LUMA
from covdesc.io.rasters import Raster
from covdesc.io.resizing import resize

type Window = tuple[slice, slice]

STRIDE = 4
"""Pixels between the nodes of octave 0."""
MAX_CHANNELS = 32

_LEVELS = 3
RESPONSES = _LEVELS * COUNT
_MEAN_LEVEL, _EXPOSURE_PIXELS = 0.43, 1 << 14
_COARSEST_SIDE = 90
"""The last octave is that of a picture of at least this square's area."""
_TILE_NODES, _MARGIN = 128, 8
_STRIP_PIXELS = 1 << 19
_RESPONSE_GAIN, _COLOUR_GAIN, _ROOT_OFFSET = 3.0, 0.15, 0.003


class Octaves(Features, frozen=True):
    """Oriented responses, colour and ridges, from full size down to about 128 pixels."""

    dense: ClassVar[bool] = True
    one_class: ClassVar[bool] = True
    takes: ClassVar[str] = "raster"

    finest: Annotated[int, setting("0 is full size; each step halves the resolution", 0, 8)] = 0
    octaves: Annotated[int, setting("how many sizes are inspected", 1, 10)] | None = None

    def resolve(self, typical_side: float) -> Self:
        count = int(math.log2(max(typical_side / _COARSEST_SIDE, 2))) + 1 - self.finest
        return replace(self, octaves=self.octaves or max(1, count))

    @property
    def numbers(self) -> range:
        return range(self.finest, self.finest + (self.octaves or 1))


@dataclass(frozen=True)
class Tone:
    """An affine map that takes each channel of the training pictures to about 0 to 1."""

    black: Floats
    span: Floats

    @classmethod
    def of(cls, channels: int, samples: list[Floats]) -> Self:
        """`samples` are given only for raw values, which have no white level."""
        low, high = np.zeros(channels, np.float32), np.ones(channels, np.float32)
        if samples:
            rows = np.vstack(
                [
                    np.broadcast_to(s, (*s.shape[:2], channels)).reshape(-1, channels)
                    for s in samples
                ]
            )
            low, high = np.quantile(rows, [0.001, 0.999], axis=0).astype(np.float32)
            # Room below the lowest value keeps a dent from being clipped by the logarithm.
            low = np.where(
                low > 0.2 * high, low - (high - low), np.minimum(0, 2 * low - high) * (low < 0)
            )
        return cls(low, np.where(high > low, high - low, np.float32(1)))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        black = stored(arrays, "black", np.float32, None)
        return cls(black, stored(arrays, "span", np.float32, len(black)))

    def as_arrays(self) -> Arrays:
        return dict(vars(self))

    def __call__(self, values: Floats, gain: float = 1.0) -> Floats:
        given, wanted = values.shape[2], len(self.black)
        if (given, wanted) == (3, 1):
            values = (values @ LUMA)[..., None]
        elif (given, wanted) == (1, 3):
            values = values.repeat(3, axis=2)
        elif given != wanted:
            raise MediaError(f"has {counted(given, 'channel')}, but training had {wanted}")
        if self.black.any() or np.ptp(self.span):
            return np.asarray((values - self.black) * (np.float32(gain) / self.span))
        return np.asarray(values * np.float32(gain / self.span[0]))


def texture_channels(channels: int) -> int:
    """How many features come before the ridges, for a picture of so many channels."""
    return RESPONSES + channels + 2 * _LEVELS * (channels == 3)


def intensity_of(values: Floats) -> Floats:
    count = values.shape[2]
    if count == 1:
        return values[..., 0]
    return np.asarray(values @ (LUMA if count == 3 else np.full(count, 1 / count, np.float32)))


def tiles_of(shape: tuple[int, ...]) -> list[Window]:
    """Tiles of nodes, all of about one size."""
    rows, columns = (spans(side, -(-side // -(-side // _TILE_NODES))) for side in shape[:2])
    return list(product(rows, columns))


def _grown(window: Window, margin: int, shape: tuple[int, ...]) -> tuple[Window, Window]:
    """A window with its margin inside the picture, and where the window lies in that."""
    (top, left), (rows, columns) = (max(0, part.start - margin) for part in window), window
    outer = (
        slice(top, min(shape[0], rows.stop + margin)),
        slice(left, min(shape[1], columns.stop + margin)),
    )
    return outer, (
        slice(rows.start - top, rows.stop - top),
        slice(columns.start - left, columns.stop - left),
    )


@kernel
def _write_responses(
    responses: Floats,
    gradients: Floats,
    top: int,
    left: int,
    rooted: bool,
    first: int,
    gradient_at: int,
    out: Floats,
) -> None:
    """Copy a window of responses to the channels from `first`, and perhaps the colour gradients."""
    for y in range(out.shape[0]):
        source = pointer(responses[top + y, left], COUNT)
        pairs = pointer(gradients[top + y, left], 2)
        for x in range(out.shape[1]):
            to = pointer(out[y, x], 1)
            value = math.sqrt(source[x] + _ROOT_OFFSET) if rooted else source[x] * _RESPONSE_GAIN
            pointer(to + first, COUNT)[0] = value
            if gradient_at >= 0:
                pointer(to + gradient_at, 2)[0] = pairs[x]


@dataclass(frozen=True, eq=False)
class Exposed:
    """A picture at a fixed mean exposure, and perhaps moved back to where a reference lies."""

    raster: Raster
    tone: Tone
    gain: float
    shift: tuple[int, int] = (0, 0)
    backdrop: Floats | None = None
    """The reference at any size. It fills what the shift brings in from beyond the picture."""

    @classmethod
    def of(cls, raster: Raster, tone: Tone) -> Self:
        step = 1 + math.isqrt(math.prod(raster.shape) // _EXPOSURE_PIXELS) | 1
        mean = float(tone(raster.levels.to_floats(raster.pixels[::step, ::step])).mean())
        return cls(raster, tone, _MEAN_LEVEL / max(mean, 1e-4))

    @property
    def shape(self) -> tuple[int, int]:
        return self.raster.shape

    def toned(self, values: Floats) -> Floats:
        return self.tone(values, self.gain)

    def _backdrop_at(self, ys: Ints, xs: Ints) -> Floats:
        """Its bilinear interpolation on a grid of pixels."""
        assert self.backdrop is not None
        values = self.backdrop
        for axis, pixels in sorted(enumerate((ys, xs)), key=lambda pair: len(pair[1])):
            count = values.shape[axis]
            at = ((pixels + 0.5) * count / self.shape[axis] - 0.5).clip(0, count - 1)
            share = np.expand_dims(at % 1, (1 - axis, 2)).astype(np.float32)
            before, after = (values.take(f(at).astype(int), axis) for f in (np.floor, np.ceil))
            values = before + share * (after - before)
        return values

    def region(self, rows: slice, columns: slice) -> Floats:
        moved = [
            slice(p.start + by, p.stop + by)
            for p, by in zip((rows, columns), self.shift, strict=True)
        ]
        values = self.toned(self.raster.region(*moved))
        if any(self.shift):
            ys, xs = (np.arange(part.start, part.stop) for part in (rows, columns))
            down, across = (
                (at + by < 0) | (at + by >= side)
                for at, by, side in zip((ys, xs), self.shift, self.shape, strict=True)
            )
            values[down] = self._backdrop_at(ys[down], xs)
            values[:, across] = self._backdrop_at(ys, xs[across])
        return values


class ImagePyramid:
    """A picture, halved again and again. Full size is never copied."""

    def __init__(self, picture: Exposed, last_octave: int) -> None:
        self.picture, self.raster = picture, picture.raster
        self._reduced = list[Floats]()
        for level in range(last_octave + _LEVELS - 1):
            self._reduced.append(self._halved(level))

    def _shape(self, level: int) -> tuple[int, int]:
        """Sides round down, since a sample of fewer pixels is noisier, and would raise an alarm."""
        height, width = self.picture.shape
        return max(1, height >> level), max(1, width >> level)

    def shape(self, octave: int) -> tuple[int, int]:
        """The rows and columns of an octave's nodes."""
        return self._shape(octave + _LEVELS - 1)

    def level(self, level: int) -> Floats:
        """A whole level. Only level 0 is copied."""
        if level:
            return self._reduced[level - 1]
        return self.picture.region(slice(0, self.picture.shape[0]), slice(0, self.picture.shape[1]))

    def _values(self, level: int, rows: slice, columns: slice) -> Floats:
        """The slices may reach beyond a side that has only one sample."""
        if not level:
            return self.picture.region(rows, columns)
        values = self._reduced[level - 1][rows, columns]
        lacking = [
            (0, part.stop - part.start - n)
            for part, n in zip((rows, columns), values.shape, strict=False)
        ]
        return np.pad(values, [*lacking, (0, 0)], "edge") if np.any(lacking) else values

    def _halved(self, level: int) -> Floats:
        height, width = self._shape(level + 1)
        out = np.empty((height, width, len(self.picture.tone.black)), np.float32)

        def fill(rows: slice) -> None:
            (outer, _), (inner, _) = _grown((rows, slice(0, width)), 1, out.shape)
            values = self._values(
                level, slice(2 * outer.start, 2 * outer.stop), slice(0, 2 * width)
            )
            out[rows] = resize(values, outer.stop - outer.start, width)[inner]

        for_each(fill, spans(height, max(8, _STRIP_PIXELS // (4 * width))))
        return out

    def _responses(
        self, level: int, stride: int, window: Window, shape: tuple[int, int]
    ) -> tuple[Floats, Floats, tuple[int, int]]:
        """Of a window and its margin, and where the window starts in them."""
        outer, inner = _grown(window, _MARGIN // stride + 1, shape)
        # The last node's filters also reach the samples that are left over beyond it.
        sides = zip(outer, shape, self._shape(level), strict=True)
        parts = (slice(stride * p.start, stride * p.stop if p.stop < m else n) for p, m, n in sides)
        values = self._values(level, *parts)
        rgb = values if values.shape[2] == 3 else intensity_of(values)[..., None]
        ((responses, gradients),) = pooled_responses(np.ascontiguousarray(rgb), (stride,))
        return responses, gradients, (inner[0].start, inner[1].start)

    def features(self, octave: int, window: Window, rooted: bool = False) -> Floats:
        """Of shape (rows, columns, features): responses, colour, and then the ridges."""
        shape, nodes = self.shape(octave), self.level(octave + _LEVELS - 1)
        own, channels = nodes[window], nodes.shape[2]
        out = aligned((*own.shape[:2], texture_channels(channels) + RIDGE_ANGLES), np.float32)
        for k in range(_LEVELS):
            responses, gradients, corner = self._responses(octave + k, STRIDE >> k, window, shape)
            gradient_at = RESPONSES + 3 + 2 * k if channels == 3 else -1
            _write_responses(responses, gradients, *corner, rooted, k * COUNT, gradient_at, out)
        colour = own @ OPPONENTS.T if channels == 3 else own
        out[..., RESPONSES : RESPONSES + channels] = colour * np.float32(_COLOUR_GAIN)
        outer, inner = _grown(window, RIDGE_MARGIN, shape)
        write_ridges(np.log(intensity_of(nodes[outer]).clip(0) + np.float32(SHADOW)), inner, out)
        return out
