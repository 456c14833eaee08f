"""Distances, logarithms and k-means."""

import warnings
from functools import partial

import numpy as np
from pyriemann.clustering import Kmeans
from pyriemann.geometry.distance import pairwise_distance

from benchmarks import peers
from benchmarks.timing import CORES, close, compare, in_chunks
from covdesc import SPDKMeans, spd
from tests import reference


def _distances():
    for dim, count, stein, spectral in (7, 20_000, 12, 8), (20, 4000, 12, 8), (135, 256, 6, 3):
        x, y = reference.random_spd(count, dim, 1e3), reference.random_spd(16, dim, 1e3, seed=1)
        their = partial(in_chunks, stack=x)
        yield from compare(
            f"Stein pairwise, {count} x 16, d = {dim}",
            partial(spd.pairwise_distances, x, y),
            {
                "NumPy Cholesky": (partial(their, partial(peers.stein_pairwise, y=y)), stein),
                "pyRiemann": (partial(their, partial(pairwise_distance, Y=y, metric="logdet")), 30),
            },
            close(1e-7),
        )
        yield from compare(
            f"logm, {count}, d = {dim}",
            partial(spd.logm, x),
            {"NumPy eigh": (partial(their, reference.logm), spectral)},
            close(1e-8),
        )
        yield from compare(
            f"AIRM pairwise, {count} x 16, d = {dim}",
            partial(spd.pairwise_distances, x, y, metric="airm"),
            {"NumPy eigvalsh": (partial(their, partial(peers.airm_pairwise, y=y)), spectral)},
            close(1e-7),
        )


def clustered(count, dim, seed=0):
    """Sample covariances around 40 overlapping populations."""
    rng = np.random.default_rng(seed)
    roots = np.linalg.cholesky(reference.random_spd(40, dim, 10, seed))
    out = np.empty((count, dim, dim))
    for matrix in out:
        samples = roots[rng.integers(40)] @ rng.standard_normal((dim, 2 * dim))
        matrix[:] = samples @ samples.T / (2 * dim)
    return out


def _kmeans():
    for dim, count in (20, 4000), (135, 400):
        x = clustered(count, dim)

        def theirs(x=x):
            with warnings.catch_warnings(action="ignore"):
                settings = {"max_iter": 10, "n_init": 1, "n_jobs": CORES, "random_state": 0}
                return np.array(Kmeans(16, metric="logdet", **settings).fit(x).centroids())

        def agree(ours, centres, x=x):
            objective = (spd.pairwise_distances(x, centres).min(axis=1) ** 2).sum()
            return f"objective {ours.inertia_ / objective - 1:+.1%}"

        work = f"Stein k-means, {count}, d = {dim}, k = 16, 10 rounds"
        yield from compare(work, partial(SPDKMeans().fit, x), {"pyRiemann": (theirs, 40)}, agree)


def rows():
    yield from _distances()
    yield from _kmeans()
