"""The experts of a pixel classifier: networks that see more or less of a pixel's context."""

from collections.abc import Sequence
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from covdesc.heads.adam import Penalties
from covdesc.heads.base import Head

_SHARP_NOISE = 0.2
"""The noise on features of single pixels, as a share of that on windows."""
_COVARIANCE_GAIN = 0.5


class Experts(Head, frozen=True):
    """Small networks with more or less context, weighted by cross-validation."""

    dense: ClassVar[bool] = True


class Columns(NamedTuple):
    """A run of features of one kind and scale."""

    kind: Literal["intensity", "derivative", "covariance", "mean", "oriented", "patch"]
    stride: int
    length: int
    is_brightness: bool = False
    """Whether they rise and fall with the picture's brightness."""


class Expert(NamedTuple):
    """A choice of features, and the strength of regularisation, as in `Penalties`."""

    noise: float
    decay: float
    lasso: float
    drift: float = 0.3
    max_stride: int = 32
    falloff: float = 0.5
    """A feature's gain falls with this power of its stride."""
    derivatives: float = 1.0
    oriented: float = 0.0
    brightness: float = 1.0
    """This and the two before it are the gains of those kinds of features."""
    augmented: float = 0.8
    """How often a pixel is replaced by its copy under a changed camera, if it has one."""
    error_offset: float = 0.01
    """Added to its Brier score, so that the simplest of several flawless experts wins."""
    error_factor: float = 1.0
    """On that score. Validation inside a few pictures cannot show what changes between others."""

    def penalties(self, columns: Sequence[Columns]) -> Penalties:
        by_kind = {
            "derivative": self.derivatives,
            "covariance": _COVARIANCE_GAIN,
            "oriented": _COVARIANCE_GAIN * self.oriented,
        }
        kinds, strides, lengths, bright = map(np.array, zip(*columns, strict=True))
        gains = np.where(bright, self.brightness, 1.0) * [by_kind.get(kind, 1) for kind in kinds]
        gains *= np.maximum(1, strides / 2) ** -self.falloff * (strides <= self.max_stride)
        noise = np.where(strides == 1, _SHARP_NOISE, 1) * self.noise
        gains, noise, drift = (np.repeat(a, lengths) for a in (gains, noise, self.drift * bright))
        return Penalties(gains, noise, drift, self.decay, self.lasso)


_PRECISE = Expert(0.1, 1e-4, 1e-3, drift=0, max_stride=1, augmented=0)

FOR_STROKES = (
    _PRECISE._replace(derivatives=0.1, error_offset=0.002),
    Expert(2.0, 3e-3, 1e-3, max_stride=1, error_offset=0.006),
    Expert(1.0, 3e-3, 3e-3, brightness=0, error_factor=0.9),
    Expert(1.0, 3e-3, 1e-3, oriented=1, augmented=0.4),
)
FOR_MASKS = (
    _PRECISE._replace(noise=0.02, decay=1e-5, lasso=1e-4),
    Expert(0.3, 5e-4, 4e-4, falloff=0.4, brightness=0, error_factor=0.9),
    Expert(0.3, 5e-4, 4e-4, falloff=0.4, oriented=1, error_factor=1.1),
)
"""Labels that cover most pixels need less regularisation."""
FOR_BOXES = Expert(1.0, 3e-3, 3e-3, augmented=0)
"""It finds the background inside boxes."""
