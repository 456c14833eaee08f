"""Moments of a sliding window, by running sums: in memory for one row of the feature map."""

from collections.abc import Iterator

from covdesc._runtime.pool import checkpoint, spans
from covdesc._simd.compiler import helper, kernel
from covdesc._simd.lanes import WIDTH, widened
from covdesc._simd.memory import aligned
from covdesc._simd.pointers import Pointer, load_first, pointer, store_first
from covdesc._types import Floats
from covdesc.regions.moments import moments_length, triangle


@helper
def _add_row(pixels: Pointer, channels: int, dim: int, sign: float, columns: Floats) -> None:
    """Each column holds sum f' (f, 1), in pieces of WIDTH, up to and including the diagonal."""
    for x in range(len(columns)):
        pixel, sums, at = pixels + x * channels, pointer(columns[x], WIDTH), 0
        for start in range(0, dim, WIDTH):
            piece = widened(load_first(pointer(pixel + start, WIDTH), dim - start)) * sign
            for i in range(start, dim):
                sums[at + i] += piece * pixel[i]
            sums[at + dim] += piece
            at += dim + 1 - start - WIDTH


@helper
def _write_moments(window: Pointer, dim: int, count: int, out: Pointer) -> None:
    at = 0
    for start in range(0, dim, WIDTH):
        for i in range(start, dim + 1):
            store_first(pointer(out + (triangle(i) + start), WIDTH), i + 1 - start, window[at + i])
        at += dim + 1 - start - WIDTH
    out[triangle(dim) + dim] = count


@kernel
def _slide(
    values: Floats,
    dim: int,
    box: tuple[int, int, int, int],
    stride: int,
    first: int,
    columns: Floats,
    running: Floats,
    out: Floats,
) -> None:
    """Rows of windows from number `first` on. `columns` carries over from the row before."""
    left, top, width, height = box
    window, pieces = pointer(running, WIDTH), columns.shape[1] // WIDTH
    for r in range(len(out)):
        y = top + (first + r) * stride
        held = first + r > 0
        for row in range(y - stride, min(y, y - stride + height) if held else y - stride):
            _add_row(pointer(values[row, left], 1), values.shape[2], dim, -1.0, columns)
        for row in range(max(y, y - stride + height) if held else y, y + height):
            _add_row(pointer(values[row, left], 1), values.shape[2], dim, 1.0, columns)
        for at in range(pieces):
            window[at] = 0.0
        due, c = width - 1, 0
        for x in range(len(columns)):
            entering = pointer(columns[x], WIDTH)
            if x >= width:
                leaving = pointer(columns[x - width], WIDTH)
                for at in range(pieces):
                    window[at] += entering[at] - leaving[at]
            else:
                for at in range(pieces):
                    window[at] += entering[at]
            if x == due:
                _write_moments(window, dim, width * height, pointer(out[r, c], 1))
                due, c = due + stride, c + 1


def window_moments(
    values: Floats,
    dim: int,
    box: tuple[int, int, int, int],
    stride: int,
    shape: tuple[int, int],
    band: int,
) -> Iterator[Floats]:
    """Moments of `shape` (rows, columns) of windows, starting at `box`, `band` rows at a time.

    Each band overwrites the one before.
    """
    length = WIDTH * sum(dim + 1 - start for start in range(0, dim, WIDTH))
    columns = aligned(((shape[1] - 1) * stride + box[2], length))
    columns[:] = 0
    out, running = aligned((min(band, shape[0]), shape[1], moments_length(dim))), aligned((length,))
    for rows in spans(shape[0], band):
        checkpoint()
        _slide(
            values, dim, box, stride, rows.start, columns, running, out[: rows.stop - rows.start]
        )
        yield out[: rows.stop - rows.start]
