"""The numerical parts, against plain NumPy and outside oracles."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import ndimage, stats
from scipy.spatial.distance import cdist
from skimage import data
from sklearn.metrics import roc_auc_score

from covdesc.evaluation.ranking import PixelHistograms, picture_auroc, pixel_scores
from covdesc.features import lines, octaves
from covdesc.heads.mixture import Mixture, fit_mixtures
from covdesc.io.levels import Levels
from covdesc.io.rasters import Raster
from covdesc.regions.positions import (
    Smoothing,
    Template,
    cell_coordinates,
    places_of,
    position_sums,
)
from covdesc.regions.registration import Reference
from covdesc.tasks.anomaly.threshold import Rule, outliers, suspects, tail_scale

seeds = st.integers(0, 1000)


@given(seeds, st.integers(1, 70), st.integers(1, 20), st.integers(1, 4))
def test_the_nearest_component_is_scipys(seed, count, dim, components):
    rng = np.random.default_rng(seed)
    means, roots = rng.normal(size=(components, dim)), rng.normal(size=(components, dim, 2 * dim))
    covariances = roots @ roots.transpose(0, 2, 1) + np.eye(dim)
    rows = rng.normal(size=(count, dim + 3))
    pairs = zip(means, covariances, strict=True)
    expected = np.hstack(
        [cdist(rows[:, :dim], [m], "mahalanobis", VI=np.linalg.inv(c)) for m, c in pairs]
    )
    squares, owners = Mixture.of(means, covariances).nearest(rows)
    assert_allclose(squares, expected.min(axis=1) ** 2, rtol=1e-3, atol=1e-5)
    assert_allclose(expected[np.arange(count), owners.astype(int)], expected.min(axis=1), 1e-3)


def test_a_folds_mixture_has_not_seen_that_fold():
    rows, folds = np.random.default_rng(0).normal(size=(900, 5)).astype("f4"), np.arange(900) % 3
    rows[folds == 1] += 30
    mixtures = fit_mixtures(rows, folds, 3, 4, 0)
    typical = [np.median(mixture.nearest(rows[folds == 1])[0]) for mixture in mixtures]
    assert typical[1] > 1000
    assert max(typical[0], *typical[2:]) < 10


@given(seeds, st.integers(1, 30), st.integers(1, 80))
def test_line_pooling_is_the_best_mean_along_a_segment(seed, height, width):
    plane = np.random.default_rng(seed).normal(size=(height, width)).astype("f4")
    points, _, bounds, _ = lines._segments(8, 4)
    padded = np.pad(plane, 4, "reflect")
    means = [
        np.mean([padded[4 + y :, 4 + x :][:height, :width] for y, x in segment], axis=0)
        for segment in np.split(points, bounds[1:-1])
    ]
    assert_allclose(lines.line_pooled(plane), np.max(means, axis=0), atol=1e-5)


@pytest.mark.parametrize("k", [0, 3, 6, 12, 17])
def test_a_faint_line_stands_out_in_the_ridge_of_its_angle(k):
    y, x, angle = *(np.indices((81, 81)) - 40), k * np.pi / lines.RIDGE_ANGLES
    line = np.exp(-((y * np.cos(angle) - x * np.sin(angle)) ** 2))
    out = np.empty((81, 81, lines.RIDGE_ANGLES), np.float32)
    noisy = np.random.default_rng(k).normal(0, 0.3, line.shape) - line
    lines.write_ridges(noisy.astype("f4"), np.s_[0:81, 0:81], out)
    assert out[40, 40].argmin() == k
    assert out[40, 40, k] < -4 * out[..., (k + 12) % 24].std()


@pytest.mark.parametrize("octave", [0, 1])
def test_tiles_have_the_features_of_the_whole(octave, monkeypatch):
    def pyramid():
        raster = Raster(data.coffee()[:333, :517], Levels(white=255))
        return octaves.ImagePyramid(octaves.Exposed.of(raster, octaves.Tone.of(3, [])), 1)

    whole = pyramid().features(
        octave, tuple(map(slice, (0, 0), pyramid().shape(octave), strict=True))
    )
    monkeypatch.setattr(octaves, "_TILE_NODES", 29)
    monkeypatch.setattr(octaves, "_STRIP_PIXELS", 1)
    cut = pyramid()
    windows = octaves.tiles_of(whole.shape)
    assert len(windows) > 4
    for window in windows:
        assert_allclose(cut.features(octave, window), whole[window], atol=1e-5)


@given(seeds, st.integers(1, 40), st.integers(1, 12))
def test_standardising_interpolates_as_scipy_does(seed, nodes, cells):
    rng, along = np.random.default_rng(seed), cell_coordinates(nodes, cells)
    assert 0 <= along.min() <= along.max() <= cells - 1
    places, table = places_of(along, along), rng.uniform(1, 2, (cells, cells, 6)).astype("f4")
    rows = rng.normal(size=(len(places), 3)).astype("f4")
    at = np.transpose(
        [ndimage.map_coordinates(p, places.T, order=1) for p in table.transpose(2, 0, 1)]
    )
    assert_allclose(
        Template(table).standardised(rows, places), (rows - at[:, :3]) * at[:, 3:], atol=1e-4
    )
    totals = position_sums(rows, places, (cells, cells)).sum(axis=(0, 1))
    assert_allclose(totals, [*rows.sum(axis=0), *(rows**2).sum(axis=0), len(rows)], 1e-3, 1e-3)


def test_a_template_keeps_a_real_pattern_and_drops_one_of_chance():
    rng, places = np.random.default_rng(0), places_of(*[cell_coordinates(24, 24)] * 2)

    def spread(pattern):
        pictures = (rng.normal(size=(576, 30)) + pattern[:, None] for _ in range(8))
        sums = sum(position_sums(rows.astype("f4"), places, (24, 24)) for rows in pictures)
        return Template.fit(sums, Smoothing(0.7, 2, 0, 1e-6, 0)).table[..., :30].std()

    assert spread(np.zeros(576)) < 0.02
    assert spread(np.sign(places[:, 0] - 11.5)) > 0.85


@given(st.floats(-5, 5), st.floats(-5, 5))
def test_registration_finds_a_shift_to_a_fraction_of_a_sample(down, across):
    plane = ndimage.gaussian_filter(data.camera().astype("f4"), 2)[::4, ::4, None]
    moved = ndimage.shift(plane, (down, across, 0), mode="nearest")
    assert_allclose(Reference(plane).shift(1.3 * moved), (down, across), atol=0.2)
    assert Reference(plane).shift(plane.swapaxes(0, 1)) is None
    stripes = np.sin(np.indices(plane.shape, np.float32)).sum(axis=0)
    assert Reference(stripes).shift(stripes) is None


@given(seeds)
def test_picture_auroc_is_scikit_learns_even_with_ties(seed):
    rng, defective = np.random.default_rng(seed), np.arange(30) < 9
    scores = rng.integers(6, size=30) + 1.0 * defective
    found = picture_auroc(scores, defective, np.arange(30))
    assert found.value == pytest.approx(roc_auc_score(defective, scores))
    assert found.interval[0] < found.value < found.interval[1]


def test_a_flawless_ranking_of_a_few_pictures_leaves_doubt():
    assert picture_auroc(np.arange(10.0), np.arange(10) > 4, np.arange(10)).interval[0] < 0.8
    assert picture_auroc(np.arange(10.0), np.zeros(10, bool), np.arange(10)) is None


def test_pixel_scores_agree_with_their_definitions():
    masks = np.zeros((3, 40, 50), bool)
    masks[0, 2:30, 2:30] = masks[0, 35:37, 40:43] = masks[1, 5:9, 5:9] = True
    regions = ndimage.label(masks, np.pad(np.ones((1, 3, 3)), ((1, 1), (0, 0), (0, 0))))[0]
    maps = np.random.default_rng(0).normal(size=masks.shape) + np.array([0, 3, 0.5, 1])[regions]
    found = [
        PixelHistograms.of(m, k if k.any() else None) for m, k in zip(maps, masks, strict=True)
    ]
    auroc, aupro = pixel_scores(found, np.arange(3))
    limits = np.quantile(maps[~masks], 1 - np.linspace(0, 0.3, 601))
    overlaps = [np.mean(maps[regions == k][:, None] > limits) for k in (1, 2, 3)]
    assert auroc.value == pytest.approx(roc_auc_score(masks.ravel(), maps.ravel()), abs=1e-3)
    assert aupro.value == pytest.approx(np.mean(overlaps), abs=3e-3)


@pytest.mark.parametrize(("count", "rate"), [(19, 0.05), (60, 0.05), (250, 0.01), (10, 0.05)])
def test_the_threshold_holds_its_rate_on_average(count, rate):
    draws = stats.gumbel_r(5, 0.7).rvs((600, count), random_state=0)
    rules = [Rule.fit(scores, np.arange(count), rate, 1) for scores in draws]
    true = stats.gumbel_r(5, 0.7).sf([rule.threshold for rule in rules]).mean()
    assert 0.5 * rate < true < (1.1 if count > 10 else 1.3) * rate
    assert (rules[0].caution is None) == (count > 10)


def test_pictures_of_one_specimen_vouch_only_once():
    assert "4 good specimens" in Rule.fit(np.arange(40.0), np.arange(40) % 4, 0.05, 1).caution


def test_outliers_are_those_of_scipys_benjamini_hochberg_test():
    draws = stats.gumbel_r(5, 0.7).rvs((300, 40), random_state=0)
    assert np.mean([outliers(scores, scores, 0.1).any() for scores in draws]) < 0.15
    for good in draws[:30]:
        scores, scale = np.r_[good, 8.5, 9, 9.5], tail_scale(good)
        p_values = stats.gumbel_r.sf(scores, np.median(good) + scale * np.log(np.log(2)), scale)
        expected = stats.false_discovery_control(p_values) <= 0.1
        assert outliers(scores, good, 0.1).tolist() == expected.tolist()


def test_suspects_are_the_worst_few():
    scores = np.r_[np.linspace(4, 5, 16), 20, 21, 22, 23]
    assert np.flatnonzero(suspects(scores, np.zeros(20))).tolist() == [17, 18, 19]
