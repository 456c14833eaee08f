"""Pointers that read and write scalars or `Lanes`, with no bounds checks or negative indices.

`p[i]` is the i-th value from `p`, and `p + i` points to it. Arrays must be C-contiguous.
"""

import math
import operator
import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from covdesc._simd.compiler import helper
from covdesc._simd.lanes import (
    WIDTH,
    Lanes,
    LanesType,
    intrinsic,
    join,
    repeated,
    shuffle,
    split,
    width_of,
)
from covdesc._types import Array

Pointer: TypeAlias = Any
Group: TypeAlias = tuple[None, ...]
"""Its length, WIDTH or 1, is how many rows a kernel takes at once. Each is compiled by itself."""

_CACHE_LINE = 64
_WORTH_ALIGNING = 1 << 12
_SQUARE = WIDTH * WIDTH
_thread = threading.local()


class PointerType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int, scalar: bool = False) -> None:
        self.dtype, self.width, self.scalar = dtype, width, scalar
        self.value = dtype if scalar else LanesType(dtype, width)
        super().__init__(f"Pointer({self.value})")


class _PointerModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: PointerType) -> None:
        super().__init__(manager, kind, manager.lookup(kind.dtype).get_data_type().as_pointer())


register_model(PointerType)(_PointerModel)


def _advance(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.gep(args[0], [builder.mul(index, index.type(signature.args[0].width))], True)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    value = context.get_value_type(signature.args[0].value)
    return builder.bitcast(_advance(context, builder, signature, args), value.as_pointer())


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_address(context, builder, signature, args), align=1)


def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    pointer, _, kind = signature.args
    if pointer.scalar:
        value = context.cast(builder, args[2], kind, pointer.dtype)
    else:
        value = repeated(context, builder, args[2], kind, pointer.value)
    builder.store(value, _address(context, builder, signature, args), align=1)
    return context.get_dummy_value()


def _is_pointer(kind: Any) -> bool:
    return isinstance(kind, PointerType)


type_callable(operator.add)(lambda _: lambda p, i: p if _is_pointer(p) else None)
type_callable(operator.getitem)(lambda _: lambda p, i: p.value if _is_pointer(p) else None)
type_callable(operator.setitem)(lambda _: lambda p, i, v: types.none if _is_pointer(p) else None)
lower_builtin(operator.add, PointerType, types.Integer)(_advance)
lower_builtin(operator.getitem, PointerType, types.Integer)(_load)
lower_builtin(operator.setitem, PointerType, types.Integer, types.Any)(_store)


def _start_of(source: Any) -> Callable[..., Any]:
    if not _is_pointer(source) and source.layout != "C":
        raise TypeError("kernels need C-contiguous arrays")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if _is_pointer(source):
            return args[0]
        return context.make_array(source)(context, builder, args[0]).data

    return emit


@intrinsic
def pointer(_: Any, source: Any, width: Any) -> Any:
    """A pointer to values of a constant `width`, at the start of an array or at another pointer."""
    kind = PointerType(source.dtype, width.literal_value, scalar=width.literal_value == 1)
    return kind(source, width), _start_of(source)


@intrinsic
def group_pointer(_: Any, source: Any, group: Any) -> Any:
    """A pointer to values with a lane for each member of a `Group`."""
    return PointerType(source.dtype, group.count)(source, group), _start_of(source)


@intrinsic
def quads(_: Any, source: Any) -> Any:
    """A pointer that takes four values as one."""
    return PointerType(source.dtype, 4 * source.width)(source), _start_of(source)


@intrinsic
def quarters(_: Any, source: Any) -> Any:
    """The inverse of `quads`."""
    return PointerType(source.dtype, source.width // 4)(source), _start_of(source)


def _masked(builder: Any, verb: str, vector: Any, at: Any, count: Any, value: Any) -> Any:
    """LLVM's masked load or store of the first `count` lanes."""
    lanes = ir.VectorType(ir.IntType(32), vector.count)
    limit = builder.insert_element(lanes(None), builder.trunc(count, lanes.element), count.type(0))
    limit = shuffle(builder, limit, limit, [0] * vector.count)
    mask = builder.icmp_signed("<", lanes(list(range(vector.count))), limit)
    place = [builder.bitcast(at, vector.as_pointer()), lanes.element(1), mask]
    args, result = ([*place, value], vector) if verb == "load" else ([value, *place], ir.VoidType())
    name = f"llvm.masked.{verb}.v{vector.count}{vector.element.intrinsic_name}.p0"
    shape = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), args)


@intrinsic
def load_first(_: Any, at: Any, count: Any) -> Any:
    """`at[0]` with zeros from lane `count` on, whose memory is not touched."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(at.value)
        return _masked(builder, "load", vector, args[0], args[1], vector(None))

    return at.value(at, types.intp), emit


@intrinsic
def store_first(_: Any, at: Any, count: Any, value: Any) -> Any:
    """Write only the first `count` lanes of `at[0]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _masked(builder, "store", args[2].type, *args)

    return types.void(at, types.intp, value), emit


@intrinsic
def _transposed(_: Any, square: Any) -> Any:
    """Transpose WIDTH values by swapping the off-diagonal blocks of ever larger squares."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, args[0])
        for block in 1, 2, 4:
            low = [k + WIDTH - block if k & block else k for k in range(WIDTH)]
            high = [k + WIDTH if k & block else k + block for k in range(WIDTH)]
            for i in (i for i in range(WIDTH) if not i & block):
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
        to[0], to[1], to[2], to[3], to[4], to[5], to[6], to[7] = _transposed(square)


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
        square = _transposed(split(pointer(group + at, _SQUARE)[0], WIDTH))
        for k in range(WIDTH - 1, -1, -1):
            pointer(rows[k] + at, WIDTH)[0] = square[k]


def aligned(shape: tuple[int, ...], dtype: type = np.float64) -> Array:
    """Like `np.empty`, but large ones start on a cache line, so that no value straddles two."""
    if (count := math.prod(shape)) < _WORTH_ALIGNING:
        return np.empty(shape, dtype)
    room: Array = np.empty(count + _CACHE_LINE, dtype)
    start = -room.ctypes.data % _CACHE_LINE // room.itemsize
    return room[start : start + count].reshape(shape)


def scratch(values: int) -> Array:
    """Room for so many float64 `Lanes`, until this thread asks again. Reuse spares page faults."""
    if len(getattr(_thread, "room", ())) < values * WIDTH:
        _thread.room = aligned((max(values * WIDTH, _WORTH_ALIGNING),))
    room: Array = _thread.room
    return room
