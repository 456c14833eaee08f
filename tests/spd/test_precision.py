"""Symmetry and singularity are judged by the precision of the input."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import covdesc
from covdesc import MatrixError, spd

FUNCTIONS = [
    spd.logm,
    lambda x: spd.distance(x, x, metric="euclid"),
    lambda x: spd.pairwise_distances(x[None]),
    lambda x: spd.mean(x[None], metric="airm"),
]


def rank_deficient(rng, dim, cause, dtype):
    samples = dim - 1 if cause == "few samples" else 4 * dim
    signals = (rng.standard_normal((dim, dim)) @ rng.standard_normal((dim, samples))).astype(dtype)
    if cause == "average reference":
        signals -= signals.mean(axis=0)
    if cause == "repeated channel":
        signals[0] = 3 * signals[1]
    signals *= (10.0 ** rng.uniform(-4, 4, (dim, 1))).astype(dtype)
    return signals @ signals.T / samples


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("cause", ["few samples", "average reference", "repeated channel"])
@pytest.mark.parametrize("dim", [2, 8, 22, 170])
def test_every_rank_deficient_matrix_is_refused_as_singular(dim, cause, dtype):
    rng = np.random.default_rng(dim)
    for trial in range(100 if dim < 100 else 12):
        with pytest.raises(MatrixError, match="singular"):
            FUNCTIONS[trial % len(FUNCTIONS)](rank_deficient(rng, dim, cause, dtype))


@given(st.integers(2, 40), st.integers(0, 99), st.sampled_from([np.float32, np.float64]))
def test_the_verdict_follows_the_least_eigenvalue_of_the_correlations(dim, seed, dtype):
    rng = np.random.default_rng(seed)
    singular = rank_deficient(rng, dim, "few samples", np.float64)
    lifted = singular + 40 * np.finfo(dtype).eps * np.diag(singular.diagonal())
    assert np.isfinite(spd.logm(lifted.astype(dtype))).all()


def test_rounding_in_float32_is_no_asymmetry():
    rng = np.random.default_rng(0)
    mixing = np.linalg.qr(rng.standard_normal((22, 22)))[0] * np.logspace(0, -2.5, 22)
    signals = mixing @ rng.standard_normal((20, 22, 500))
    matrices = (signals @ signals.mT / 500).astype(np.float32)
    values, vectors = np.linalg.eigh(matrices.mean(axis=0))
    whitener = vectors / np.sqrt(values) @ vectors.T
    whitened = whitener @ matrices @ whitener
    assert_allclose(spd.logm(whitened), spd.logm((whitened + whitened.mT) / 2), atol=1e-5)
    with pytest.raises(MatrixError, match="not symmetric"):
        spd.logm(whitened.astype(np.float64))


@pytest.mark.parametrize("level", [0.0, 1.0, 0.3])
def test_a_flat_window_has_no_variance(level):
    channels = np.random.default_rng(0).random((200, 900, 3))
    channels[100:, 500:, :2] = level
    boxes = [[x, y, side, side] for x in (500, 777) for y in (100, 123) for side in (1, 2, 8, 70)]
    found = covdesc.IntegralImages(channels).covariances(boxes)
    assert not found[:, :2].any()
    assert_allclose(found[-1, 2, 2], channels[123:193, 777:847, 2].var(ddof=1))


def test_starting_centres_get_a_message():
    matrices = np.array([1.0, 1, 50, 50])[:, None, None] * np.eye(3)
    with pytest.raises(covdesc.InputError, match="init must be"):
        covdesc.SPDKMeans(2, init=matrices[::2]).fit(matrices)
