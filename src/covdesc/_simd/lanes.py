"""`Lanes`, a fixed number of floats that kernels treat as one number.

Operators work lane by lane. Where widths differ, the narrower value or the scalar is repeated.
A value may be wider than the processor's registers: LLVM spreads it over as many as it needs.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic
from numba.extending import lower_builtin, models, register_model, type_callable

from covdesc._simd.compiler import helper

type Lanes = Any
intrinsic: Callable[[Callable[..., Any]], Any] = _intrinsic(prefer_literal=True)

WIDTH = 8
"""Matrices in a group. On AVX2 too, two registers a value measure faster than one."""

FLOATS = 16
"""float32 numbers in a cache line."""

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_ELEMENTS = {
    types.float64: ir.DoubleType(),
    types.float32: ir.FloatType(),
    types.boolean: ir.IntType(1),
}


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}x{width})")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, ir.VectorType(_ELEMENTS[kind.dtype], kind.width))


register_model(LanesType)(_LanesModel)


def shuffle(builder: Any, left: Any, right: Any, order: Iterable[int]) -> Any:
    order = list(order)
    return builder.shuffle_vector(left, right, ir.VectorType(_I32, len(order))(order))


def repeated(context: Any, builder: Any, value: Any, kind: Any, target: LanesType) -> Any:
    """`value`, a scalar or narrower lanes, repeated to the width and precision of `target`."""
    if not isinstance(kind, LanesType):
        scalar = context.cast(builder, value, kind, target.dtype)
        value = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, _I32(0))
    elif kind.dtype != target.dtype:
        convert = builder.fpext if target.dtype == types.float64 else builder.fptrunc
        value = convert(value, ir.VectorType(_ELEMENTS[target.dtype], kind.width))
    if (width := value.type.count) == target.width:
        return value
    return shuffle(builder, value, value, (lane % width for lane in range(target.width)))


def _widest(*kinds: Any) -> Any:
    return max((k for k in kinds if isinstance(k, LanesType)), key=lambda k: k.width, default=None)


def _define(function: Any, emit: Callable[..., Any], arity: int, mask: bool = False) -> None:
    def result(*kinds: Any) -> Any:
        widest = _widest(*kinds)
        return LanesType(types.boolean, widest.width) if widest and mask else widest

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        target = _widest(*signature.args)
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, *(repeated(context, builder, *pair, target) for pair in pairs))

    if arity == 1:
        type_callable(function)(lambda _: lambda a: result(a))
        lower_builtin(function, LanesType)(lower)
        return
    type_callable(function)(lambda _: lambda a, b: result(a, b))
    for kinds in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(function, *kinds)(lower)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


def _choice(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, b, a), b, a)


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *args: Any) -> Any:
        vector = args[0].type
        full_name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
        shape = ir.FunctionType(vector, [vector] * len(args))
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, full_name), args)

    return emit


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _arithmetic(_instruction), 2)
    _define(getattr(operator, f"i{_name}"), _arithmetic(_instruction), 2)
_define(operator.lt, _comparison("<"), 2, mask=True)
_define(operator.gt, _comparison(">"), 2, mask=True)
_define(operator.neg, lambda builder, a: builder.fneg(a), 1)
_define(min, _choice("<"), 2)
_define(max, _choice(">"), 2)
_define(abs, _llvm("fabs"), 1)
_define(math.sqrt, _llvm("sqrt"), 1)
_define(math.copysign, _llvm("copysign"), 2)


@intrinsic
def filled(_: Any, like: Any, number: Any) -> Any:
    """`number` in every lane of the type that `like`, a value or a pointer, holds."""
    kind = LanesType(like.dtype, like.width)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return repeated(context, builder, args[1], number, kind)

    return kind(like, number), emit


@intrinsic
def where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    kind = _widest(yes, no)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = repeated(context, builder, args[1], yes, kind)
        return builder.select(args[0], chosen, repeated(context, builder, args[2], no, kind))

    return kind(mask, yes, no), emit


@intrinsic
def join(_: Any, parts: Any) -> Any:
    """A tuple of 2, 4, 8 or 16 values side by side in one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[0])
        while len(values) > 1:
            pairs = zip(values[::2], values[1::2], strict=True)
            values = [shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
        return values[0]

    return LanesType(parts.dtype.dtype, parts.dtype.width * parts.count)(parts), emit


@intrinsic
def split(_: Any, value: Any, count: Any) -> Any:
    """The inverse of `join`."""
    width = value.width // count.literal_value
    kind = types.UniTuple(LanesType(value.dtype, width), count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        starts = range(0, value.width, width)
        parts = [shuffle(builder, args[0], args[0], range(s, s + width)) for s in starts]
        return context.make_tuple(builder, kind, parts)

    return kind(value, count), emit


@intrinsic
def transposed(_: Any, square: Any) -> Any:
    """A square matrix that fills one value, transposed."""
    side = math.isqrt(square.width)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return shuffle(
            builder, args[0], args[0], (k % side * side + k // side for k in range(square.width))
        )

    return square(square), emit


@intrinsic
def lane(_: Any, value: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return value.dtype(value, types.intp), emit


def _halved(builder: Any, vector: Any, combine: Callable[..., Any], width: int) -> Any:
    while (half := vector.type.count // 2) >= width:
        low = shuffle(builder, vector, vector, range(half))
        high = shuffle(builder, vector, vector, range(half, 2 * half))
        vector = combine(builder, low, high)
    return vector


def _reduction(combine: Callable[..., Any]) -> Any:
    def reduce(_: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.extract_element(_halved(builder, args[0], combine, 1), _I32(0))

        return value.dtype(value), emit

    return intrinsic(reduce)


total = _reduction(_arithmetic("fadd"))
largest = _reduction(_choice(">"))


@intrinsic
def folded(_: Any, value: Any, like: Any) -> Any:
    """The sum of the stretches of `value` that are as wide as `like`, a value or a pointer."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _halved(builder, args[0], _arithmetic("fadd"), like.width)

    return LanesType(value.dtype, like.width)(value, like), emit


@intrinsic
def picked(_: Any, value: Any, first: Any, step: Any, times: Any) -> Any:
    """The lanes `first::step`, each so many `times` in a row."""
    lanes = range(first.literal_value, value.width, step.literal_value)
    order = [k for k in lanes for _ in range(times.literal_value)]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return shuffle(builder, args[0], args[0], order)

    return LanesType(value.dtype, len(order))(value, first, step, times), emit


@intrinsic
def exchanged(_: Any, value: Any, distance: Any) -> Any:
    """Each lane swapped with the one at a `distance`, a power of 2, as in a butterfly."""
    order = [k ^ distance.literal_value for k in range(value.width)]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return shuffle(builder, args[0], args[0], order)

    return value(value, distance), emit


@intrinsic
def width_of(_: Any, like: Any) -> Any:
    """How many lanes a value or a pointer has: a constant, so branches on it cost nothing."""
    return types.intp(like), lambda *_: _I64(like.width)


@intrinsic
def widened(_: Any, value: Any) -> Any:
    """Lanes as float64."""
    kind = LanesType(types.float64, value.width)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return repeated(context, builder, args[0], value, kind)

    return kind(value), emit


@intrinsic
def frexp(_: Any, value: Any) -> Any:
    """m in [1, 2) and e such that a positive float64 is m 2^e."""
    kind = types.UniTuple(value, 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats, words = args[0].type, ir.VectorType(_I64, value.width)
        bits = builder.bitcast(args[0], words)
        fraction = builder.or_(builder.and_(bits, words((1 << 52) - 1)), words(1023 << 52))
        # 2^52 + the biased exponent, assembled bitwise since AVX2 cannot convert 64-bit integers.
        raised = builder.or_(builder.lshr(bits, words(52)), words(1075 << 52))
        exponent = builder.fsub(builder.bitcast(raised, floats), floats(2.0**52 + 1023))
        return context.make_tuple(builder, kind, [builder.bitcast(fraction, floats), exponent])

    return kind(value), emit


@helper
def log(value: Lanes) -> Lanes:
    """The logarithm of positive float64 lanes, from log m = 2 artanh((m - 1) / (m + 1))."""
    mantissa, exponent = frexp(value)
    high = mantissa > math.sqrt(2)
    mantissa = where(high, 0.5 * mantissa, mantissa)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = filled(value, 0.0)
    for power in range(19, 0, -2):
        series = series * (ratio * ratio) + 2.0 / power
    return series * ratio + where(high, exponent + 1.0, exponent) * math.log(2)
