"""The RMS contrast of an item, which reveals blank frames from a dead or covered camera."""

from collections.abc import Iterable, Iterator
from statistics import median
from typing import Any

import numpy as np

from covdesc._types import Floats

LEAST_CONTRAST = 1e-4
"""Below this an item is blank, whatever the training items were like."""
_SAMPLES_ACROSS = 48


def _deviation(pixels: Floats) -> float:
    channels = pixels.reshape(pixels.shape[0] * pixels.shape[1], -1).T
    return float(np.ascontiguousarray(channels, float).std(axis=1).max())


def contrast_of(picture: Floats) -> float:
    """The standard deviation over a grid of pixels, in the channel where it is greatest."""
    down, across = (1 + side // _SAMPLES_ACROSS for side in picture.shape[:2])
    found = _deviation(picture[down // 2 :: down, across // 2 :: across])
    # The grid can miss a small mark on a flat background, or alias with a periodic pattern.
    return found if found > LEAST_CONTRAST else _deviation(picture)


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
