"""Black level, white level and bit depth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from covdesc._errors import InputError, MediaError
from covdesc._stage import setting
from covdesc._types import Array, Arrays, Floats
from covdesc._words import how_to_set

Bits = Annotated[int, setting("bits in use in 16-bit pictures", 8, 16)]
Black = Annotated[float, setting("black in float, signed or 32-bit data", -1e30, 1e30)]
White = Annotated[float, setting("white in float, signed or 32-bit data", 1e-30, 1e30)]

SENSOR_BITS = (8, 10, 12, 14, 16)
_STRIP_VALUES = 1 << 24
_OVERSHOOT = 0.05
"""How far resampling may have pushed a float picture out of its range."""


def is_16_bit(pixels: Array) -> bool:
    return pixels.dtype.kind == "u" and pixels.itemsize == 2


def exceeds_unit_range(pixels: Array) -> bool:
    return bool(pixels.min() < -_OVERSHOOT or pixels.max() > 1 + _OVERSHOOT)


def without_alpha(pixels: Array) -> Array:
    return pixels[..., : 3 if pixels.shape[2] > 2 else 1]


def check_range(black: float | None, white: float | None) -> None:
    if black is not None and black >= (white or 1):
        raise InputError(f"black must be below white, which is {white or 1:g}")


def signed_statistic(pixels: Array, white: float | None) -> Arrays:
    """The statistic "signed" for `resolve_black`, if the values run well below 0."""
    signed = white and pixels.dtype.kind in "if" and pixels.min() < -_OVERSHOOT * white
    return {"signed": np.ones(1, bool)} if signed else {}


def resolve_black(
    black: float | None, white: float | None, statistics: Sequence[Arrays]
) -> float | None:
    """The black level. If it is unset and any item is signed, it is minus the white level."""
    return -white if black is None and white and any("signed" in f for f in statistics) else black


def value_range(pixels: Array, black: float | None, white: float | None) -> tuple[float, float]:
    """Black and white: from the type if it is uint8, uint16 or bool, or else from the settings."""
    if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
        return 0.0, float(np.iinfo(pixels.dtype).max)
    if pixels.dtype.kind == "b":
        return 0.0, 1.0
    low, high, bottom, top = float(pixels.min()), float(pixels.max()), black or 0.0, white or 1.0
    slack = _OVERSHOOT * (top - bottom)
    if (white or pixels.dtype.kind == "f") and bottom - slack <= low and high <= top + slack:
        return bottom, top
    needed = {"black": f"{low:g}"} if low < bottom - slack else {}
    needed["white"] = f"{max(high, white or 0, 1e-30):g}"
    fault = f"outside the range {bottom:g} to {top:g}" if white else "so white is unknown"
    raise MediaError(
        f"holds {pixels.dtype} from {low:g} to {high:g}, {fault}; use uint8, uint16 or floats "
        f"from 0 to 1, or give the range of all your items: {how_to_set(needed)}"
    )


@dataclass(frozen=True)
class Levels:
    """How stored values become light from 0 to 1. They hold for any part of a picture."""

    black: float = 0.0
    white: float = 1.0
    ceiling: int | None = None
    """Stuck pixels are clipped to this."""
    has_alpha: bool = False
    opaque: float | None = None
    """The full value of alpha, if any pixel is below it."""

    def colours(self, pixels: Array) -> tuple[Array, float]:
        """The channels as seen against white, and the gain that takes them to [0, 1]."""
        colours = without_alpha(pixels) if self.has_alpha else pixels
        colours = colours if self.ceiling is None else np.minimum(colours, self.ceiling)
        colours = np.subtract(colours, self.black, dtype=np.float64) if self.black else colours
        gain = 1 / (self.white - self.black)
        if self.opaque is None:
            return colours, gain
        opacity = np.multiply(pixels[..., -1:], np.float32(1 / self.opaque), dtype=np.float32)
        return np.multiply(colours, np.float32(gain), dtype=np.float32) * opacity + (1 - opacity), 1

    def to_floats(self, pixels: Array) -> Floats:
        colours, gain = self.colours(pixels)
        return np.asarray(np.multiply(colours, np.float32(gain), dtype=np.float32))


def bits_in_use(colours: Array) -> tuple[int, int]:
    """The bit depths that hold 99% of a 16-bit picture's pixels, and all but a few of them.

    Those few pixels may be stuck, so they never decide the depth.
    """
    count, channels = colours[..., 0].size, colours.shape[2]
    few, peak = max(1, min(count // 100, 4 + count // 10_000)), colours.max()
    strips = np.array_split(colours, 1 + colours.size // _STRIP_VALUES)
    beyond = {
        b: sum(np.count_nonzero(strip >> b) for strip in strips) if int(peak) >> b else 0
        for b in SENSOR_BITS
    }
    bulk, highlights = (
        next(bits for bits in SENSOR_BITS if beyond[bits] <= allowed * channels)
        for allowed in (max(few, count // 100), few)
    )
    return bulk, highlights


def is_stretched_from_8_bits(colours: Array) -> bool:
    """Whether a 16-bit picture is an 8-bit one times 257, as editors export it."""
    sample = colours[:: 1 + len(colours) // 128, :: 1 + colours.shape[1] // 128]
    lit = sample[sample > 0]
    return len(lit) > 2 * colours.shape[2] and bool(np.mean(lit % 257 == 0) > 0.95)
