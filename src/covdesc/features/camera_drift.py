"""A copy of a picture's components as another focus, contrast and noise level would give them."""

import numpy as np

from covdesc._types import Floats
from covdesc.features.filters import blurred
from covdesc.io.resizing import resize

_PERIOD = 128
"""Pixels over which the change varies, so that one copy holds many different ones."""
_LOG_CONTRAST, _SHARPENING, _NOISE = 0.4, 1.5, 0.04
_BLUR = 0.8


def drifted(planes: Floats, rng: np.random.Generator) -> Floats:
    """`planes` have the shape (components, height, width), and are about 0 on average."""
    _, height, width = planes.shape
    knots = rng.uniform(-1, 1, (2 + height // _PERIOD, 2 + width // _PERIOD, 3))
    contrast, focus, noise = np.moveaxis(resize(knots, height, width), 2, 0)
    gain, sharpening = np.exp(_LOG_CONTRAST * contrast), np.maximum(_SHARPENING * focus, -1)
    out = np.empty_like(planes)
    for plane, own in zip(planes, out, strict=True):
        np.multiply(gain, plane + sharpening * (plane - blurred(plane, _BLUR)), out=own)
    grain = rng.random((height, width), np.float32) - np.float32(0.5)
    out[0] += np.float32(_NOISE * 12**0.5) * np.maximum(noise, 0) * grain
    return out
