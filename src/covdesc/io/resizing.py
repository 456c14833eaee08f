"""One resampling rule for every number type: a triangle filter, widened to reduce."""

import math
from functools import lru_cache

import numpy as np

from covdesc._simd.compiler import kernel
from covdesc._simd.lanes import filled
from covdesc._simd.memory import aligned
from covdesc._simd.pointers import pointer, store_first
from covdesc._types import Array, Floats, Ints


@lru_cache(maxsize=64)
def _taps(before: int, after: int) -> tuple[Ints, Floats]:
    """For each new sample, the first old one that it draws on and the weights from there."""
    reach = max(1.0, before / after)
    count = min(before, 1 if before == after else math.ceil(2 * reach))
    centres = (np.arange(after) + 0.5) * before / after - 0.5
    first = (np.floor(centres - reach).astype(np.intp) + 1).clip(0, before - count)
    weights = np.maximum(0, 1 - abs(first[:, None] + np.arange(count) - centres[:, None]) / reach)
    return first, (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@kernel
def _resample(
    source: Array, tops: Ints, down: Floats, lefts: Ints, across: Floats, row: Floats, out: Floats
) -> None:
    channels, line = out.shape[2], pointer(row, 1)
    for y in range(out.shape[0]):
        for x in range(len(row)):
            line[x] = 0.0
        for t in range(down.shape[1]):
            pixels, weight = pointer(source, 1) + (tops[y] + t) * len(row), down[y, t]
            for x in range(len(row)):
                line[x] += weight * np.float32(pixels[x])
        for c in range(0, channels, 4):
            for x in range(out.shape[1]):
                start, sums = line + (lefts[x] * channels + c), filled(pointer(line, 4), 0.0)
                for t in range(across.shape[1]):
                    sums += pointer(start + t * channels, 4)[0] * across[x, t]
                target = pointer(out, 1) + ((y * out.shape[1] + x) * channels + c)
                store_first(pointer(target, 4), channels - c, sums)


def resize(pixels: Array, height: int, width: int, gain: float = 1.0) -> Floats:
    """`gain` times (height, width, channels) pixels, in float32 and at a new size."""
    if (height, width) == pixels.shape[:2]:
        out = aligned(pixels.shape, np.float32)
        return np.multiply(pixels, np.float32(gain), out=out, dtype=np.float32)
    native = pixels.dtype if pixels.dtype in (np.uint8, np.uint16) else np.float32
    source = np.ascontiguousarray(pixels, native).view()
    source.flags.writeable = False  # One compiled form serves writable arrays too.
    tops, down = _taps(len(source), height)
    out = aligned((height, width, source.shape[2]), np.float32)
    row = np.zeros(source[0].size + 4, np.float32)[:-4]  # The last pixel is read four wide.
    _resample(source, tops, down * np.float32(gain), *_taps(source.shape[1], width), row, out)
    return out


def rescale(pixels: Array, factor: float, gain: float = 1.0) -> Floats:
    height, width = (max(1, round(side * factor)) for side in pixels.shape[:2])
    return resize(pixels, height, width, gain)


def nearest(labels: Array, height: int, width: int) -> Array:
    """Values that must not be mixed, at a new size."""
    down, across = (
        (2 * np.arange(n) + 1) * old // (2 * n)
        for n, old in zip((height, width), labels.shape, strict=True)
    )
    return np.asarray(labels[np.ix_(down, across)])


def mirror_padded(picture: Floats, height: int, width: int) -> Floats:
    """A picture, continued all round by its mirror images to at least this size."""
    down, across = max(0, height - len(picture) + 1) // 2, max(0, width - picture.shape[1] + 1) // 2
    if not (down or across):
        return picture
    margins = (down, down), (across, across), (0, 0)
    return np.ascontiguousarray(np.pad(picture, margins, "symmetric"))
