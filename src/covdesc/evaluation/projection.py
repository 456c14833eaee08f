"""Placing items in the plane so that alike ones lie together."""

from collections.abc import Sequence

import numpy as np

from covdesc._runtime.pool import serial_blas, thread_count
from covdesc._types import Floats, Ints
from covdesc.data.items import Item
from covdesc.encoding.store import DescriptorStore
from covdesc.heads.products import gram_matrix
from covdesc.tasks.classify.model import Model

_MOST_ITEMS = 1500
_COMPONENTS = 30
_LEAST_FOR_TSNE = 12


def project(
    model: Model, items: Sequence[Item], store: DescriptorStore | None
) -> tuple[Ints, Floats]:
    """A sample of the items' rows, and their places by t-SNE on their principal components."""
    from sklearn.manifold import TSNE
    from threadpoolctl import threadpool_limits

    rows = np.sort(np.random.default_rng(0).permutation(len(items))[:_MOST_ITEMS])
    sample = store[rows].loaded() if store else model.describer.all([items[row] for row in rows])
    points = model.svm.points(sample)
    with serial_blas:
        variances, axes = np.linalg.eigh(
            gram_matrix((points - points.mean(axis=0)).astype(np.float32))
        )
    components = np.pad(
        (axes * np.sqrt(variances.clip(0)))[:, : -_COMPONENTS - 1 : -1], [(0, 0), (0, 1)]
    )
    if len(rows) < _LEAST_FOR_TSNE or not components.any():
        return rows, components[:, :2]
    with threadpool_limits(thread_count()):
        search = TSNE(perplexity=min(30, len(rows) / 4), max_iter=500, random_state=0)
        return rows, search.fit_transform(components)
