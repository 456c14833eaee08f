"""How far a part has moved, by normalised cross-correlation with a reference picture."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covdesc._types import Array, Floats
from covdesc.features.filters import blurred

_MAX_SHIFT = 0.06
"""As a share of a side. A part that has moved further is misplaced, and should fail."""
_LEAST_CORRELATION = 0.6


def _spectrum(plane: Floats) -> Array:
    detail = blurred(plane, 0.7) - blurred(plane, 3)
    return np.fft.rfft2(detail / (np.linalg.norm(detail) + np.float32(1e-9)))


def _vertex(before: float, peak: float, after: float) -> float:
    """The offset of a parabola's top from the middle of three values."""
    return min(max(0.5 * (after - before) / max(2 * peak - before - after, 1e-9), -0.5), 0.5)


@dataclass(frozen=True)
class Reference:
    plane: Floats

    @cached_property
    def _conjugate(self) -> Array:
        return _spectrum(self.plane).conj()

    def shift(self, plane: Floats) -> tuple[float, float] | None:
        """Down and across, in samples; None unless this is the same view, slightly moved."""
        if plane.shape != self.plane.shape:
            return None
        correlations = np.fft.irfft2(_spectrum(plane) * self._conjugate, plane.shape, (0, 1))
        lags = [
            np.arange(-reach, reach + 1) for reach in (2 + int(_MAX_SHIFT * n) for n in plane.shape)
        ]
        near = correlations.take(lags[0], 0, mode="wrap").take(lags[1], 1, mode="wrap")
        y, x = (
            int(k) + 1
            for k in np.unravel_index(near[1:-1, 1:-1].argmax(), np.subtract(near.shape, 2))
        )
        if near[y, x] < _LEAST_CORRELATION:
            return None
        return (
            float(lags[0][y] + _vertex(*near[y - 1 : y + 2, x])),
            float(lags[1][x] + _vertex(*near[y, x - 1 : x + 2])),
        )
