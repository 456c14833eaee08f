"""The channels that detection compares."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.pool import for_each, spans
from covdesc._types import Floats
from covdesc.features.basic import write_basic
from covdesc.features.colour import OPPONENTS, intensity, planes
from covdesc.features.filters import correlate, differences, gaussian
from covdesc.regions.moments import covariances
from covdesc.spd.packed import Stack

_PIXELS_AT_ONCE = 1 << 15
_STRIP_PIXELS = 1 << 22
_SHADOW, _EDGE = 0.2, 0.03
_COLOURS = OPPONENTS * np.array([[0.2], [0.4], [0.4]], np.float32)


def _plain(picture: Floats, rows: slice, out: Floats) -> None:
    """R, G, B, |Ix|, |Iy|, |Ixx| and |Iyy|."""
    first = max(rows.start - 1, 0)
    piece = picture[first : rows.stop + 1]
    write_basic(piece, intensity(piece, margin=1), rows.start - first, 0, 1, out)


def _robust(picture: Floats, rows: slice, out: Floats) -> None:
    """The same after a blur, with two changes and the signed Ix and Iy.

    Logarithms turn a change of exposure into a shift, and derivatives saturate, so that an outline
    counts the same against any background.
    """
    taps = gaussian(1.0)
    rgb = planes(picture, np.eye(3, dtype=np.float32), rows, 1 + len(taps) // 2)
    logs = np.log(correlate(correlate(rgb, taps, 1), taps, 2).clip(0) + np.float32(_SHADOW))
    colours = np.einsum("kc,cyx->kyx", _COLOURS, logs)
    dx, dy, dxx, dyy = differences(colours[0] / _COLOURS[0].sum())
    gain = _EDGE / (np.sqrt(dx * dx + dy * dy) + _EDGE)
    sizes = (abs(d) * (3 * gain) for d in (dx, dy, dxx, dyy))
    for k, plane in enumerate([*colours[:, 1:-1, 1:-1], *sizes, 5 * gain * dx, 5 * gain * dy]):
        out[..., k] = plane


@dataclass(frozen=True)
class Channels:
    write: Callable[[Floats, slice, Floats], None]
    count: int
    """Of those that `write` fills."""
    positions: bool
    """Whether x and y follow them."""
    margin: int = 1
    """How far from a pixel its channels look."""
    rim: float = 0.0
    """The share of a window on each side to leave out as likely background."""
    floor: float = 1e-6
    """Added to every variance. Differences below it count for little."""
    mean_weight: float = 0.0

    @property
    def dim(self) -> int:
        return self.count + 2 * self.positions

    def of(self, picture: Floats, start: int = 0, stop: int | None = None) -> Floats:
        """Of some rows of an RGB picture."""
        height, width = len(picture[start:stop]), picture.shape[1]
        out = np.empty((height, width, self.dim), np.float32)

        def fill(rows: slice) -> None:
            self.write(picture, slice(start + rows.start, start + rows.stop), out[rows])
            if self.positions:
                out[rows, :, -2], out[rows, :, -1] = np.arange(width), np.arange(height)[rows, None]

        for_each(fill, spans(height, max(32, _PIXELS_AT_ONCE // width)))
        return out

    def strips(self, scene: Floats, tallest: int, stride: int) -> Iterator[tuple[int, Floats]]:
        """The first row and the channels of strips that overlap so that each window lies in one."""
        step = max(_STRIP_PIXELS // scene.shape[1], tallest // 2, 1)
        step += -step % stride
        step = len(scene) if step + 2 * tallest > len(scene) else step  # Two would be no smaller.
        for top in range(0, max(1, len(scene) - tallest), step):
            yield top, self.of(scene, top, top + step + tallest)

    def stack(self, moments: Floats) -> Stack:
        rows = moments.reshape(-1, moments.shape[-1])
        packed = covariances(rows, self.dim, 0, self.floor, self.mean_weight, self.count)
        return Stack.of_packed(packed, self.dim + (self.mean_weight > 0))


CHANNELS = {
    "robust": Channels(_robust, 9, positions=True, margin=4, rim=0.1, floor=1e-3, mean_weight=1),
    "tuzel": Channels(_plain, 7, positions=True),
    "tsai": Channels(_plain, 7, positions=False),
}


def channels_named(name: str) -> Channels:
    if not isinstance(name, str) or name not in CHANNELS:
        raise InputError(f"unknown channels {name!r}; choose from {', '.join(CHANNELS)}")
    return CHANNELS[name]
