"""Sixteen rectified, steered Gaussian derivatives of the log intensity, pooled onto a grid.

The first 8 are slopes towards each multiple of 45 degrees. Then come dark lines at 4 angles, and
bright ones. So a turn by 45 degrees or a mirroring only permutes them.
"""

import math
from functools import cache

import numpy as np

from covdesc._runtime.pool import for_each, spans
from covdesc._simd.compiler import kernel
from covdesc._simd.lanes import FLOATS, filled
from covdesc._simd.pointers import pointer
from covdesc._types import Floats
from covdesc.features.colour import OPPONENTS, planes
from covdesc.features.filters import correlate

COUNT = 16
FAMILIES = (8, 4, 4)
"""How many angles each kind of channel has."""

_SIGMA, _RADIUS = 0.55, 2
_POOLING = 1.3
_SHADOW = 0.1
_STRIP_PIXELS = 1 << 16


@cache
def _derivative_taps() -> list[Floats]:
    """Orders 0 to 2, each exact on polynomials and scaled by sigma to its order."""
    t = np.arange(-_RADIUS, _RADIUS + 1)
    bell = np.exp(-0.5 * (t / _SIGMA) ** 2)
    bell /= bell.sum()
    slope, bend = t * bell, (t**2 - t**2 @ bell) * bell
    taps = bell, slope * _SIGMA / (t @ slope), bend * 2 * _SIGMA**2 / (t**2 @ bend)
    return [each.astype(np.float32) for each in taps]


@cache
def _steering() -> Floats:
    """The 16 channels as mixtures of Ix, Iy, Ixx, Ixy and Iyy."""
    c, s = np.cos(np.arange(8) * np.pi / 4), np.sin(np.arange(8) * np.pi / 4)
    lines = 2 * np.array([c * c, 2 * c * s, s * s])[:, :4]
    mixtures = np.zeros((5, COUNT), np.float32)
    mixtures[:2, :8], mixtures[2:, 8:12], mixtures[2:, 12:] = (c, s), lines, -lines
    return mixtures


@cache
def _pooling_taps(stride: int) -> Floats:
    sigma = math.sqrt(_POOLING**2 + (stride**2 - 1) / 6)
    length = stride + 2 * math.ceil(2.5 * sigma - stride / 2)
    taps = np.exp(-0.5 * ((np.arange(length) - (length - 1) / 2) / sigma) ** 2)
    return np.asarray(taps / taps.sum(), np.float32)


@kernel
def _steer_and_pool_rows(
    derivatives: tuple[Floats, ...], steering: Floats, taps: Floats, stride: int, out: Floats
) -> None:
    width, mixtures = out.shape[1], pointer(steering, FLOATS)
    a, b, c, d, e = mixtures[0], mixtures[1], mixtures[2], mixtures[3], mixtures[4]
    ix, iy = pointer(derivatives[0], 1), pointer(derivatives[1], 1)
    ixx = pointer(derivatives[2], 1)
    ixy = pointer(derivatives[3], 1)
    iyy = pointer(derivatives[4], 1)
    for r in range(len(out)):
        for x in range(width):
            sums = filled(a, 0.0)
            for t in range(len(taps)):
                at = (r * stride + t) * width + x
                response = a * ix[at] + b * iy[at] + c * ixx[at] + d * ixy[at] + e * iyy[at]
                sums += max(response, 0.0) * taps[t]
            pointer(out[r], FLOATS)[x] = sums


def pooled_responses(picture: Floats, strides: tuple[int, ...]) -> list[tuple[Floats, Floats]]:
    """For each stride, the 16 responses and the 2 opponent colours' gradient strengths.

    Strides descend and divide the first.
    """
    (height, width, _), widest, (bell, slope, bend) = picture.shape, strides[0], _derivative_taps()
    margin = (len(_pooling_taps(widest)) + widest) // 2
    shapes = [(-(-height // stride), -(-width // stride)) for stride in strides]
    outs = [(np.empty((*s, COUNT), np.float32), np.empty((*s, 2), np.float32)) for s in shapes]

    def fill(rows: slice) -> None:
        source = planes(picture, OPPONENTS, rows, margin + _RADIUS)
        np.log(np.maximum(source[0], 0, out=source[0]) + np.float32(_SHADOW), out=source[0])
        smooth, sloped = correlate(source, bell, 1), correlate(source, slope, 1)
        dx, dy = correlate(smooth, slope, 2), correlate(sloped, bell, 2)
        bent = correlate(source[0], bend, 0)
        seconds = (
            correlate(smooth[0], bend, 1),
            correlate(sloped[0], slope, 1),
            correlate(bent, bell, 1),
        )
        colours = np.sqrt(dx[1:] * dx[1:] + dy[1:] * dy[1:])
        for stride, (responses, gradients) in zip(strides, outs, strict=True):
            taps, part = _pooling_taps(stride), slice(rows.start // stride, -(-rows.stop // stride))
            skip, (count, across, _) = margin - (len(taps) - stride) // 2, responses[part].shape
            pooled = np.empty((count, dx.shape[2], COUNT), np.float32)
            derivatives = tuple(plane[skip:] for plane in (dx[0], dy[0], *seconds))
            _steer_and_pool_rows(derivatives, _steering(), taps, stride, pooled)
            responses[part] = correlate(pooled[:, skip:], taps, 1, stride)[:, :across]
            blurred = correlate(correlate(colours[:, skip:], taps, 1, stride), taps, 2)
            gradients[part] = np.moveaxis(blurred[:, :count, skip::stride][..., :across], 0, -1)

    for_each(fill, spans(height, widest * max(16, _STRIP_PIXELS // (widest * width))))
    return outs
