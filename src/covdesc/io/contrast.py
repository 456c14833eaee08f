"""The RMS contrast of an item, which reveals blank frames from a dead or covered camera."""

import math
from collections.abc import Iterable, Iterator
from statistics import median
from typing import Any

import numpy as np

from covdesc._simd.compiler import kernel
from covdesc._types import Floats

LEAST_CONTRAST = 1e-4
"""Below this an item is blank, whatever the training items were like."""
_SAMPLES_ACROSS = 48


@kernel
def _deviation(pixels: Floats, down: int, across: int) -> float:
    """The greatest standard deviation of any channel, over a grid with these steps."""
    greatest = 0.0
    for channel in range(pixels.shape[2]):
        first, count, total, squares = np.float64(pixels[0, 0, channel]), 0, 0.0, 0.0
        for y in range(down // 2, pixels.shape[0], down):
            for x in range(across // 2, pixels.shape[1], across):
                value = pixels[y, x, channel] - first
                count, total, squares = count + 1, total + value, squares + value * value
        greatest = max(greatest, squares / count - (total / count) ** 2)
    return math.sqrt(greatest)


def contrast_of(picture: Floats) -> float:
    """The standard deviation over a grid of pixels, in the channel where it is greatest."""
    pixels = np.require(np.atleast_3d(picture), np.float32, ["C", "W"])
    found = _deviation(pixels, *(1 + side // _SAMPLES_ACROSS for side in picture.shape[:2]))
    # The grid can miss a small mark on a flat background, or alias with a pattern.
    return found if found > LEAST_CONTRAST else _deviation(pixels, 1, 1)


class ContrastMeter:
    """Passes a picture or a stream of frames through as `media`, and measures its contrast."""

    def __init__(self, media: Floats | Iterable[Floats]) -> None:
        self._found = [contrast_of(media)] if isinstance(media, np.ndarray) else []
        self.media: Any = media if self._found else self._metered(media)

    def _metered(self, frames: Iterable[Floats]) -> Iterator[Floats]:
        for frame in frames:
            self._found.append(contrast_of(frame))
            yield frame

    def contrast(self) -> float:
        """The contrast of the picture, or the median over a clip's frames so far."""
        return median(self._found)
