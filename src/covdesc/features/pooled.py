"""The finest octave's responses, averaged over wide windows.

A coarse octave has lost the fine texture, so only these show that it has changed over a broad area.
"""

import numpy as np

from covdesc._types import Floats
from covdesc.features.filters import blurred
from covdesc.features.octaves import RESPONSES
from covdesc.io.resizing import resize

_SIGMA = 0.55
"""In cells."""
_LOG_OFFSET, _TRIMMED_SHARE = 0.01, 0.1


def cell_means(features: Floats, cell: int) -> Floats:
    """Of one tile, in cells of about `cell` nodes a side."""
    return resize(features, *(max(1, round(side / cell)) for side in features.shape[:2]))


def pooled_features(means: Floats) -> Floats:
    """From a picture's cell means. They are relative to its trimmed mean, since parts differ."""
    # Brightness is left out, since exposure changes it against a clipped background.
    values = np.log(blurred(means[..., :RESPONSES], _SIGMA).clip(0) + np.float32(_LOG_OFFSET))
    ordered = np.sort(values.reshape(-1, values.shape[2]), axis=0)
    trimmed = int(_TRIMMED_SHARE * len(ordered))
    return np.asarray(values - ordered[trimmed : len(ordered) - trimmed].mean(axis=0))
