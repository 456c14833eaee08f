"""Integration along straight lines, which lifts a long faint crack above the noise around it."""

import math
from functools import cache

import numpy as np

from covdesc._simd.compiler import kernel
from covdesc._simd.memory import aligned
from covdesc._simd.pointers import pointer
from covdesc._types import Floats, Ints
from covdesc.features.filters import blurred, correlate_line

RIDGE_ANGLES = 24
_RIDGE_RADIUS, _RIDGE_GAP, _RIDGE_SIGMA = 16, 2, 0.6
RIDGE_MARGIN = _RIDGE_RADIUS + 2 * _RIDGE_GAP
"""Samples around a node that its ridge responses depend on."""
_POOL_ANGLES, _POOL_RADIUS = 8, 4


@cache
def _segments(angles: int, radius: int) -> tuple[Ints, Floats, Ints]:
    """Digital line segments end to end: their (y, x) offsets, averaging taps, and bounds."""
    points = []
    for angle in np.arange(angles) * np.pi / angles:
        direction = np.array([math.sin(angle), math.cos(angle)])
        reach = int(radius * abs(direction).max() + 1e-6)
        steps = np.arange(-reach, reach + 1)[:, None]
        points.append(np.rint(steps * direction / abs(direction).max()).astype(np.intp))
    lengths = np.array([len(own) for own in points])
    return (
        np.vstack(points),
        np.repeat(1 / lengths, lengths).astype("f4"),
        np.r_[0, lengths.cumsum()],
    )


@kernel
def _line_means(
    planes: Floats, first: int, offsets: Ints, taps: Floats, bounds: Ints, room: Floats, out: Floats
) -> None:
    """Write each segment's means to a channel of `out` from `first` on, or else their maximum."""
    (height, width, channels), line = out.shape, pointer(room, 1)
    for y in range(height):
        for k in range(len(bounds) - 1):
            own, to = slice(bounds[k], bounds[k + 1]), pointer(out[y], 1)
            correlate_line(pointer(planes[0, y], 1), offsets[own], taps[own], width, line)
            if channels > 1:
                for x in range(width):
                    to[x * channels + first + k] = line[x]
            else:
                for x in range(width):
                    to[x] = max(to[x], line[x])


def _integrate(planes: Floats, angles: int, radius: int, first: int, out: Floats) -> None:
    """`planes` have a margin of `radius`. Steep lines read the last one, and others the first."""
    points, taps, bounds = _segments(angles, radius)
    steep = np.repeat(abs(np.arange(angles) / angles - 0.5) < 0.25, np.diff(bounds))
    offsets = (points + radius) @ (planes.shape[2], 1) + steep * (planes.size - planes[0].size)
    _line_means(planes, first, offsets, taps, bounds, np.empty(out.shape[1], np.float32), out)


def write_ridges(plane: Floats, window: tuple[slice, slice], out: Floats) -> None:
    """Fill the last channels of `out` with a window's second differences across long segments.

    They keep their sign until they are summed, so that noise cancels and a line does not.
    """
    gap, radius = _RIDGE_GAP, _RIDGE_RADIUS
    smooth = np.pad(blurred(plane, _RIDGE_SIGMA), gap, "symmetric")
    planes = np.zeros((2, *(side + 2 * radius for side in plane.shape)), np.float32)
    twice, inner = 2 * smooth[gap:-gap, gap:-gap], planes[:, radius:-radius, radius:-radius]
    inner[0] = twice - smooth[: -2 * gap, gap:-gap] - smooth[2 * gap :, gap:-gap]
    inner[1] = twice - smooth[gap:-gap, : -2 * gap] - smooth[gap:-gap, 2 * gap :]
    planes = planes[:, *(slice(part.start, part.stop + 2 * radius) for part in window)]
    _integrate(np.ascontiguousarray(planes), RIDGE_ANGLES, radius, out.shape[2] - RIDGE_ANGLES, out)


def line_pooled(plane: Floats) -> Floats:
    """The greatest mean over the short segments that are centred on each sample."""
    out = aligned((*plane.shape, 1), np.float32)
    out.fill(-np.inf)
    padded = np.pad(plane, _POOL_RADIUS, "reflect")[None]
    _integrate(padded, _POOL_ANGLES, _POOL_RADIUS, 0, out)
    return out[..., 0]
