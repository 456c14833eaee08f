"""Stacks of packed matrices, and how users' arrays are checked on the way in."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from covdesc._errors import InputError, MatrixError
from covdesc._runtime.pool import for_each, spans
from covdesc._simd.lanes import WIDTH
from covdesc._simd.memory import aligned
from covdesc._types import Floats, Ints
from covdesc.spd._cholesky import midpoint_logdets
from covdesc.spd._layout import pack, packed_length, padded, unpack

_ASYMMETRY = 2e-6
"""Allowed, relative to the largest entry: enough for matrices that were computed in float32."""


def batches(count: int, dim: int, cost: int = 1) -> list[slice]:
    """Tasks of about a millisecond, for work that costs `cost` factorisations a matrix.

    They do not depend on the thread count, so sums over them do not either.
    """
    groups, most = -(-count // WIDTH), max(1, 16_000_000 // ((padded(dim) ** 3 + 4000) * cost))
    tasks = 1 if 2 * groups <= most else 2 * -(-groups // (2 * most))  # An even number shares well.
    return spans(count, WIDTH * max(1, -(-groups // tasks)))


@dataclass(frozen=True)
class Stack:
    """SPD matrices with their log determinants.

    `values` has a row for each: the packed matrix, or what a metric's `prepare` made of it.
    """

    values: Floats
    logdets: Floats
    dim: int
    derived: dict[str, "Stack"] = field(default_factory=dict, repr=False)
    """What was worked out from it, kept for the next who asks."""

    @classmethod
    def empty(cls, count: int, dim: int) -> Self:
        return cls(aligned((count, packed_length(dim))), np.empty(count), dim)

    @classmethod
    def of_packed(cls, packed: Floats, dim: int) -> Self:
        """Log determinants are NaN where a matrix is not definite."""
        rows = np.arange(len(packed))
        return cls(packed, midpoint_logdets(packed, rows, packed, rows, dim), dim)

    @classmethod
    def joined(cls, stacks: Sequence[Self]) -> Self:
        values, logdets = [s.values for s in stacks], [s.logdets for s in stacks]
        return cls(np.concatenate(values), np.concatenate(logdets), stacks[0].dim)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints) -> Self:
        derived = {name: stack[rows] for name, stack in self.derived.items()}
        return type(self)(self.values[rows], self.logdets[rows], self.dim, derived)

    def __setitem__(self, rows: slice | Ints, other: Self) -> None:
        self.values[rows], self.logdets[rows] = other.values, other.logdets
        self.derived.clear()

    def matrices(self) -> Floats:
        return unpack(self.values, self.dim)


def real_array(values: ArrayLike, name: str) -> Floats:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} must be an array, but its parts differ in shape") from error
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    return array


class Matrices:
    """An argument of shape (..., d, d), flattened, which can name its members in errors."""

    def __init__(self, values: ArrayLike, name: str) -> None:
        array = real_array(values, name)
        if array.ndim < 2 or array.shape[-1] != array.shape[-2] or not array.shape[-1]:
            raise InputError(f"{name} must have the shape (..., d, d), not {array.shape}")
        self.name, self.shape, self.dim = name, array.shape[:-2], array.shape[-1]
        self.flat = array.reshape(-1, self.dim, self.dim)

    def __len__(self) -> int:
        return len(self.flat)

    def refuse(self, index: int, fault: str) -> NoReturn:
        position = ", ".join(str(i) for i in np.unravel_index(index, self.shape))
        raise MatrixError(f"{self.name}{f'[{position}]' if position else ''} {fault}")

    def _diagnose(self, index: int, asymmetry: float) -> NoReturn:
        matrix = self.flat[index].astype(np.float64)
        if not np.isfinite(matrix).all():
            self.refuse(index, "is not finite: it holds NaN or infinity")
        if not asymmetry <= _ASYMMETRY:
            self.refuse(
                index, f"is not symmetric: it is off by {asymmetry:.1e} of its largest entry"
            )
        low, *_, high = np.linalg.eigvalsh(matrix).repeat(2)
        fault = f"is not positive definite: its eigenvalues run from {low:.3g} to {high:.3g}"
        if abs(low) <= 1e-12 * high:
            fault += "; it is singular, so add a small multiple of the identity"
        self.refuse(index, fault)

    def symmetric(self, rows: slice | Ints) -> Floats:
        """Some of them, packed, and checked to be finite and symmetric."""
        packed, asymmetry = pack(self.flat[rows])
        for index in np.flatnonzero(~(asymmetry <= _ASYMMETRY))[:1]:
            self._diagnose(np.arange(len(self))[rows][index], asymmetry[index])
        return packed

    def checked_part(self, part: slice, out: Floats | None = None) -> Stack:
        """Some of them, checked to be SPD."""
        packed, asymmetry = pack(self.flat[part], out)
        stack = Stack.of_packed(packed, self.dim)
        for index in np.flatnonzero(~(asymmetry <= _ASYMMETRY) | np.isnan(stack.logdets))[:1]:
            self._diagnose(part.start + index, asymmetry[index])
        return stack

    def checked(self) -> Stack:
        """All of them, checked to be SPD."""
        stack = Stack.empty(len(self), self.dim)

        def fill(part: slice) -> None:
            stack.logdets[part] = self.checked_part(part, stack.values[part]).logdets

        for_each(fill, batches(len(self), self.dim, cost=4))
        return stack


def listed(values: ArrayLike, name: str) -> Matrices:
    """An argument of shape (n, d, d)."""
    matrices = Matrices(values, name)
    if len(matrices.shape) != 1:
        raise InputError(f"{name} must have the shape (n, d, d), not {np.shape(values)}")
    return matrices


def checked_list(values: ArrayLike, name: str) -> Stack:
    return listed(values, name).checked()


def broadcast(*arguments: Matrices) -> tuple[tuple[int, ...], list[Ints]]:
    """The leading shape that the arguments broadcast to, and each one's flat index over it."""
    found = " and ".join(f"{m.name} {(*m.shape, m.dim, m.dim)}" for m in arguments)
    if len({m.dim for m in arguments}) > 1:
        raise InputError(f"the matrices differ in size: {found}")
    try:
        shape = np.broadcast_shapes(*(m.shape for m in arguments))
    except ValueError as error:
        raise InputError(f"the shapes do not broadcast: {found}") from error
    indices = (np.arange(len(m)).reshape(m.shape) for m in arguments)
    return shape, [np.broadcast_to(index, shape).flatten() for index in indices]
