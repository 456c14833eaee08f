"""Checks on a picture as a whole, since a blank or blurred one can look flawless at every node."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from covdesc._stage import stored
from covdesc._types import Arrays, Floats
from covdesc.features.octaves import RESPONSES
from covdesc.features.oriented import COUNT

_LEVELS = RESPONSES // COUNT
_LENGTH = 2 * _LEVELS - 1 + RESPONSES
_DEVIATIONS = 5.0
_LEAST = np.repeat([0.5, 0.25, 0.2], [_LEVELS, _LEVELS - 1, RESPONSES])
"""Tolerances in logarithmic units that hold however alike the good pictures are."""
_FOR_FEW = 0.5
_BLANK = 1e-4


def signature(responses: Floats) -> Floats:
    """From mean responses: each level's log energy, their slopes, and each response's share."""
    logs = np.log(responses.reshape(_LEVELS, COUNT) + _BLANK)
    energies = logs.mean(axis=1)
    return np.concatenate([energies, -np.diff(energies), (logs - energies[:, None]).ravel()])


@dataclass(frozen=True)
class Guards:
    centre: Floats
    tolerance: Floats

    @classmethod
    def fit(cls, signatures: Floats) -> Self:
        """From order statistics, so that a few wrong pictures do not widen the limits."""
        low, centre, high = np.quantile(signatures, [0.15, 0.5, 0.85], axis=0)
        deviation = (high - low) / 2
        return cls(centre, np.hypot(_DEVIATIONS * deviation, _LEAST + _FOR_FEW / len(signatures)))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(*(stored(arrays, name, np.float64, _LENGTH) for name in ("centre", "tolerance")))

    def as_arrays(self) -> Arrays:
        return dict(vars(self))

    def novelty(self, found: Floats) -> float:
        """Above 1, the picture fails whatever its map shows."""
        return float(np.max(abs(found - self.centre) / self.tolerance))

    def reason(self, found: Floats) -> Literal["blank", "blurred", "novel"]:
        """What best describes a picture whose novelty is above 1."""
        change = found - self.centre
        if change[_LEVELS - 1] < -2 or found[_LEVELS - 1] < np.log(20 * _BLANK):
            return "blank"
        slope = change[0] - change[_LEVELS - 1]
        return "blurred" if change[0] < 0 and slope < -0.4 else "novel"
