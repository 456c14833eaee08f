import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from covdesc import ConvergenceWarning, CovdescError, limit_threads, spd
from covdesc.spd import _descent
from tests import reference
from tests.reference import METRICS, random_spd

each_metric = pytest.mark.parametrize("metric", METRICS)


@each_metric
@given(st.integers(1, 19), st.integers(1, 19), st.integers(1, 30))
@example(rows=5, columns=3, dim=161)
@example(rows=2, columns=9, dim=200)
def test_pairwise_matches_numpy(metric, rows, columns, dim):
    x, y = random_spd(rows, dim), random_spd(columns, dim, seed=1)
    found = spd.pairwise_distances(x, y, metric=metric)
    assert_allclose(found, reference.distance(x[:, None], y, metric), rtol=1e-9, atol=1e-9)
    assert_array_equal(found, spd.distance(x[:, None], y, metric=metric))


@each_metric
@pytest.mark.parametrize(("count", "dim"), [(1, 4), (500, 3), (130, 20), (19, 135), (9, 170)])
def test_metric_axioms_hold_across_tiles(metric, count, dim):
    x = random_spd(count, dim)
    found = spd.pairwise_distances(x, metric=metric)
    assert_array_equal(found, found.T)
    assert_allclose(found, spd.pairwise_distances(x, x, metric=metric), rtol=1e-9)
    assert (found > 0).sum() == count * (count - 1)
    assert (found <= found[:, :1] + found[:1] + 1e-9).all()


@each_metric
@pytest.mark.parametrize("condition", [1.0, 1e6, 1e13])
def test_a_matrix_is_at_distance_zero_from_itself(metric, condition):
    x = random_spd(11, 23, condition) * np.geomspace(1e-30, 1e30, 11)[:, None, None]
    assert_array_equal(spd.distance(x, x.copy(), metric=metric), 0)


@pytest.mark.parametrize("scales", [(1e-30, 1e-30), (1, 1), (1e30, 1e30), (1e-30, 1e30)])
@pytest.mark.parametrize("condition", [1e2, 1e4, 3e4, 1e6])
def test_distances_match_high_precision(scales, condition):
    a, b = (random_spd(6, 7, condition, seed) * scale for seed, scale in enumerate(scales))
    logs = np.array([reference.exact_log_eigenvalues(*pair) for pair in zip(a, b, strict=True)])
    airm, stein = np.linalg.norm(logs, axis=1), np.log(np.cosh(logs / 2)).sum(axis=1)
    assert_allclose(spd.distance(a, b, metric="airm"), airm, rtol=0, atol=1e-8)
    assert_allclose(spd.distance(a, b) ** 2, stein, rtol=0, atol=1e-8)


@pytest.mark.parametrize(("ours", "theirs"), [("stein", "logdet"), ("airm", "riemann")])
def test_agrees_with_pyriemann(ours, theirs):
    from pyriemann.geometry.distance import pairwise_distance
    from pyriemann.geometry.mean import gmean

    x, y = random_spd(7, 9, 10), random_spd(5, 9, 10, seed=1)
    assert_allclose(spd.pairwise_distances(x, y, metric=ours), pairwise_distance(x, y, theirs))
    assert_allclose(spd.mean(x, metric=ours), gmean(x, metric=theirs), atol=1e-4)


@each_metric
@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e30])
def test_weighted_means_match_numpy(metric, scale):
    x, weights = random_spd(13, 6), np.arange(13.0)
    found = spd.mean(x * scale, metric=metric, weights=weights)
    assert_array_equal(found, found.T)
    assert_allclose(found / scale, reference.mean(x, metric, weights), rtol=0, atol=1e-9)


@pytest.mark.parametrize("metric", ["stein", "airm"])
@pytest.mark.parametrize("seed", range(8))
def test_mean_of_an_ill_conditioned_pair_is_its_midpoint(metric, seed):
    x = random_spd(2, 2 + seed, 1e6, seed)
    exact = reference.exact_geodesic(*x, 0.5)
    # Stein's objective is nearly flat between such a pair, which magnifies the gradient's rounding.
    tolerance = {"stein": 2e-7, "airm": 1e-8}[metric]
    assert_allclose(spd.mean(x, metric=metric), exact, rtol=0, atol=tolerance * exact.max())


@pytest.mark.parametrize("metric", ["stein", "airm"])
@given(st.integers(2, 40), st.integers(1, 30), st.sampled_from([2.0, 1e3, 1e6]))
@example(count=5, dim=163, condition=1e3)
def test_means_reach_a_stationary_point(metric, count, dim, condition):
    x = random_spd(count, dim, condition)
    found = spd.mean(x, metric=metric)
    if metric == "stein":
        residual = reference.logm(reference.whiten(reference.stein_step(x, found), found))
    else:
        residual = reference.logm(reference.whiten(x, found)).mean(axis=0)
    assert abs(residual).max() < 1e-7


def test_a_mean_that_stops_short_says_so(monkeypatch):
    monkeypatch.setattr(_descent, "MAX_EVALUATIONS", 2)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        spd.mean(random_spd(9, 5, 1e4), metric="airm")


def test_a_stein_mean_lost_in_rounding_says_so():
    with pytest.warns(ConvergenceWarning):
        spd.mean(random_spd(2, 3) * np.array([1e-30, 1e30])[:, None, None])


@each_metric
def test_results_do_not_depend_on_the_thread_count(metric):
    x = random_spd(90, 100)
    results = []
    for threads in 1, 3:
        with limit_threads(threads):
            results.append((spd.mean(x, metric=metric), spd.distance(x, x[0], metric=metric)))
    for alone, together in zip(*results, strict=True):
        assert_array_equal(alone, together)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: spd.mean(x, metric="riemann"), "choose from stein"),
        (lambda x: spd.mean(x[:0]), "no matrices"),
        (lambda x: spd.mean(x, weights=[1, -1, 1]), "not negative"),
        (lambda x: spd.mean(x, weights=[1]), "shape"),
        (lambda x: spd.distance(x, x[:2]), "do not broadcast"),
        (lambda x: spd.distance(x, np.eye(2)), "differ in size"),
        (lambda x: spd.pairwise_distances(x, [np.eye(2)]), "differ in size"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(CovdescError, match=message):
        call(random_spd(3, 4))


def test_kernels_are_right_on_a_processor_without_wide_vectors():
    script = """
from covdesc import spd
from tests import reference
x = reference.random_spd(11, 13)
for metric in "stein", "airm":
    assert abs(spd.distance(x, x[::-1] * 2, metric=metric)
               - reference.distance(x, x[::-1] * 2, metric)).max() < 1e-9
"""
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    assert subprocess.run([sys.executable, "-c", script], env=plain, check=False).returncode == 0
