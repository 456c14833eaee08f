"""The channels that detection compares."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.pool import for_each, spans
from covdesc._types import Floats
from covdesc.features import basic
from covdesc.features.colour import intensity
from covdesc.features.filters import blur, gaussian
from covdesc.regions.moments import covariances
from covdesc.spd._stack import Stack

_ROWS_AT_ONCE = 64
_STRIP_PIXELS = 1 << 22


@dataclass(frozen=True)
class Channels:
    """R, G, B and four absolute derivatives, with x and y if there are `positions`."""

    positions: bool
    floor: float
    """Added to every variance. Differences below it count for little."""
    smoothing: float = 0.0
    shadow: float | None = None
    """If set, take log(value + shadow), so that a change of exposure only shifts the colours."""

    @property
    def dim(self) -> int:
        return basic.DIM + 2 * self.positions

    @property
    def margin(self) -> int:
        """How far from a pixel its channels look."""
        return 1 + len(gaussian(self.smoothing)) // 2

    def _prepared(self, picture: Floats, start: int, stop: int) -> Floats:
        radius = self.margin - 1
        rows = picture.take(np.arange(start - radius, stop + radius), axis=0, mode="clip")
        if radius:
            rows = blur(
                np.pad(rows, [(0, 0), (radius, radius), (0, 0)], "edge"), gaussian(self.smoothing)
            )
        return rows if self.shadow is None else np.log(rows.clip(0) + np.float32(self.shadow))

    def of(self, picture: Floats, start: int = 0, stop: int | None = None) -> Floats:
        """Of some rows of an RGB picture."""
        height, width = len(picture[start:stop]), picture.shape[1]
        out = np.empty((height, width, self.dim), np.float32)

        def fill(rows: slice) -> None:
            piece = self._prepared(picture, start + rows.start - 1, start + rows.stop + 1)
            basic.write_basic(piece, intensity(piece, margin=1), 1, 0, 1, out[rows])
            if self.positions:
                out[rows, :, -2], out[rows, :, -1] = np.arange(width), np.arange(height)[rows, None]

        for_each(fill, spans(height, _ROWS_AT_ONCE))
        return out

    def strips(self, scene: Floats, tallest: int, stride: int) -> Iterator[tuple[int, Floats]]:
        """The first row and the channels of strips that overlap so that each window lies in one."""
        step = max(_STRIP_PIXELS // scene.shape[1], tallest // 2, 1)
        step += -step % stride
        for top in range(0, max(1, len(scene) - tallest), step):
            yield top, self.of(scene, top, top + step + tallest)

    def stack(self, moments: Floats) -> Stack:
        packed = covariances(moments.reshape(-1, moments.shape[-1]), self.dim, floor=self.floor)
        return Stack.of_packed(packed, self.dim)


CHANNELS = {
    "robust": Channels(positions=True, floor=1e-3, smoothing=1.0, shadow=0.2),
    "tuzel": Channels(positions=True, floor=1e-6),
    "tsai": Channels(positions=False, floor=1e-6),
}


def channels_named(name: str) -> Channels:
    if name not in CHANNELS:
        raise InputError(f"unknown channels {name!r}; choose from {', '.join(CHANNELS)}")
    return CHANNELS[name]
