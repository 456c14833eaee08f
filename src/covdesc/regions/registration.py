"""How far a part has moved, by normalised cross-correlation with a reference picture."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from covdesc._types import Array, Floats, Ints
from covdesc.features.filters import blurred
from covdesc.features.octaves import Exposed, intensity_of
from covdesc.io.resizing import resize

_SIDE = 256
_MAX_SHIFT = 0.06
"""As a share of a side. A part that has moved further is misplaced, and should fail."""
_LEAST_CORRELATION, _RIVAL = 0.6, 0.8
"""A periodic surface matches at many shifts, so distant peaks must be below this share."""


def reduced(picture: Exposed) -> Floats:
    """A picture at the size at which it is registered."""
    raster = picture.raster
    factor = math.ceil(max(raster.shape) / _SIDE)
    height, width = (max(1, side // factor) for side in raster.shape)
    return picture.toned(raster.levels.to_floats(resize(raster.pixels, height, width)))


def _spectrum(values: Floats) -> Array:
    from scipy import fft

    plane = intensity_of(values)
    detail = blurred(plane, 1) - blurred(plane, 4)
    return np.asarray(fft.rfft2(detail / (np.linalg.norm(detail) + np.float32(1e-9))))


def _vertex(before: float, peak: float, after: float) -> float:
    """The offset of a parabola's top from the middle of three values."""
    return min(max(0.5 * (after - before) / max(2 * peak - before - after, 1e-9), -0.5), 0.5)


def _cropped(values: Floats, margins: Ints) -> Floats:
    (top, bottom), (left, right) = margins
    return values[top : len(values) - bottom, left : values.shape[1] - right]


@dataclass(frozen=True)
class Reference:
    values: Floats
    """A good picture, `reduced`."""

    @cached_property
    def _conjugate(self) -> Array:
        return _spectrum(self.values).conj()

    def register(self, picture: Exposed) -> Exposed:
        """A picture moved back to where the reference lies, if it shows the same view."""
        if (lags := self.shift(values := reduced(picture))) is None:
            return picture
        margins = np.rint(np.outer(lags, [-1, 1])).clip(0).astype(np.intp)
        own, values = _cropped(self.values, margins), _cropped(values, np.fliplr(margins))
        # Only what both pictures show can tell their exposures apart.
        gain = float(own.mean()) / max(float(values.mean()), 1e-4)
        # The reference takes the picture's local brightness, so that they meet without a seam.
        residual = np.pad(blurred(gain * values - own, 3), [*margins, (0, 0)], "edge")
        scales = np.divide(picture.shape, self.values.shape[:2])
        down, across = np.rint(scales * lags).astype(int).tolist()
        return replace(
            picture, gain=picture.gain * gain, shift=(down, across), backdrop=self.values + residual
        )

    def shift(self, values: Floats) -> tuple[float, float] | None:
        """Down and across, in samples; None unless this is the same view, slightly moved."""
        from scipy import fft

        if values.shape != self.values.shape:
            return None
        correlations = fft.irfft2(_spectrum(values) * self._conjugate, values.shape[:2])
        peak = np.array(np.unravel_index(correlations.argmax(), correlations.shape))
        sides = np.array(correlations.shape)
        lags, reach = (peak + sides // 2) % sides - sides // 2, 1 + (_MAX_SHIFT * sides).astype(int)
        centred = np.roll(correlations, reach - peak, (0, 1))
        near, (y, x) = centred[: 2 * reach[0] + 1, : 2 * reach[1] + 1].copy(), reach
        centred[: len(near), : near.shape[1]] = 0
        if (
            near[y, x] < max(_LEAST_CORRELATION, centred.max() / _RIVAL)
            or (abs(lags) > reach).any()
        ):
            return None
        return (
            float(lags[0] + _vertex(*near[y - 1 : y + 2, x])),
            float(lags[1] + _vertex(*near[y, x - 1 : x + 2])),
        )
