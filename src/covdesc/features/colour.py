"""Intensity and opponent colours."""

import numpy as np

from covdesc._simd.compiler import kernel
from covdesc._simd.lanes import FLOATS
from covdesc._simd.memory import aligned
from covdesc._simd.pointers import pointer
from covdesc._types import Floats
from covdesc.features.filters import blurred
from covdesc.io.pictures import LUMA

OPPONENTS = np.array([LUMA, [1, -1, 0], [0.5, 0.5, -1]], np.float32)
"""Luma, red against green and yellow against blue, from R, G and B."""
SHADOW = 0.1
"""Added to an intensity before its logarithm, so that noise in shadows stays small."""
_BAND_SIGMAS, _ROOT_OFFSET = (1.0, 2.5), 1e-4


@kernel
def _mix(picture: Floats, top: int, mixtures: Floats, out: Floats) -> None:
    height, width, channels = picture.shape
    margin = (out.shape[2] - width) // 2
    for k in range(len(out)):
        red, green, blue = mixtures[k, 0], mixtures[k, 1], mixtures[k, 2]
        for r in range(out.shape[1]):
            source = pointer(picture[min(max(top + r, 0), height - 1)], 1)
            target = pointer(out[k, r], 1) + margin
            for x in range(width if channels == 1 else 0):
                target[x] = (red + green + blue) * source[x]
            for x in range(0 if channels == 1 else width):
                target[x] = (
                    red * source[3 * x] + green * source[3 * x + 1] + blue * source[3 * x + 2]
                )
            for x in range(margin):
                target[-1 - x], target[width + x] = target[0], target[width - 1]


def planes(picture: Floats, mixtures: Floats, rows: slice, margin: int) -> Floats:
    """A plane for each mixture of RGB, or of grey: some rows, and a margin that repeats the edge.

    The memory just after the planes may be read too, so that kernels need no ragged last step.
    """
    shape = len(mixtures), rows.stop - rows.start + 2 * margin, picture.shape[1] + 2 * margin
    room = aligned((shape[0] * shape[1] * shape[2] + FLOATS,), np.float32)
    room[-FLOATS:] = 0
    out = room[:-FLOATS].reshape(shape)
    _mix(picture, rows.start - margin, mixtures, out)
    return out


def intensity(picture: Floats, margin: int = 0) -> Floats:
    return np.asarray(planes(picture, OPPONENTS[:1], slice(0, len(picture)), margin)[0])


def colour_bands(picture: Floats, gains: Floats) -> Floats:
    """15 channels: log opponent colours, two band-passes of them, and their rooted magnitudes."""
    logs = np.log(np.maximum(picture, 0) + np.float32(SHADOW)) @ (OPPONENTS.T * gains)
    fine, coarse = (blurred(logs, sigma) for sigma in _BAND_SIGMAS)
    bands = np.dstack([logs - fine, fine - coarse])
    return np.dstack([logs, bands, np.sqrt(abs(bands) + np.float32(_ROOT_OFFSET))])
