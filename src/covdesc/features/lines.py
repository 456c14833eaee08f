"""Integration along straight lines, which lifts a long faint crack above the noise around it."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from covdesc._simd.compiler import kernel
from covdesc._simd.lanes import FLOATS, largest
from covdesc._simd.pointers import load_first, pointer
from covdesc._types import Array, Floats, Ints
from covdesc.features.filters import blurred, correlate_line, mirrored

RIDGE_ANGLES = 24
_RIDGE_RADIUS, _RIDGE_GAP, _RIDGE_SIGMA = 16, 2, 0.6
RIDGE_MARGIN = _RIDGE_RADIUS + 2 * _RIDGE_GAP
"""Samples around a node that its ridge responses depend on."""
_BALANCE = np.float32(0.8)
"""How much of the gap between a segment's halves is taken off, so that a spot casts no rays."""
_POOL_ANGLES, _POOL_RADIUS = 8, 4
_RIDGE_LANES = 2 * FLOATS


@cache
def _segments(angles: int, radius: int) -> tuple[Ints, Floats, Ints, Array]:
    """Digital line segments end to end: their (y, x) offsets, taps, bounds and steepness."""
    points = []
    for angle in np.arange(angles) * np.pi / angles:
        direction = np.array([math.sin(angle), math.cos(angle)])
        reach = int(radius * abs(direction).max() + 1e-6)
        steps = np.arange(-reach, reach + 1)[:, None]
        points.append(np.rint(steps * direction / abs(direction).max()).astype(np.intp))
    lengths = np.array([len(own) for own in points])
    steep = np.repeat(abs(np.arange(angles) / angles - 0.5) < 0.25, lengths)
    taps = np.repeat(1 / lengths, lengths).astype(np.float32)
    return np.vstack(points), taps, np.r_[0, lengths.cumsum()], steep


@kernel
def _ridge_means(
    planes: Floats, offsets: Ints, taps: Floats, bounds: Ints, room: Floats, out: Floats
) -> None:
    """Write each segment's balanced means to one of the last channels of `out`."""
    (height, width, channels), angles = out.shape, len(bounds) - 1
    one, other = pointer(room[0], 1), pointer(room[1], 1)
    for y in range(height):
        source, to = pointer(planes[0, y], 1), pointer(out[y], 1) + (channels - angles)
        for k in range(angles):
            start, stop = bounds[k], bounds[k + 1]
            half = taps[start : (start + stop) // 2]
            correlate_line(source, offsets[start:], half, width, one)
            correlate_line(source, offsets[stop - len(half) :], half, width, other)
            for x in range(width):
                both, gap = one[x] + other[x], _BALANCE * abs(one[x] - other[x])
                one[x] = both - min(max(both, -gap), gap)
            for x in range(width):
                to[x * channels + k] = one[x]


@kernel
def _greatest_means(
    planes: Floats, offsets: Ints, taps: Floats, bounds: Ints, room: Floats, out: Floats
) -> None:
    line = pointer(room, 1)
    for y in range(len(out)):
        source, to = pointer(planes[0, y], 1), pointer(out[y], 1)
        for k in range(len(bounds) - 1):
            correlate_line(
                source, offsets[bounds[k] :], taps[bounds[k] : bounds[k + 1]], out.shape[1], line
            )
            for x in range(out.shape[1]):
                to[x] = max(to[x], line[x])


def _integrate(
    means: Callable[..., None], planes: Floats, angles: int, radius: int, out: Floats
) -> None:
    """`planes` have a margin of `radius`. Steep lines read the last one, and others the first."""
    points, taps, bounds, steep = _segments(angles, radius)
    offsets = (points + radius) @ (planes.shape[2], 1) + steep * (planes.size - planes[0].size)
    means(planes, offsets, taps, bounds, np.empty((2, out.shape[1]), np.float32), out)


def write_ridges(plane: Floats, window: tuple[slice, slice], out: Floats) -> None:
    """Fill the last channels of `out` with a window's second differences across long segments.

    They keep their sign until they are summed, so that noise cancels and a line does not.
    """
    gap, radius = _RIDGE_GAP, _RIDGE_RADIUS
    smooth = mirrored(blurred(plane, _RIDGE_SIGMA), gap)
    planes = np.zeros((2, *(side + 2 * radius for side in plane.shape)), np.float32)
    twice, inner = 2 * smooth[gap:-gap, gap:-gap], planes[:, radius:-radius, radius:-radius]
    inner[0] = twice - smooth[: -2 * gap, gap:-gap] - smooth[2 * gap :, gap:-gap]
    inner[1] = twice - smooth[gap:-gap, : -2 * gap] - smooth[gap:-gap, 2 * gap :]
    planes = planes[:, *(slice(part.start, part.stop + 2 * radius) for part in window)]
    _integrate(_ridge_means, np.ascontiguousarray(planes), RIDGE_ANGLES, radius, out)


def line_pooled(plane: Floats) -> Floats:
    """The greatest mean over the short segments that are centred on each sample."""
    out = np.full(plane.shape, -np.inf, np.float32)
    planes = mirrored(plane, _POOL_RADIUS, "reflect")[None]
    _integrate(_greatest_means, planes, _POOL_ANGLES, _POOL_RADIUS, out)
    return out


@kernel
def _strongest(rows: Floats, out: Floats) -> None:
    for n in range(len(rows)):
        ridges = pointer(pointer(rows[n], 1) + (rows.shape[1] - RIDGE_ANGLES), _RIDGE_LANES)
        out[n] = largest(abs(load_first(ridges, RIDGE_ANGLES)))


def strongest_ridges(rows: Floats) -> Floats:
    """The greatest magnitude among the ridges that end each row."""
    _strongest(np.ascontiguousarray(rows), out := np.empty(len(rows), np.float32))
    return out
