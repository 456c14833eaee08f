"""Sixteen rectified, steered Gaussian derivatives of the log intensity, pooled onto a grid.

The first 8 are first derivatives towards each multiple of 45 degrees. Then come second derivatives
for dark lines at 4 angles, and for bright ones. So a rotation by 45 degrees or a mirroring only
permutes them.

Since max(s, 0) = (|s| + s) / 2 and pooling is linear, only 8 magnitudes and the 5 derivatives are
pooled. With the 2 colour gradients, that makes 15 planes, which the kernel takes in columns of 16
pixels so that all it holds stays in the first-level cache.
"""

import math
from functools import cache, partial
from typing import Any

import numpy as np

from covdesc._runtime.pool import for_each, spans
from covdesc._simd.compiler import helper, kernel
from covdesc._simd.groups import transposed_rows
from covdesc._simd.lanes import FLOATS, Lanes, filled, join, split
from covdesc._simd.memory import aligned, zeros
from covdesc._simd.pointers import Pointer, pointer
from covdesc._types import Floats
from covdesc.features.colour import OPPONENTS, SHADOW, planes

COUNT = 16
FAMILIES = (8, 4, 4)
"""How many angles each kind of channel has."""

_SIGMA, _RADIUS = 0.55, 2
_POOLING = 1.3
_STRIP_PIXELS = 100_000
_FILTERED_ROWS, _PLANE_ROWS, _POOLED_COLUMNS = 8, 16, 32
"""The lengths of the kernel's ring buffers: powers of 2 that hold the longest filter."""
_HALF, _TILE = 8 * FLOATS, 16 * FLOATS
_ROOT_HALF = math.sqrt(0.5)


def _derivative_taps() -> Floats:
    """Orders 0 to 2, each exact on polynomials and scaled by sigma to its order."""
    t = np.arange(-_RADIUS, _RADIUS + 1)
    bell = np.exp(-0.5 * (t / _SIGMA) ** 2)
    bell /= bell.sum()
    slope, bend = t * bell, (t**2 - t**2 @ bell) * bell
    taps = bell, slope * _SIGMA / (t @ slope), bend * 2 * _SIGMA**2 / (t**2 @ bend)
    return np.array(taps, np.float32)


def _steering() -> Floats:
    """The 16 channels as mixtures of Ix, Iy, Ixx, Ixy and Iyy."""
    c, s = np.cos(np.arange(8) * np.pi / 4), np.sin(np.arange(8) * np.pi / 4)
    lines = 2 * np.array([c * c, 2 * c * s, s * s])[:, :4]
    mixtures = np.zeros((5, COUNT), np.float32)
    mixtures[:2, :8], mixtures[2:, 8:12], mixtures[2:, 12:] = (c, s), lines, -lines
    return mixtures


_TAPS, _STEERING = _derivative_taps(), _steering()


@cache
def _pooling_taps(stride: int) -> Floats:
    sigma = math.sqrt(_POOLING**2 + (stride**2 - 1) / 6)
    length = stride + 2 * math.ceil(2.5 * sigma - stride / 2)
    taps = np.exp(-0.5 * ((np.arange(length) - (length - 1) / 2) / sigma) ** 2)
    return np.asarray(taps / taps.sum(), np.float32)


@helper
def _derivatives(a: Lanes, b: Lanes, c: Lanes, d: Lanes, e: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Orders 0 to 2 at the middle of five neighbours. The compiler drops those that go unused."""
    outer, inner = a + e, b + d
    return (
        outer * _TAPS[0, 0] + inner * _TAPS[0, 1] + c * _TAPS[0, 2],
        (e - a) * _TAPS[1, 4] + (d - b) * _TAPS[1, 3],
        outer * _TAPS[2, 0] + inner * _TAPS[2, 1] + c * _TAPS[2, 2],
    )


@helper
def _along_x(at: Pointer) -> tuple[Lanes, Lanes, Lanes]:
    a, b, c = pointer(at, FLOATS)[0], pointer(at + 1, FLOATS)[0], pointer(at + 2, FLOATS)[0]
    return _derivatives(a, b, c, pointer(at + 3, FLOATS)[0], pointer(at + 4, FLOATS)[0])


@helper
def _along_y(rows: tuple[Pointer, ...], k: int) -> tuple[Lanes, Lanes, Lanes]:
    return _derivatives(rows[0][k], rows[1][k], rows[2][k], rows[3][k], rows[4][k])


@helper
def _filtered_row(filtered: Pointer, y: int) -> Pointer:
    return filtered + 8 * (y & _FILTERED_ROWS - 1)


@helper
def _write_planes(filtered: Pointer, top: int, out: Pointer) -> None:
    """From five rows that are filtered along x, to one row of each of the 15 planes."""
    rows = (
        _filtered_row(filtered, top),
        _filtered_row(filtered, top + 1),
        _filtered_row(filtered, top + 2),
        _filtered_row(filtered, top + 3),
        _filtered_row(filtered, top + 4),
    )
    (_, y, yy), (x, xy, _), (xx, _, _) = _along_y(rows, 0), _along_y(rows, 1), _along_y(rows, 2)
    out[0], out[1] = abs(x), abs(x + y) * _ROOT_HALF
    out[2], out[3] = abs(y), abs(y - x) * _ROOT_HALF
    out[4], out[5] = abs(xx + xx), abs(xx + yy + xy * 2.0)
    out[6], out[7] = abs(yy + yy), abs(xx + yy - xy * 2.0)
    out[8], out[9], out[10], out[11], out[12] = x, y, xx, xy, yy
    for k in range(2):
        down, across = _along_y(rows, 3 + 2 * k)[1], _along_y(rows, 4 + 2 * k)[0]
        out[14 + k] = math.sqrt(down * down + across * across)


@helper
def _pool_along_y(rows: Pointer, top: int, taps: Floats, out: Pointer) -> None:
    """Pool each plane, and transpose so that each of the 16 pixels has its planes together."""
    for half in range(2):
        sums = filled(pointer(rows, _HALF), 0.0)
        for t in range(len(taps)):
            sums += pointer(rows, _HALF)[2 * (top + t & _PLANE_ROWS - 1) + half] * taps[t]
        pointer(out, _HALF)[half] = sums
    tile = pointer(out, _TILE)
    tile[0] = join(transposed_rows(split(tile[0], FLOATS)))


@helper
def _pool_along_x(columns: Pointer, left: int, taps: Floats) -> Lanes:
    sums = filled(columns, 0.0)
    for t in range(len(taps)):
        sums += columns[left + t & _POOLED_COLUMNS - 1] * taps[t]
    return sums


@helper
def _rectified(pooled: Lanes, steering: Pointer) -> Lanes:
    (slopes, lines, _, _), each = split(pooled, 4), split(pooled, FLOATS)
    signed = steering[0] * each[8] + steering[1] * each[9] + steering[2] * each[10]
    signed += steering[3] * each[11] + steering[4] * each[12]
    return max((join((slopes, slopes, lines, lines)) + signed) * 0.5, 0.0)


@kernel
def _pool_responses(
    source: Floats,
    steering: Floats,
    poolings: tuple[tuple[int, int, Floats, Floats, Floats, Floats], ...],
    room: Floats,
) -> None:
    """Each pooling is log2(stride), the margin that it skips, its taps, a buffer and 2 outputs."""
    height, length = source.shape[1:]
    filtered = pointer(room, FLOATS)
    rows = filtered + 8 * _FILTERED_ROWS
    for left in range(0, length - 2 * _RADIUS, FLOATS):
        for y in range(height):
            at, to = pointer(source, 1) + (y * length + left), _filtered_row(filtered, y)
            to[0], to[1], to[2] = _along_x(at)
            to[3], to[4], _ = _along_x(at + height * length)
            to[5], to[6], _ = _along_x(at + 2 * height * length)
            row = y - 2 * _RADIUS
            if row < 0:
                continue
            _write_planes(filtered, row, rows + FLOATS * (row & _PLANE_ROWS - 1))
            for shift, skip, taps, buffer, responses, gradients in poolings:
                reach = skip + len(taps) - 1
                sample = (row - reach) >> shift
                if sample << shift != row - reach or not 0 <= sample < len(responses):
                    continue
                columns = pointer(buffer, FLOATS) + sample * _POOLED_COLUMNS
                width = gradients.shape[1]
                _pool_along_y(rows, row + 1 - len(taps), taps, columns + (left & FLOATS))
                first, stop = -(reach - left >> shift), -(reach - left - FLOATS >> shift)
                for x in range(max(0, first), min(width, stop)):
                    pooled = _pool_along_x(columns, skip + (x << shift), taps)
                    n = sample * width + x
                    pointer(responses, FLOATS)[n] = _rectified(pooled, pointer(steering, FLOATS))
                    pointer(gradients, 2)[n] = split(pooled, 8)[7]


def pooled_responses(picture: Floats, strides: tuple[int, ...]) -> list[tuple[Floats, Floats]]:
    """For each stride, the 16 responses and the 2 opponent colours' gradient magnitudes.

    Strides descend, and are 4, 2 or 1.
    """
    (height, width, _), widest = picture.shape, strides[0]
    margin = (len(_pooling_taps(widest)) + widest) // 2
    shapes = [(-(-height // stride), -(-width // stride)) for stride in strides]
    outs = [(aligned((*s, COUNT), np.float32), aligned((*s, 2), np.float32)) for s in shapes]

    def pooling(rows: slice, stride: int, out: tuple[Floats, Floats]) -> Any:
        taps, part = _pooling_taps(stride), slice(rows.start // stride, -(-rows.stop // stride))
        buffer = aligned((part.stop - part.start, _POOLED_COLUMNS, FLOATS), np.float32)
        skip = margin - (len(taps) - stride) // 2
        return stride.bit_length() - 1, skip, taps, buffer, out[0][part], out[1][part]

    def fill(rows: slice) -> None:
        source = planes(picture, OPPONENTS, rows, margin + _RADIUS)
        source[0] += np.float32(SHADOW)
        np.log(np.maximum(source[0], np.float32(SHADOW), out=source[0]), out=source[0])
        room = zeros((8 * _FILTERED_ROWS + FLOATS * _PLANE_ROWS, FLOATS), np.float32)
        _pool_responses(
            source, _STEERING, tuple(map(partial(pooling, rows), strides, outs, strict=True)), room
        )

    for_each(fill, spans(height, widest * max(16, _STRIP_PIXELS // (widest * width))))
    return outs
