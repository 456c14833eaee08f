"""Dense SIFT, as VLFeat's fast mode defines it.

A descriptor has 4x4 spatial bins of 8 orientations, at index orientation + 8 x + 32 y. Gradients
are shared linearly between orientations and between bins, each bin is weighted by its mean of a
Gaussian window, and the result is normalised, clamped at 0.2 and normalised again.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from covdesc._errors import InputError
from covdesc._runtime.pool import for_each, spans
from covdesc._simd.compiler import helper, kernel
from covdesc._simd.lanes import FLOATS, Lanes, join, total, where
from covdesc._simd.pointers import Pointer, load_first, pointer
from covdesc._types import Floats
from covdesc.features.filters import correlate

LENGTH = 128
_ORIENTATIONS = np.arange(8, dtype=np.float32)
_WINDOW_BINS = 2.0
_CLAMP = 0.2


@helper
def _octant(dx: Lanes, dy: Lanes) -> Lanes:
    """The gradient's angle in eighths of a turn, from -4 to 4, to within 2e-5."""
    low, high = min(abs(dx), abs(dy)), max(abs(dx), abs(dy))
    t = low / (high + 1e-30)
    s = t * t
    arctangent = t * (0.999866 + s * (-0.3302995 + s * (0.180141 + s * (0.0208351 * s - 0.085133))))
    angle = arctangent * (4 / math.pi)
    angle = where(abs(dy) > abs(dx), 2.0 - angle, angle)
    return math.copysign(where(dx < 0.0, 4.0 - angle, angle), dy)


@helper
def _gradients_along_row(
    grey: Floats, y: int, across: Pointer, magnitudes: Pointer, angles: Pointer
) -> None:
    """Central differences, one-sided at the border."""
    height, width = grey.shape
    above, below = max(y - 1, 0), min(y + 1, height - 1)
    row = pointer(grey, 1) + y * width
    for x in range(1, width - 1):
        across[x] = np.float32(0.5) * (row[x + 1] - row[x - 1])
    across[0], across[width - 1] = row[1] - row[0], row[width - 1] - row[width - 2]
    for x in range(0, width, FLOATS):
        up = load_first(pointer(row + ((above - y) * width + x), FLOATS), width - x)
        down = load_first(pointer(row + ((below - y) * width + x), FLOATS), width - x)
        dx, dy = load_first(pointer(across + x, FLOATS), width - x), (down - up) / (below - above)
        pointer(magnitudes + x, FLOATS)[0] = math.sqrt(dx * dx + dy * dy)
        pointer(angles + x, FLOATS)[0] = _octant(dx, dy)


@kernel
def _orientation_maps(grey: Floats, top: int, bins: Floats, room: Floats, out: Floats) -> None:
    """Each pixel's gradient shared between 8 orientations, with the edge repeated all round."""
    height, width = grey.shape
    margin, centres = (out.shape[1] - width) // 2, pointer(bins, 8)[0]
    across = pointer(room, 1)
    magnitudes, angles = across + room.shape[1], across + 2 * room.shape[1]
    for r in range(len(out)):
        _gradients_along_row(grey, min(max(top + r, 0), height - 1), across, magnitudes, angles)
        target = pointer(out, 8) + (r * out.shape[1] + margin)
        for x in range(width):
            gap = abs(centres - angles[x])
            target[x] = max(1.0 - min(gap, abs(8.0 - gap)), 0.0) * magnitudes[x]
        for x in range(margin):
            target[-1 - x], target[width + x] = target[0], target[width - 1]


@helper
def _bin_row(corner: Pointer, bin_size: int) -> Lanes:
    return join((corner[0], corner[bin_size], corner[2 * bin_size], corner[3 * bin_size]))


@kernel
def _assemble(
    pooled: Floats, step: int, bin_size: int, weights: Floats, faint: float, first: int, out: Floats
) -> None:
    down, window = bin_size * pooled.shape[1], pointer(weights, LENGTH)[0]
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            corner = pointer(pooled, 8) + (y * pooled.shape[1] + x) * step
            rows = (
                _bin_row(corner, bin_size),
                _bin_row(corner + down, bin_size),
                _bin_row(corner + 2 * down, bin_size),
                _bin_row(corner + 3 * down, bin_size),
            )
            raw = join(rows) * window
            norm = math.sqrt(total(raw * raw))
            clamped = min(raw, np.float32(_CLAMP) * norm)
            length = math.sqrt(total(clamped * clamped))
            scale = norm / ((norm + np.float32(faint)) * length + np.float32(1e-30))
            at = (y * out.shape[1] + x) * out.shape[2] + first
            pointer(pointer(out, 1) + at, LENGTH)[0] = clamped * scale


@lru_cache(maxsize=16)
def _spatial_weights(bin_size: int) -> tuple[Floats, Floats]:
    """The triangle that pools one bin, and the window's weight for each descriptor entry."""
    offsets = np.arange(1 - bin_size, bin_size)
    triangle = (bin_size - abs(offsets)) / bin_size**2
    from_centre = offsets / bin_size + np.arange(-1.5, 2)[:, None]
    means = np.exp(-0.5 * (from_centre / _WINDOW_BINS) ** 2).mean(axis=1)
    return triangle.astype(np.float32), np.outer(means, means).repeat(8).astype(np.float32)


def grid_length(pixels: int, step: int, bin_size: int) -> int:
    """How many descriptors fit along an axis. The first is centred 1.5 bins in."""
    return max(0, (pixels - 1 - 3 * bin_size) // step + 1)


def write_descriptors(
    grey: Floats, top: int, step: int, bin_size: int, faint: float, out: Floats
) -> None:
    """Fill the last 128 channels of `out` with descriptors whose first bins lie in row `top`.

    One whose norm before normalising is n is then scaled by n / (n + faint).
    """
    triangle, window = _spatial_weights(bin_size)
    margin, width = bin_size - 1, grey.shape[1]
    height = (len(out) - 1) * step + 3 * bin_size + 1
    maps = np.empty((height + 2 * margin, width + 2 * margin, 8), np.float32)
    room = np.empty((3, width + FLOATS), np.float32)
    _orientation_maps(
        np.ascontiguousarray(grey, np.float32), top - margin, _ORIENTATIONS, room, maps
    )
    pooled = correlate(correlate(maps, triangle, 0), triangle, 1)
    _assemble(pooled, step, bin_size, window, float(faint), out.shape[2] - LENGTH, out)


def dense_sift(grey: ArrayLike, *, step: int = 3, bin_size: int = 4) -> Floats:
    """Compute SIFT descriptors on a regular grid, as VLFeat's fast mode does.

    Parameters
    ----------
    grey : array_like of shape (height, width)
        The picture.
    step : int, default 3
        Pixels between descriptors.
    bin_size : int, default 4
        The side of each of the 4 x 4 spatial bins, in pixels.

    Returns
    -------
    ndarray of shape (rows, columns, 128)
        The one at [i, j] is centred on x = 1.5 bin_size + j step, y = 1.5 bin_size + i step.

    Raises
    ------
    InputError
        If the picture is not finite and two-dimensional, or a size is under 1.

    Examples
    --------
    >>> dense_sift(np.eye(25)).shape
    (5, 5, 128)
    """
    grey = np.ascontiguousarray(grey, np.float32)
    if grey.ndim != 2 or not np.isfinite(grey).all() or min(step, bin_size) < 1:
        raise InputError("dense SIFT takes a finite 2-D array, and a step and bin size from 1")
    rows, columns = (grid_length(side, step, bin_size) for side in grey.shape)
    out = np.empty((rows, columns, LENGTH), np.float32)

    def fill(part: slice) -> None:
        write_descriptors(grey, part.start * step, step, bin_size, 0.0, out[part])

    for_each(fill, spans(rows if columns else 0, 32))
    return out
