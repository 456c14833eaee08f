"""Linear filters over float32 arrays. They compute only where the taps fit, so pad first."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from covdesc._simd.compiler import helper, kernel
from covdesc._simd.lanes import FLOATS, filled
from covdesc._simd.memory import aligned
from covdesc._simd.pointers import Pointer, load_first, pointer, store_first
from covdesc._types import Floats, Ints

_RUN = 4 * FLOATS


@helper
def correlate_line(line: Pointer, offsets: Ints, taps: Floats, length: int, out: Pointer) -> None:
    """out[x] = sum over t of taps[t] line[x + offsets[t]]."""
    whole, rest = length - length % _RUN, length % _RUN
    for x in range(0, whole, _RUN):
        sums = filled(pointer(line, _RUN), 0.0)
        for t in range(len(taps)):
            sums += pointer(line + (x + offsets[t]), _RUN)[0] * taps[t]
        pointer(out + x, _RUN)[0] = sums
    if rest:
        sums = filled(pointer(line, _RUN), 0.0)
        for t in range(len(taps)):
            sums += load_first(pointer(line + (whole + offsets[t]), _RUN), rest) * taps[t]
        store_first(pointer(out + whole, _RUN), rest, sums)


@kernel
def _correlate(source: Floats, starts: Ints, offsets: Ints, taps: Floats, out: Floats) -> None:
    for r in range(len(out)):
        line = pointer(source, 1) + starts[r]
        correlate_line(line, offsets, taps, out.shape[1], pointer(out[r], 1))


def correlate(values: Floats, taps: Floats, axis: int, step: int = 1) -> Floats:
    """Slide `taps`, which lie `step` samples apart, along one axis."""
    values = np.ascontiguousarray(values, np.float32)
    before, length, after = values.shape[:axis], values.shape[axis], values.shape[axis + 1 :]
    inner, count = math.prod(after), max(0, length - (len(taps) - 1) * step)
    starts = np.arange(math.prod(before)) * (length * inner)
    out = aligned((*before, count, *after), np.float32)
    if out.size:
        offsets = np.arange(len(taps)) * (inner * step)
        _correlate(values.ravel(), starts, offsets, taps, out.reshape(len(starts), -1))
    return out


@dataclass(frozen=True)
class Stencil:
    """Taps at any offsets, of shape (taps, 3), in a volume."""

    offsets: Ints
    taps: Floats

    def __call__(self, volume: Floats, window: tuple[slice, ...] = (slice(None),) * 3) -> Floats:
        """Its sums wherever all taps fall in a window of a C-contiguous volume."""
        first, last, _ = np.transpose(
            [w.indices(n) for w, n in zip(window, volume.shape, strict=True)]
        )
        out = np.empty(last - first - np.ptp(self.offsets, axis=0), np.float32)
        steps = np.array([volume[0].size, volume.shape[2], 1])
        starts = np.add.outer(np.arange(len(out)) * steps[0], np.arange(out.shape[1]) * steps[1])
        offsets = (self.offsets - self.offsets.min(axis=0) + first) @ steps
        _correlate(volume.ravel(), starts.ravel(), offsets, self.taps, out.reshape(starts.size, -1))
        return out


@lru_cache(maxsize=64)
def gaussian(sigma: float) -> Floats:
    """Taps out to three standard deviations, summing to 1."""
    radius = math.ceil(3 * sigma)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / max(sigma, 1e-3)) ** 2)
    return np.asarray(taps / taps.sum(), np.float32)


@lru_cache(maxsize=256)
def _padding_index(length: int, margin: int, mode: Literal["symmetric", "reflect"]) -> Ints:
    return np.pad(np.arange(length), margin, mode)


def mirrored(
    values: Floats, margin: int, mode: Literal["symmetric", "reflect"] = "symmetric"
) -> Floats:
    """`np.pad` over the first two axes, without its overhead on small arrays."""
    down, across = (_padding_index(length, margin, mode) for length in values.shape[:2])
    return values.take(down, 0).take(across, 1)


def blurred(values: Floats, sigma: float) -> Floats:
    """A Gaussian blur over the first two axes, as if the array were mirrored beyond its edges."""
    taps = gaussian(sigma)
    return correlate(correlate(mirrored(values, len(taps) // 2), taps, 0), taps, 1)


def differences(padded: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Ix, Iy, Ixx and Iyy by central differences, inside a margin of one on the first two axes."""
    here = padded[1:-1, 1:-1]
    left = padded[1:-1, :-2]
    right = padded[1:-1, 2:]
    above = padded[:-2, 1:-1]
    below = padded[2:, 1:-1]
    return (
        (right - left) / 2,
        (below - above) / 2,
        right + left - 2 * here,
        below + above - 2 * here,
    )
