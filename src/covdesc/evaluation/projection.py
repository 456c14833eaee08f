"""A two-dimensional t-SNE embedding of descriptors, for plots."""

import numpy as np

from covdesc._runtime.pool import serial_blas, thread_count
from covdesc._types import Floats
from covdesc.heads.products import gram_matrix

_COMPONENTS = 30
_MIN_FOR_TSNE = 12


def project(points: Floats) -> Floats:
    """Coordinates by t-SNE on the points' principal components."""
    from sklearn.manifold import TSNE
    from threadpoolctl import threadpool_limits

    with serial_blas:
        variances, axes = np.linalg.eigh(
            gram_matrix((points - points.mean(axis=0)).astype(np.float32))
        )
    components = np.pad(
        (axes * np.sqrt(variances.clip(0)))[:, : -_COMPONENTS - 1 : -1], [(0, 0), (0, 1)]
    )
    if len(points) < _MIN_FOR_TSNE or not components.any():
        return components[:, :2]
    with threadpool_limits(thread_count()):
        tsne = TSNE(perplexity=min(30, len(points) / 4), max_iter=500, random_state=0)
        return np.asarray(tsne.fit_transform(components))
