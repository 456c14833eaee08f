"""Pointers that read and write scalars or `Lanes`, with no bounds checks or negative indices.

`p[i]` is the i-th value from `p`, and `p + i` points to it. Arrays must be C-contiguous.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from covdesc._simd.lanes import LanesType, intrinsic, repeated, shuffle

type Pointer = Any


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


def start_of(source: Any) -> Callable[..., Any]:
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
    return kind(source, width), start_of(source)


@intrinsic
def quads(_: Any, source: Any) -> Any:
    """A pointer that takes four values as one."""
    return PointerType(source.dtype, 4 * source.width)(source), start_of(source)


@intrinsic
def quarters(_: Any, source: Any) -> Any:
    """The inverse of `quads`."""
    return PointerType(source.dtype, source.width // 4)(source), start_of(source)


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
