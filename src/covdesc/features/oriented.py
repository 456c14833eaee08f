"""Sixteen rectified, steered Gaussian derivatives of the log intensity, pooled onto a grid.

The first 8 are slopes towards each multiple of 45 degrees. Then come dark lines at 4 angles, and
bright ones. So a turn by 45 degrees or a mirroring only permutes them.
"""

import math
from functools import cache, partial
from typing import Any

import numpy as np

from covdesc._runtime.pool import for_each, spans
from covdesc._simd.compiler import helper, kernel
from covdesc._simd.lanes import FLOATS, filled
from covdesc._simd.memory import aligned
from covdesc._simd.pointers import Pointer, pointer
from covdesc._types import Floats, Ints
from covdesc.features.colour import OPPONENTS, planes
from covdesc.features.filters import correlate_line

COUNT = 16
FAMILIES = (8, 4, 4)
"""How many angles each kind of channel has."""

_SIGMA, _RADIUS = 0.55, 2
_POOLING = 1.3
_SHADOW = 0.1
_STRIP_PIXELS = 1 << 17
_ORDERS = np.array([(0, 0, 1), (0, 1, 0), (0, 0, 2), (0, 1, 1), (0, 2, 0)])
_ORDERS = np.vstack([_ORDERS, [(plane, y, 1 - y) for plane in (1, 2) for y in (0, 1)]])
"""Plane and orders in y and x: Ix, Iy, Ixx, Ixy, Iyy, and the slopes of both opponent colours."""


@cache
def _derivative_taps() -> Floats:
    """Orders 0 to 2, each exact on polynomials and scaled by sigma to its order."""
    t = np.arange(-_RADIUS, _RADIUS + 1)
    bell = np.exp(-0.5 * (t / _SIGMA) ** 2)
    bell /= bell.sum()
    slope, bend = t * bell, (t**2 - t**2 @ bell) * bell
    taps = bell, slope * _SIGMA / (t @ slope), bend * 2 * _SIGMA**2 / (t**2 @ bend)
    return np.array(taps, np.float32)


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


@helper
def _respond(lines: Floats, width: int, steering: Floats, edges: Pointer, colours: Pointer) -> None:
    """From a row of each derivative to each pixel's 16 responses and 2 gradient strengths."""
    mixtures, down = pointer(steering, FLOATS), lines.shape[1]
    a, b, c, d, e = mixtures[0], mixtures[1], mixtures[2], mixtures[3], mixtures[4]
    for x in range(width):
        at = pointer(lines, 1) + x
        response = a * at[0] + b * at[down] + c * at[2 * down] + d * at[3 * down] + e * at[4 * down]
        edges[x] = max(response, 0.0)
    for k in range(2):
        dx, dy = pointer(lines[5 + 2 * k], 1), pointer(lines[6 + 2 * k], 1)
        for x in range(width):
            pointer(colours, 1)[2 * x + k] = np.sqrt(dx[x] * dx[x] + dy[x] * dy[x])


@helper
def _pool(
    line: Pointer, row: int, taps: Floats, stride: int, out: Pointer, shape: tuple[int, ...]
) -> None:
    """Add a row, pooled along its length, to each row of `out` whose taps reach it."""
    first, stop = max(0, (row - len(taps)) // stride + 1), min(shape[0], row // stride + 1)
    for x in range(shape[1] if first < stop else 0):
        even, odd = filled(line, 0.0), line[x * stride] * taps[0] * (len(taps) & 1)
        for t in range(len(taps) & 1, len(taps), 2):
            even += line[x * stride + t] * taps[t]
            odd += line[x * stride + t + 1] * taps[t + 1]
        for y in range(first, stop):
            out[y * shape[1] + x] += (even + odd) * taps[row - y * stride]


@kernel
def _pool_responses(
    source: Floats,
    offsets: Ints,
    derivatives: Floats,
    steering: Floats,
    poolings: tuple[tuple[int, int, Floats, Floats, Floats], ...],
    lines: Floats,
    room: Floats,
) -> None:
    """A row at a time. A pooling is its stride, the margin it skips, its taps and its outputs."""
    width, blurred = source.shape[2] - 2 * _RADIUS, pointer(lines[-1], 1)
    edges = pointer(room, FLOATS)
    colours = pointer(edges + width, 2)
    for y in range(source.shape[1] - 2 * _RADIUS):
        for k in range(len(_ORDERS)):
            plane, down, across = _ORDERS[k, 0], _ORDERS[k, 1], _ORDERS[k, 2]
            row = pointer(source[plane, y], 1)
            correlate_line(row, offsets[0], derivatives[down], source.shape[2], blurred)
            correlate_line(blurred, offsets[1], derivatives[across], width, pointer(lines[k], 1))
        _respond(lines, width, steering, edges, colours)
        for stride, skip, taps, responses, gradients in poolings:
            shape = responses.shape
            _pool(edges + skip, y - skip, taps, stride, pointer(responses, FLOATS), shape)
            _pool(colours + skip, y - skip, taps, stride, pointer(gradients, 2), shape)


def pooled_responses(picture: Floats, strides: tuple[int, ...]) -> list[tuple[Floats, Floats]]:
    """For each stride, the 16 responses and the 2 opponent colours' gradient strengths.

    Strides descend and divide the first.
    """
    (height, width, _), widest = picture.shape, strides[0]
    margin = (len(_pooling_taps(widest)) + widest) // 2
    shapes = [(-(-height // stride), -(-width // stride)) for stride in strides]
    outs = [(np.zeros((*s, COUNT), np.float32), np.zeros((*s, 2), np.float32)) for s in shapes]

    def pooling(rows: slice, stride: int, out: tuple[Floats, Floats]) -> Any:
        taps, part = _pooling_taps(stride), slice(rows.start // stride, -(-rows.stop // stride))
        return stride, margin - (len(taps) - stride) // 2, taps, out[0][part], out[1][part]

    def fill(rows: slice) -> None:
        source = planes(picture, OPPONENTS, rows, margin + _RADIUS)
        np.log(np.maximum(source[0], 0, out=source[0]) + np.float32(_SHADOW), out=source[0])
        length = source.shape[2]
        offsets = np.outer((length, 1), np.arange(2 * _RADIUS + 1))
        poolings = tuple(map(partial(pooling, rows), strides, outs))
        lines = np.empty((len(_ORDERS) + 1, length), np.float32)
        room = aligned((length, COUNT + 2), np.float32)
        _pool_responses(source, offsets, _derivative_taps(), _steering(), poolings, lines, room)

    for_each(fill, spans(height, widest * max(16, _STRIP_PIXELS // (widest * width))))
    return outs
