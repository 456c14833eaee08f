"""Saliency: outlying samples and blob responses, which reveal a small defect.

`strengths` has the 16 oriented responses of each size in turn, on the last axis.
"""

from functools import lru_cache

import numpy as np

from covdesc._simd.compiler import kernel
from covdesc._simd.lanes import largest, split
from covdesc._simd.memory import aligned
from covdesc._simd.pointers import pointer
from covdesc._types import Floats
from covdesc.features.oriented import COUNT

_TAPER_WIDTH = 8
"""Samples over which the border is tapered, since a part's edge would always be an outlier."""
_RANKS = (1, 8, 32)


@lru_cache(maxsize=4)
def _edge_taper(shape: tuple[int, ...]) -> Floats:
    down, across = (np.minimum(np.arange(n), np.arange(n)[::-1]) + 0.25 for n in shape[:2])
    return np.minimum(np.minimum.outer(down, across) / _TAPER_WIDTH, 1).astype(np.float32)


def outlier_weights(strengths: Floats) -> Floats:
    """Weights of mean 1 that grow with the fourth power of the Mahalanobis distance."""
    samples = strengths.reshape(-1, strengths.shape[-1])
    centred = np.subtract(
        samples, np.einsum("nc->c", samples) / len(samples), out=aligned(samples.shape, np.float32)
    )
    covariance = (centred.T @ centred).astype(np.float64) / len(samples)
    covariance += (0.01 * np.trace(covariance) / len(covariance) + 1e-8) * np.eye(len(covariance))
    whitener = np.ascontiguousarray(np.linalg.inv(np.linalg.cholesky(covariance)).T, np.float32)
    white = np.matmul(centred, whitener, out=aligned(samples.shape, np.float32))
    squares = np.einsum("nc,nc->n", white, white).reshape(strengths.shape[:2]) + np.float32(1e-3)
    weights = (squares * _edge_taper(strengths.shape)) ** 2
    return np.asarray(weights / weights.mean())


@kernel
def _write_blob_responses(strengths: Floats, taper: Floats, out: Floats) -> None:
    for n in range(out.shape[2]):
        weight = pointer(taper, 1)[n]
        for size in range(out.shape[1]):
            responses = pointer(strengths, COUNT)[n * out.shape[1] + size] * weight
            slopes, (_, _, dark, bright) = split(responses, 2)[0], split(responses, 4)
            out[0, size, n], out[1, size, n] = -largest(-dark), -largest(-bright)
            out[2, size, n] = -largest(-slopes)
            out[3, size, n], out[4, size, n] = largest(dark), largest(bright)


def blob_peaks(strengths: Floats) -> Floats:
    """At each size, the strongest dark and bright spots, corners, and dark and bright lines."""
    height, width, channels = strengths.shape
    by_size = np.empty((5, channels // COUNT, height * width), np.float32)
    _write_blob_responses(strengths, _edge_taper(strengths.shape), by_size)
    kinds = by_size.reshape(-1, height * width)
    count = min(_RANKS[-1], kinds.shape[1])
    strongest = np.sort(np.partition(kinds, -count)[:, -count:])
    return np.concatenate([strongest[:, -rank:].mean(axis=1) for rank in _RANKS])
