"""Nuisance attribute projection: shrinking the directions in which a changed camera moves points.

With S the second moment of the differences between augmented copies and their originals, points
are multiplied by (I + S / t)^(-1/2), for the leading eigenvectors of S alone.
"""

import numpy as np

from covdesc._types import Floats
from covdesc.heads.products import gram_matrix

MAX_RANK = 64
_THRESHOLD = 1e-4
"""t, as a share of the points' total variance."""


def nuisance_directions(differences: Floats, variance: float, count: int) -> Floats:
    """Rows W such that x - W' W x is the projection, for `count` points of this total variance.

    There are no more rows than points, so that the model of a tiny set stays small.
    """
    if not (len(differences) and (threshold := _THRESHOLD * variance)):
        return differences[:0]
    spectrum, axes = np.linalg.eigh(gram_matrix(differences).astype(np.float64) / len(differences))
    kept = np.flatnonzero(spectrum > threshold)[-min(MAX_RANK, count) :]
    removed = 1 - 1 / np.sqrt(1 + spectrum[kept] / threshold)
    mixtures = axes[:, kept] * np.sqrt(removed / (spectrum[kept] * len(differences)))
    return np.asarray(mixtures.T.astype(np.float32) @ differences)
