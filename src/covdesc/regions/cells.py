"""Moments of overlapping boxes. The boxes' edges cut a map into cells, and each is summed once.

Products are taken in float32 around a reference sample and over short runs, then moved to float64.
"""

from collections.abc import Sequence

import numpy as np

from covdesc._simd.compiler import helper, kernel
from covdesc._simd.lanes import FLOATS, WIDTH, widened
from covdesc._simd.memory import Pointer, aligned, load_first, pointer
from covdesc._types import Floats, Ints
from covdesc.regions.moments import triangle

_BATCH = 64
_LONGEST_RUN = 16 * _BATCH


@helper
def _add_products(batch: Pointer, count: int, dim: int, size: int, products: Pointer) -> None:
    """products += batch' batch, in the tiles of 8 x FLOATS that touch the lower triangle."""
    for i in range(0, dim, 8):
        for j in range(0, i + 1, FLOATS):
            tile, down = pointer(products + (i * size + j), FLOATS), size // FLOATS
            a, b, c, d = tile[0], tile[down], tile[2 * down], tile[3 * down]
            e, f, g, h = tile[4 * down], tile[5 * down], tile[6 * down], tile[7 * down]
            for n in range(count):
                left, right = batch + (n * size + i), pointer(batch + (n * size + j), FLOATS)[0]
                a, b = a + right * left[0], b + right * left[1]
                c, d = c + right * left[2], d + right * left[3]
                e, f = e + right * left[4], f + right * left[5]
                g, h = g + right * left[6], h + right * left[7]
            tile[0], tile[down], tile[2 * down], tile[3 * down] = a, b, c, d
            tile[4 * down], tile[5 * down], tile[6 * down], tile[7 * down] = e, f, g, h


@helper
def _to_moments(
    products: Pointer,
    sums: Pointer,
    reference: Pointer,
    count: int,
    dim: int,
    size: int,
    out: Pointer,
) -> None:
    """Moments from sums around `reference`, which are cleared. Rows spill over, so go in order."""
    for i in range(dim):
        centre = np.float64(reference[i])
        raw_sum = sums[i] + count * centre
        row, target = pointer(products + i * size, WIDTH), pointer(out + triangle(i), WIDTH)
        for j in range(i // WIDTH + 1):
            shift = widened(pointer(sums, WIDTH)[j]) * centre
            target[j] = widened(row[j]) + shift + widened(pointer(reference, WIDTH)[j]) * raw_sum
            row[j] = 0.0
    for i in range(dim):
        out[triangle(dim) + i], sums[i] = sums[i] + count * np.float64(reference[i]), 0.0
    out[triangle(dim) + dim] = count


@helper
def _add_to_boxes(moments: Pointer, t: Ints, y: Ints, x: Ints, out: Floats) -> None:
    _, rows, columns, length = out.shape
    for i in range(t[2], t[3]):
        for j in range(y[2], y[3]):
            for k in range(x[2], x[3]):
                target = pointer(out, 1) + ((i * rows + j) * columns + k) * length
                for at in range(length):
                    target[at] += moments[at]


@helper
def _add_cell(
    values: Floats, dim: int, t: Ints, y: Ints, x: Ints, room: Floats, moments: Pointer, out: Floats
) -> None:
    _, height, width, channels = values.shape
    size, reference = room.shape[1], pointer(room, 1)
    sums, batch, products = reference + size, reference + 2 * size, reference + (2 + _BATCH) * size
    left, run = (t[1] - t[0]) * (y[1] - y[0]) * (x[1] - x[0]), 0
    for i in range(t[0], t[1]):
        for j in range(y[0], y[1]):
            for k in range(x[0], x[1]):
                sample = pointer(
                    pointer(values, 1) + ((i * height + j) * width + k) * channels, FLOATS
                )
                target = pointer(batch + (run & (_BATCH - 1)) * size, FLOATS)
                for at in range(size // FLOATS):
                    part = load_first(sample + at, dim - at * FLOATS)
                    if not run:
                        pointer(reference, FLOATS)[at] = part
                    target[at] = part - pointer(reference, FLOATS)[at]
                    pointer(sums, FLOATS)[at] += target[at]
                left, run = left - 1, run + 1
                if not left or not run & (_BATCH - 1):
                    _add_products(batch, ((run - 1) & (_BATCH - 1)) + 1, dim, size, products)
                    if not left or run == _LONGEST_RUN:
                        _to_moments(products, sums, reference, run, dim, size, moments)
                        _add_to_boxes(moments, t, y, x, out)
                        run = 0


@kernel
def _add_cells(
    values: Floats,
    dim: int,
    ts: Ints,
    ys: Ints,
    xs: Ints,
    room: Floats,
    moments: Floats,
    out: Floats,
) -> None:
    for i in range(len(ts)):
        for j in range(len(ys)):
            for k in range(len(xs)):
                _add_cell(values, dim, ts[i], ys[j], xs[k], room, pointer(moments, 1), out)


def _cells(intervals: Ints, length: int) -> Ints:
    """Rows of (start, stop, first interval that covers it, end of those intervals)."""
    starts, stops = intervals.clip(0, length).T
    edges = np.union1d(starts, stops)
    first = np.searchsorted(stops, edges[:-1], "right")
    end = np.searchsorted(starts, edges[:-1], "right")
    return np.column_stack([edges[:-1], edges[1:], first, end])[first < end]


def add_moments(values: Floats, dim: int, intervals: Sequence[Ints], out: Floats) -> None:
    """Add to `out` the moments of a grid of boxes over the 2 or 3 leading axes of `values`.

    Each axis has rows of (start, stop), ascending in both, which may reach beyond `values`.
    """
    lead = (None,) * (3 - len(intervals))
    cells = [np.array([[0, 1, 0, 1]])] * len(lead)
    cells += [_cells(*axis) for axis in zip(intervals, values.shape, strict=False)]
    size = -(-dim // FLOATS) * FLOATS
    room = aligned((2 + _BATCH + size, size), np.float32)
    room[:] = 0
    values = np.ascontiguousarray(values, np.float32)
    ts, ys, xs = cells
    _add_cells(values[lead], dim, ts, ys, xs, room, np.empty(out.shape[-1] + WIDTH), out[lead])
