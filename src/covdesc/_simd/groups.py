"""Moving rows of a table into lanes, one row a lane, and back."""

from typing import Any

from numba import types
from numba.core import cgutils

from covdesc._simd.compiler import helper
from covdesc._simd.lanes import WIDTH, Lanes, LanesType, intrinsic, join, shuffle, split, width_of
from covdesc._simd.pointers import Pointer, PointerType, pointer, start_of
from covdesc._types import Array

type Group = tuple[None, ...]
"""Its length, WIDTH or 1, is how many rows a kernel takes at once. Each is compiled by itself."""

_SQUARE = WIDTH * WIDTH


@intrinsic
def group_pointer(_: Any, source: Any, group: Any) -> Any:
    """A pointer to values with a lane for each member of a `Group`."""
    return PointerType(source.dtype, group.count)(source, group), start_of(source)


@intrinsic
def transposed_rows(_: Any, square: Any) -> Any:
    """Transpose a tuple of rows by swapping the off-diagonal blocks of ever larger squares."""
    side = square.count

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, args[0])
        for block in (1 << bit for bit in range(side.bit_length() - 1)):
            low = [k + side - block if k & block else k for k in range(side)]
            high = [k + side if k & block else k + block for k in range(side)]
            for i in (i for i in range(side) if not i & block):
                a, b = rows[i], rows[i + block]
                rows[i], rows[i + block] = shuffle(builder, a, b, low), shuffle(builder, a, b, high)
        return context.make_tuple(builder, square, rows)

    return square(square), emit


@intrinsic
def _read_rows(_: Any, rows: Any, at: Any) -> Any:
    """WIDTH entries from `at` on in each row."""
    kind = types.UniTuple(LanesType(rows.dtype.dtype, WIDTH), WIDTH)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(kind.dtype).as_pointer()
        starts = (builder.gep(row, [args[1]]) for row in cgutils.unpack_tuple(builder, args[0]))
        values = [builder.load(builder.bitcast(start, vector), align=1) for start in starts]
        return context.make_tuple(builder, kind, values)

    return kind(rows, types.intp), emit


@helper
def _write_transposed(square: tuple[Lanes, ...], to: Pointer) -> None:
    if width_of(to) == 1:
        pointer(to, WIDTH)[0] = square[0]
    else:
        to[0], to[1], to[2], to[3], to[4], to[5], to[6], to[7] = transposed_rows(square)


@helper
def _row(table: Array, index: Array, at: int) -> Pointer:
    return pointer(table, 1) + index[min(at, len(index) - 1)] * table.shape[1]


@helper
def rows_of_group(table: Array, index: Array, first: int) -> tuple[Pointer, ...]:
    """Pointers to the rows `index[first : first + WIDTH]`. The last fills up a short group."""
    return (
        _row(table, index, first),
        _row(table, index, first + 1),
        _row(table, index, first + 2),
        _row(table, index, first + 3),
        _row(table, index, first + 4),
        _row(table, index, first + 5),
        _row(table, index, first + 6),
        _row(table, index, first + 7),
    )


@helper
def neighbouring_rows(table: Array, first: int) -> tuple[Pointer, ...]:
    """Pointers to WIDTH rows from `first` on, for writing. The last row takes the excess."""
    start, step, last = pointer(table[first], 1), table.shape[1], len(table) - 1 - first
    return (
        start,
        start + min(1, last) * step,
        start + min(2, last) * step,
        start + min(3, last) * step,
        start + min(4, last) * step,
        start + min(5, last) * step,
        start + min(6, last) * step,
        start + min(7, last) * step,
    )


@helper
def interleave(rows: tuple[Pointer, ...], length: int, group: Pointer) -> None:
    """Put each row in one lane of `group`. Lengths are multiples of WIDTH."""
    for at in range(0, length, WIDTH):
        _write_transposed(_read_rows(rows, at), group + at)


@helper
def interleave_midpoints(
    rows: tuple[Pointer, ...], others: tuple[Pointer, ...], start: int, stop: int, group: Pointer
) -> None:
    """`interleave` for a stretch of the means of two rows."""
    for at in range(start, stop, WIDTH):
        means = 0.5 * join(_read_rows(rows, at)) + 0.5 * join(_read_rows(others, at))
        _write_transposed(split(means, WIDTH), group + at)


@helper
def deinterleave(group: Pointer, length: int, rows: tuple[Pointer, ...]) -> None:
    """The inverse of `interleave`. Where rows repeat, the first of their lanes stays."""
    for at in range(0, length, WIDTH):
        if width_of(group) == 1:
            pointer(rows[0] + at, WIDTH)[0] = pointer(group + at, WIDTH)[0]
            continue
        square = transposed_rows(split(pointer(group + at, _SQUARE)[0], WIDTH))
        for k in range(WIDTH - 1, -1, -1):
            pointer(rows[k] + at, WIDTH)[0] = square[k]
