"""What stands out from the rest of a picture, such as a small defect.

`strengths` has the 16 oriented responses of each size in turn, on the last axis.
"""

import numpy as np

from covdesc._types import Floats
from covdesc.features.oriented import COUNT

_RIM = 8
"""Samples over which the edge is faded out. The rim of a part would stand out in every picture."""
_RANKS = (1, 8, 32)


def _fading(shape: tuple[int, ...]) -> Floats:
    down, across = (np.minimum(np.arange(n), np.arange(n)[::-1]) + 0.25 for n in shape[:2])
    return np.minimum(np.minimum.outer(down, across) / _RIM, 1).astype(np.float32)


def outlier_weights(strengths: Floats) -> Floats:
    """Weights of mean 1 that grow with the fourth power of the Mahalanobis distance."""
    samples = strengths.reshape(-1, strengths.shape[-1])
    samples = samples - np.einsum("nc->c", samples) / len(samples)
    spread = (samples.T @ samples).astype(np.float64) / len(samples)
    spread += (0.01 * np.trace(spread) / len(spread) + 1e-8) * np.eye(len(spread))
    white = samples @ np.linalg.inv(np.linalg.cholesky(spread)).T.astype(np.float32)
    squares = np.einsum("nc,nc->n", white, white).reshape(strengths.shape[:2]) + np.float32(1e-3)
    weights = (squares * _fading(strengths.shape)) ** 2
    return np.asarray(weights / weights.mean())


def blob_peaks(strengths: Floats) -> Floats:
    """At each size, the strongest dark and bright spots, corners, and dark and bright lines."""
    planes = (strengths * _fading(strengths.shape)[..., None]).reshape(-1, strengths.shape[-1]).T
    sizes = np.ascontiguousarray(planes).reshape(-1, COUNT, planes.shape[1])
    slopes, dark, bright = sizes[:, :8], sizes[:, 8:12], sizes[:, 12:]
    kinds = np.concatenate([dark.min(1), bright.min(1), slopes.min(1), dark.max(1), bright.max(1)])
    count = min(_RANKS[-1], kinds.shape[1])
    strongest = np.sort(np.partition(kinds, -count)[:, -count:])
    return np.concatenate([strongest[:, -rank:].mean(axis=1) for rank in _RANKS])
