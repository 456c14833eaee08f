import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from covdesc import CovdescError, spd
from covdesc.spd._quadrature import rules
from tests import reference
from tests.reference import random_spd


def test_each_quadrature_rule_is_exact_over_its_range():
    for ratio, rule in zip(*rules(), strict=True):
        x, (shifts, weights) = np.geomspace(ratio**-0.5, ratio**0.5, 500), rule.T
        logs = (weights / (1 + shifts) - weights / (x[:, None] + shifts)).sum(axis=1)
        assert_allclose(logs, np.log(x), rtol=0, atol=5e-13)


@given(st.integers(1, 19), st.integers(1, 40), st.sampled_from([1.0, 3.0, 1e3, 1e6]))
def test_logm_matches_numpy_for_any_count_and_size(count, dim, condition):
    x = random_spd(count, dim, condition)
    logs = spd.logm(x)
    assert_allclose(logs, reference.logm(x), rtol=0, atol=1e-9)
    assert_array_equal(logs, logs.mT)
    assert_allclose(spd.expm(logs), x, rtol=0, atol=1e-9 * x.max())


@pytest.mark.parametrize("scale", [1e-300, 1e-30, 1.0, 1e30, 1e300])
def test_logm_is_accurate_at_any_scale(scale):
    for x in random_spd(3, 6, 1e6) * scale:
        assert_allclose(spd.logm(x), reference.exact_logm(x), rtol=0, atol=1e-9)


@pytest.mark.parametrize("condition", [1e8, 1e11, 1e14])
def test_logm_keeps_up_with_lapack_when_ill_conditioned(condition):
    x = random_spd(12, 6, condition)
    exact = np.array([reference.exact_logm(m) for m in x])
    assert abs(spd.logm(x) - exact).max() <= 3 * abs(reference.logm(x) - exact).max()


@pytest.mark.parametrize("coupling", [0, 1e-320, 1e-200, 1e-155, 1e-31, 1e-29, 1e-12])
def test_logm_of_nearly_diagonal_matrices(coupling):
    diagonal = np.array([1.0, 2.0, 2.0, 5.0, 0.1, 7.0])
    x = np.diag(diagonal) + coupling * (1 - np.eye(6))
    assert_allclose(spd.logm(x), np.diag(np.log(diagonal)), rtol=0, atol=1e-11)


def test_logm_of_graded_matrix():
    diagonal = np.array([1e-40, 1.0, 1e40])
    assert_allclose(spd.logm(np.diag(diagonal)), np.diag(np.log(diagonal)), atol=1e-12)


@pytest.mark.parametrize("dim", [161, 162, 163, 164, 189, 257])
@pytest.mark.parametrize("condition", [1.0, 1e3, 1e9])
def test_large_matrices_which_go_alone_match_numpy(dim, condition):
    x = random_spd(3, dim, condition)
    logs = reference.logm(x)
    assert_allclose(spd.logm(x), logs, rtol=0, atol=1e-12 + 1e-15 * condition)
    assert_allclose(spd.expm(logs / 9), reference.spectral(np.exp, logs / 9), rtol=0, atol=1e-11)


@pytest.mark.parametrize("dim", [11, 170])
def test_a_logarithm_does_not_depend_on_its_batch(dim):
    x = np.concatenate(
        [random_spd(3, dim, 10.0**power) for power in (0, 9, 2, 14 if dim < 99 else 12, 5)]
    )
    assert_array_equal(spd.logm(x), [spd.logm(m) for m in x])


def test_shapes_types_and_layouts_are_taken_as_they_come():
    x = random_spd(12, 5).reshape(3, 4, 5, 5)
    assert_allclose(spd.logm(np.asfortranarray(x)[:, ::2]), reference.logm(x[:, ::2]), atol=1e-12)
    assert_allclose(spd.logm(x.astype(np.float32)), reference.logm(x), atol=1e-4)
    assert_allclose(spd.logm([[2, 0], [0, 2]]), np.log(2) * np.eye(2), atol=1e-14)
    assert spd.logm(x[:0]).shape == (0, 4, 5, 5)


@pytest.mark.parametrize(
    ("entry", "value", "cause"),
    [
        ((0, 1), np.nan, "not finite"),
        ((2, 2), np.inf, "not finite"),
        ((0, 1), 50.0, "not symmetric"),
        ((1, 1), -1.0, "not positive definite"),
        ((slice(None),) * 2, 0.0, "singular"),
        ((slice(None),) * 2, 1.0, "singular"),
    ],
)
@pytest.mark.parametrize(
    "function", [spd.logm, spd.mean, spd.pairwise_distances, lambda x: spd.log_map(x, np.eye(3))]
)
def test_a_bad_matrix_is_named_with_its_fault(function, entry, value, cause):
    x = random_spd(9000, 3)
    x[8765][entry] = value
    with pytest.raises(CovdescError, match=rf"X\[8765\] .*{cause}") as caught:
        function(x)
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize("bad", [np.ones(3), np.ones((2, 3)), np.eye(2) * 1j, "a", [[1], [1, 2]]])
def test_what_is_no_real_square_matrix_is_refused(bad):
    with pytest.raises(CovdescError, match="X must"):
        spd.logm(bad)


def test_an_exponential_that_overflows_is_refused():
    with pytest.raises(CovdescError, match=r"S\[1\] is too large"):
        spd.expm([np.eye(2), 1e4 * np.eye(2)])
    with pytest.raises(CovdescError, match="too large"):
        spd.exp_map(1e200 * np.eye(2), 1e-200 * np.eye(2))


def test_vec_follows_equation_10():
    s = np.array([[1.0, 2, 3], [2, 4, 5], [3, 5, 6]])
    root = np.sqrt(2)
    assert_allclose(spd.vec(s), [1, 2 * root, 3 * root, 4, 5 * root, 6])
    assert_allclose(spd.unvec(spd.vec([s, -s])), [s, -s])
    with pytest.raises(CovdescError, match="shape"):
        spd.unvec(np.ones(5))


@given(st.integers(1, 12), st.sampled_from([1e-30, 1.0, 1e30]))
def test_maps_invert_each_other_and_keep_lengths(dim, scale):
    x, at = random_spd(5, dim) * scale, random_spd(1, dim, seed=1)[0] * scale
    tangents, root = spd.log_map(x, at), reference.spectral(np.sqrt, at)
    expected = root @ reference.logm(reference.whiten(x, at)) @ root
    assert_allclose(tangents, expected, rtol=0, atol=1e-9 * scale)
    assert_allclose(spd.exp_map(tangents, at), x, rtol=0, atol=1e-9 * scale)
    lengths = np.sqrt(spd.inner_product(tangents, tangents, at))
    assert_allclose(lengths, spd.distance(x, at, metric="airm"), rtol=1e-9)


@given(st.integers(1, 40), st.sampled_from([0, 1e-9, 0.3, 3, 7, 40]), st.sampled_from([-69, 0, 69]))
def test_expm_matches_numpy_whatever_its_batch(dim, spread, shift):
    s = reference.logm(random_spd(11, dim, np.e**2)) * spread * np.linspace(0.1, 1, 11)[
        :, None, None
    ] + shift * np.eye(dim)
    found, expected = spd.expm(s), reference.spectral(np.exp, s)
    peaks = expected.max(axis=(1, 2), keepdims=True)
    assert_allclose(found / peaks, expected / peaks, rtol=0, atol=1e-11)
    assert_array_equal(found, [spd.expm(m) for m in s])
