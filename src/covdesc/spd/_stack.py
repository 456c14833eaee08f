"""Stacks of packed matrices, and the validation of users' arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from covdesc._errors import InputError, MatrixError
from covdesc._runtime.pool import for_each, spans
from covdesc._simd.memory import aligned
from covdesc._types import Array, Floats, Ints
from covdesc.spd._cholesky import midpoint_logdets
from covdesc.spd._definite import definite_logdets
from covdesc.spd._layout import group_for, pack, packed_length, padded, unpack

_WORK_PER_BATCH = 128_000_000
_EPSILONS = {code: float(np.finfo(code).eps) for code in "efd"}
_SINGULAR_EPSILONS = 12
"""The largest eigenvalue that counts as zero, in units of the input's machine epsilon.

Rounding lifts the zero eigenvalues of a singular matrix with a unit diagonal about this far.
"""
_lower_triangle = lru_cache(maxsize=16)(np.tri)


def batches(count: int, dim: int, cost: int = 1) -> list[slice]:
    """Slices that take about a millisecond each, at `cost` factorisations per matrix.

    They do not depend on the thread count, so sums over them do not either.
    """
    width = len(group_for(dim))
    groups = -(-count // width)
    most = max(1, _WORK_PER_BATCH // (width * (padded(dim) ** 3 + 4000) * cost))
    # An even number of batches balances the load across threads.
    tasks = 1 if 2 * groups <= most else 2 * -(-groups // (2 * most))
    return spans(count, width * max(1, -(-groups // tasks)))


@dataclass(frozen=True)
class PackedRows:
    """A packed row for each of some SPD matrices, with the matrices' log determinants.

    The subclass says what a row holds, so that a kernel cannot be given the wrong form.
    """

    values: Floats
    logdets: Floats
    dim: int

    @classmethod
    def empty(cls, count: int, dim: int) -> Self:
        return cls(aligned((count, packed_length(dim))), np.empty(count), dim)

    @classmethod
    def joined(cls, stacks: Sequence[Self]) -> Self:
        values, logdets = [s.values for s in stacks], [s.logdets for s in stacks]
        return cls(np.concatenate(values), np.concatenate(logdets), stacks[0].dim)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints) -> Self:
        return type(self)(self.values[rows], self.logdets[rows], self.dim)

    def __setitem__(self, rows: slice | Ints, other: Self) -> None:
        self.values[rows], self.logdets[rows] = other.values, other.logdets


class Factors(PackedRows):
    """The matrices' lower Cholesky factors."""

    def triangles(self) -> Floats:
        """The factors as full lower triangular matrices."""
        return np.asarray(unpack(self.values, self.dim) * _lower_triangle(self.dim))


class Logarithms(PackedRows):
    """The matrices' logarithms."""


@dataclass(frozen=True)
class Stack(PackedRows):
    """The matrices themselves."""

    memo: dict[type, Logarithms] = field(default_factory=dict, repr=False)
    """Their logarithms once computed, since the coders of several folds ask for them."""

    @classmethod
    def of_packed(cls, packed: Floats, dim: int) -> Self:
        """Log determinants are NaN where a matrix is not definite."""
        rows = np.arange(len(packed))
        return cls(packed, midpoint_logdets(packed, rows, packed, rows, dim), dim)

    def __setitem__(self, rows: slice | Ints, other: Self) -> None:
        super().__setitem__(rows, other)
        self.memo.clear()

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
    """A user's array of shape (..., d, d), flattened. Errors give a faulty matrix's index."""

    def __init__(self, values: ArrayLike, name: str) -> None:
        array = real_array(values, name)
        if array.ndim < 2 or array.shape[-1] != array.shape[-2] or not array.shape[-1]:
            raise InputError(f"{name} must have the shape (..., d, d), not {array.shape}")
        self.name, self.shape, self.dim = name, array.shape[:-2], array.shape[-1]
        self.flat = array.reshape(-1, self.dim, self.dim)
        self._epsilon = _EPSILONS.get(array.dtype.char, _EPSILONS["d"])
        # Products such as W C W lose symmetry in proportion to the condition number of C.
        self._tolerance = self._epsilon ** (1 / 3)

    def __len__(self) -> int:
        return len(self.flat)

    def refuse(self, index: int, fault: str) -> NoReturn:
        position = ", ".join(str(i) for i in np.unravel_index(index, self.shape))
        raise MatrixError(f"{self.name}{f'[{position}]' if position else ''} {fault}")

    def _require(self, valid: Array, rows: slice | Ints, asymmetry: Floats) -> None:
        if np.count_nonzero(valid) < len(valid):
            self._diagnose(np.arange(len(self))[rows][valid.argmin()], asymmetry[valid.argmin()])

    def _diagnose(self, index: int, asymmetry: float) -> NoReturn:
        matrix = self.flat[index].astype(np.float64)
        if not np.isfinite(matrix).all():
            self.refuse(index, "is not finite: it holds NaN or infinity")
        if not asymmetry <= self._tolerance:
            self.refuse(
                index, f"is not symmetric: it is off by {asymmetry:.1e} of its largest entry"
            )
        low, *_, high = np.linalg.eigvalsh(matrix).repeat(2)
        fault = f"is not positive definite: its eigenvalues run from {low:.3g} to {high:.3g}"
        if abs(low) <= _SINGULAR_EPSILONS * self.dim * self._epsilon * high:
            fault += (
                f"; it is singular to the precision of {self.flat.dtype}, so add a small multiple "
                "of the identity"
            )
        self.refuse(index, fault)

    def symmetric(self, rows: slice | Ints) -> Floats:
        """The matrices at `rows`, packed and checked to be finite and symmetric."""
        packed, asymmetry = pack(self.flat[rows])
        self._require(asymmetry <= self._tolerance, rows, asymmetry)
        return packed

    def checked_part(self, part: slice, out: Floats | None = None) -> Stack:
        """The matrices in `part`, checked to be SPD."""
        packed, asymmetry = pack(self.flat[part], out)
        logdets = definite_logdets(packed, self.dim, _SINGULAR_EPSILONS * self._epsilon)
        self._require((asymmetry <= self._tolerance) & np.isfinite(logdets), part, asymmetry)
        return Stack(packed, logdets, self.dim)

    def checked(self) -> Stack:
        """All the matrices, checked to be SPD."""
        if len(parts := batches(len(self), self.dim, cost=4)) == 1:
            return self.checked_part(parts[0])
        stack = Stack.empty(len(self), self.dim)

        def fill(part: slice) -> None:
            stack.logdets[part] = self.checked_part(part, stack.values[part]).logdets

        for_each(fill, parts)
        return stack


def listed(values: ArrayLike, name: str) -> Matrices:
    """Wrap an argument, and require the shape (n, d, d)."""
    matrices = Matrices(values, name)
    if len(matrices.shape) != 1:
        raise InputError(f"{name} must have the shape (n, d, d), not {np.shape(values)}")
    return matrices


def checked_list(values: ArrayLike, name: str) -> Stack:
    return listed(values, name).checked()


def broadcast(*arguments: Matrices) -> tuple[tuple[int, ...], list[Ints]]:
    """The leading shape that the arguments broadcast to, and each one's flat index over it."""
    first, *others = arguments
    if all((m.shape, m.dim) == (first.shape, first.dim) for m in others):
        return first.shape, [np.arange(len(first))] * len(arguments)
    found = " and ".join(f"{m.name} {(*m.shape, m.dim, m.dim)}" for m in arguments)
    if any(m.dim != first.dim for m in others):
        raise InputError(f"the matrices differ in size: {found}")
    try:
        indices = np.broadcast_arrays(*(np.arange(len(m)).reshape(m.shape) for m in arguments))
    except ValueError as error:
        raise InputError(f"the shapes do not broadcast: {found}") from error
    return indices[0].shape, [index.flatten() for index in indices]
