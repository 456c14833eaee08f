"""Moments of overlapping boxes. The boxes' edges cut a feature map into cells, summed once each.

Products are taken in float32 around a nearby mean and over short runs, then moved to float64.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from covdesc._simd.compiler import helper, kernel
from covdesc._simd.lanes import FLOATS, WIDTH, filled, widened
from covdesc._simd.memory import scratch
from covdesc._simd.pointers import Pointer, load_first, pointer
from covdesc._types import Floats, Ints
from covdesc.regions.moments import moments_length, triangle

type Intervals = tuple[tuple[int, int], ...]
"""(start, stop) along one axis, ascending in both."""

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
                target = pointer(pointer(out, 1) + ((i * rows + j) * columns + k) * length, WIDTH)
                for at in range(length // WIDTH):
                    target[at] += pointer(moments, WIDTH)[at]


@helper
def _gather(samples: Pointer, count: int, channels: int, dim: int, size: int, out: Pointer) -> None:
    for at in range(0, dim, FLOATS):
        for n in range(count):
            sample = load_first(pointer(samples + (n * channels + at), FLOATS), dim - at)
            pointer(out + (n * size + at), FLOATS)[0] = sample


@helper
def _centre(
    batch: Pointer, count: int, size: int, first: bool, reference: Pointer, sums: Pointer
) -> None:
    """Subtract the reference, the mean of a run's `first` batch, and sum what is left."""
    down = size // FLOATS
    for at in range(down):
        column, total = pointer(batch, FLOATS) + at, filled(pointer(batch, FLOATS), 0.0)
        if first:
            for n in range(count):
                total += column[n * down]
            pointer(reference, FLOATS)[at], total = total / count, filled(total, 0.0)
        origin = pointer(reference, FLOATS)[at]
        for n in range(count):
            column[n * down] -= origin
            total += column[n * down]
        pointer(sums, FLOATS)[at] += total


@helper
def _add_cell(
    values: Floats, dim: int, t: Ints, y: Ints, x: Ints, room: Floats, moments: Pointer, out: Floats
) -> None:
    _, height, width, channels = values.shape
    size, reference = room.shape[1], pointer(room, 1)
    sums, batch, products = reference + size, reference + 2 * size, reference + (2 + _BATCH) * size
    left, run, waiting = (t[1] - t[0]) * (y[1] - y[0]) * (x[1] - x[0]), 0, 0
    for i in range(t[0], t[1]):
        for j in range(y[0], y[1]):
            k = x[0]
            while k < x[1]:
                count = min(x[1] - k, _BATCH - waiting)
                samples = pointer(values, 1) + ((i * height + j) * width + k) * channels
                _gather(samples, count, channels, dim, size, batch + waiting * size)
                k, left, run, waiting = k + count, left - count, run + count, waiting + count
                if waiting == _BATCH or not left:
                    _centre(batch, waiting, size, run == waiting, reference, sums)
                    _add_products(batch, waiting, dim, size, products)
                    waiting = 0
                if run == _LONGEST_RUN or not left:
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


@lru_cache(maxsize=256)
def _cells(intervals: Intervals, offset: int, length: int) -> Ints:
    """Rows of (start, stop, first interval that covers it, end of those intervals)."""
    starts, stops = (np.array(intervals) - offset).clip(0, length).T
    edges = np.union1d(starts, stops)
    first = np.searchsorted(stops, edges[:-1], "right")
    end = np.searchsorted(starts, edges[:-1], "right")
    return np.column_stack([edges[:-1], edges[1:], first, end])[first < end]


def _workspace(dim: int, length: int) -> tuple[Floats, Floats]:
    size = -(-dim // FLOATS) * FLOATS
    floats = (2 + _BATCH + size) * size
    room = scratch((floats // 2 + length) // WIDTH + 1)[: floats // 2 + length + WIDTH]
    room[:] = 0
    return room[: floats // 2].view(np.float32).reshape(-1, size), room[floats // 2 :]


def add_moments(
    values: Floats, dim: int, start: int, axes: Sequence[Intervals], out: Floats
) -> None:
    """Add to `out` the moments of a grid of boxes over the 2 or 3 leading axes of `values`.

    `values` begins at `start` on its first axis, and the boxes may reach beyond it.
    """
    lead = (None,) * (3 - len(axes))
    cells = [_cells(((0, 1),), 0, 1)] * len(lead)
    cells += map(_cells, axes, (start, 0, 0), values.shape, strict=False)
    ts, ys, xs = cells
    values = np.ascontiguousarray(values, np.float32)
    _add_cells(values[lead], dim, ts, ys, xs, *_workspace(dim, out.shape[-1]), out[lead])


@kernel
def _add_boxes(
    values: Floats, dim: int, cells: Ints, room: Floats, moments: Floats, out: Floats
) -> None:
    for cell in cells:
        _add_cell(values, dim, cell[0], cell[1], cell[2], room, pointer(moments, 1), out)


def box_moments(values: Floats, dim: int, boxes: Ints) -> Floats:
    """The moments of any (x, y, width, height) boxes inside a feature map, each summed alone."""
    out = np.zeros((len(boxes), moments_length(dim)))
    cells = np.tile([0, 1, 0, 1], (len(boxes), 3, 1))
    cells[:, 0, 2], cells[:, 0, 3] = np.arange(len(boxes)), np.arange(len(boxes)) + 1
    cells[:, 1:, 0], cells[:, 1:, 1] = boxes[:, 1::-1], boxes[:, 1::-1] + boxes[:, :1:-1]
    _add_boxes(values[None], dim, cells, *_workspace(dim, out.shape[1]), out[:, None, None])
    return out
