"""Scaling descriptors, and weighing their parts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.pool import serial_blas, spans
from covdesc._stage import stored
from covdesc._types import Arrays, Floats
from covdesc.encoding.descriptors import Descriptors, Weighting
from covdesc.heads.nuisance import MAX_RANK

type Scaling = Literal["none", "minmax", "standard", "soft"]

_SHRINKAGE = 0.2
_ROWS_AT_ONCE = 256
_ROUNDING = 1e-6
"""An entry whose relative spread is below this is constant but for rounding, and is dropped."""


@dataclass(frozen=True)
class Scaler:
    """Selects "columns", subtracts "shift" and multiplies by "gain"; with no arrays, nothing.

    Then it shrinks any nuisance "directions".
    """

    arrays: Arrays

    @classmethod
    def from_stored(cls, arrays: Arrays, width: int) -> Self:
        if "columns" not in arrays:
            return cls({})
        columns = stored(arrays, "columns", np.int64, None)
        if not len(columns) or columns.min() < 0 or columns.max() >= width:
            raise InputError("its array 'columns' is malformed")
        learnt = {
            name: stored(arrays, name, np.float32, len(columns)) for name in ("shift", "gain")
        }
        if "directions" in arrays:
            learnt["directions"] = stored(arrays, "directions", np.float16, None, len(columns))
            if not 0 < len(learnt["directions"]) <= MAX_RANK:
                raise InputError("its array 'directions' is malformed")
        return cls(learnt | {"columns": columns})

    @property
    def length(self) -> int | None:
        return len(self.arrays["columns"]) if self.arrays else None

    def with_directions(self, directions: Floats) -> Self:
        return type(self)(self.arrays | {"directions": directions.astype(np.float16)})

    @cached_property
    def _directions(self) -> Floats:
        return self.arrays["directions"].astype(np.float32)

    def without_directions(self) -> Self:
        return type(self)({k: array for k, array in self.arrays.items() if k != "directions"})

    def _inverse(self) -> Floats:
        w = self._directions.astype(np.float64)
        return np.linalg.pinv(np.eye(len(w)) - w @ w.T, 1e-3)

    def unprojected(self, points: Floats) -> Floats:
        """What `without_directions` would have given for these points, by Woodbury's identity."""
        if "directions" not in self.arrays:
            return points
        w = self._directions
        return np.asarray(points + points @ w.T @ self._inverse().astype(np.float32) @ w)

    def lost_axes(self) -> Floats | None:
        """Rows A such that |p|^2 + |A p|^2 is the squared norm of a point p before projection."""
        if "directions" not in self.arrays:
            return None
        values, axes = np.linalg.eigh(self._inverse())
        roots = (axes * np.sqrt(abs(values + values**2))).T.astype(np.float32)
        return np.asarray(roots @ self._directions)

    def __call__(self, values: Floats, batch_invariant: bool = True) -> Floats:
        """If `batch_invariant`, a row's bits do not depend on the rows that come with it."""
        if not self.arrays:
            return np.ascontiguousarray(values, np.float32)
        out = values.take(self.arrays["columns"], axis=1)
        out -= self.arrays["shift"]
        out *= self.arrays["gain"]
        out = out.astype(np.float32, copy=False)
        if "directions" in self.arrays:
            with serial_blas:
                for rows in spans(len(out), 1 if batch_invariant else _ROWS_AT_ONCE):
                    out[rows] -= out[rows] @ self._directions.T @ self._directions
        return out


def _shrunk_deviations(descriptors: Descriptors, mean: Floats, power: float) -> Floats:
    """Powers of each entry's shrunk standard deviation, scaled to give each part unit variance."""
    values = descriptors.values
    squares = (
        ((values[rows] - mean) ** 2).sum(axis=0, dtype=float) for rows in spans(len(values), 32)
    )
    spreads = np.sqrt(sum(squares) / len(values))
    for part in descriptors.columns():
        deviations = spreads[part] * (spreads[part] > _ROUNDING * abs(mean[part]).max())
        divisors = (deviations + _SHRINKAGE * deviations.mean()) ** power
        spreads[part] = divisors * np.linalg.norm(deviations / divisors) if deviations.any() else 0
    return np.asarray(spreads)


def scalers_for(
    descriptors: Descriptors, scaling: Scaling, weightings: Sequence[Weighting]
) -> list[Scaler]:
    """One for each weighting of the parts' squared distances.

    "minmax" maps each entry to [-1, 1]. "standard" divides it by its deviation, "soft" by the root.
    """
    values = descriptors.values
    if scaling == "none" and not weightings:
        return [Scaler({})]
    shift: Floats
    spread: Floats
    if scaling == "none":
        shift, spread = np.zeros(values.shape[1]), np.ones(values.shape[1])
    elif scaling == "minmax":
        low, high = values.min(axis=0), values.max(axis=0)
        shift, spread = (high + low) / 2, (high - low) / 2
        spread[spread <= _ROUNDING * abs(shift)] = 0
    else:
        shift = values.mean(axis=0, dtype=np.float64).astype(values.dtype)
        spread = _shrunk_deviations(descriptors, shift, 1.0 if scaling == "standard" else 0.5)
    gain = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-30)

    def scaler(weights: Weighting) -> Scaler:
        shares = np.repeat(
            [weights.get(name, 0) for name in descriptors.parts], list(descriptors.parts.values())
        )
        columns = np.flatnonzero(shares).astype(np.int64)
        learnt = {"shift": shift[columns], "gain": (gain * np.sqrt(shares))[columns]}
        return Scaler(
            {name: a.astype(np.float32) for name, a in learnt.items()} | {"columns": columns}
        )

    return [scaler(weights) for weights in weightings or [dict.fromkeys(descriptors.parts, 1.0)]]
