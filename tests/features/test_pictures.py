import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import ndimage
from skimage import data

import covdesc
from covdesc.features import base
from covdesc.features.appearance import Appearance
from covdesc.features.basic import Basic
from covdesc.features.colour import OPPONENTS, colour_bands
from covdesc.features.filters import correlate
from covdesc.features.matching import Robust, Tuzel
from covdesc.features.oriented import _derivative_taps, _pooling_taps, pooled_responses
from covdesc.features.saliency import blob_peaks
from covdesc.features.second_layer import second_layer
from covdesc.features.sift import Sift
from covdesc.features.texture import Texture
from covdesc.stages import dense_sift
from tests import reference, samples, vlfeat

sides = st.integers(1, 70)


def whole(features, picture):
    return [np.concatenate(list(m.slabs))[..., : m.dim] for m in features.feature_maps(picture)]


def noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


@given(st.integers(5, 90), st.integers(0, 2))
def test_correlation_matches_scipy(length, axis):
    values, taps = noise(length, 7, 19), noise(5)
    expected = ndimage.correlate1d(values, taps, axis).take(range(2, values.shape[axis] - 2), axis)
    assert_allclose(correlate(values, taps, axis), expected, atol=1e-5)


@given(sides, sides)
def test_channels_match_their_twins(height, width):
    picture = noise(height, width, 3)
    assert_allclose(whole(Basic(), picture)[0], reference.basic_channels(picture), atol=1e-6)
    assert_allclose(
        whole(Appearance(), picture)[0], reference.appearance_channels(picture), atol=1e-4
    )


@pytest.mark.skipif(not vlfeat.LIBRARY, reason="VLFeat is not installed")
@pytest.mark.parametrize(("step", "bin_size"), [(3, 4), (3, 1), (1, 3), (5, 6)])
def test_dense_sift_agrees_with_vlfeat(step, bin_size):
    grey = data.gravel()[:131, :150] / np.float32(255)
    ours = dense_sift(grey, step=step, bin_size=bin_size)
    theirs = vlfeat.dense_sift(grey, step, bin_size)
    assert ours.shape == theirs.shape
    assert (
        np.sum(ours * theirs, axis=-1).min() > 0.999
    )  # VLFeat's arctangent is off by up to 0.006.
    assert abs(ours - theirs).mean() < 1e-3


@pytest.mark.parametrize("octant", range(8))
def test_a_ramp_fills_one_orientation(octant):
    y, x = np.indices((30, 30)) / 100
    found = dense_sift(x * np.cos(octant * np.pi / 4) + y * np.sin(octant * np.pi / 4))
    assert_allclose(np.linalg.norm(found[..., octant::8], axis=-1), 1, atol=1e-5)


def test_equation_12_is_colour_derivatives_and_sift(monkeypatch):
    monkeypatch.setattr(base, "_SLAB_VALUES", 1)
    picture = noise(140, 61, 3)
    (found,) = whole(Sift(sift_bins=(4,), colour_gain=1), picture)
    basic = reference.basic_channels(picture)[6::3, 6::3][: len(found), : found.shape[1]]
    assert_allclose(found, np.dstack([basic, dense_sift(reference.intensity(picture))]), atol=1e-4)


@pytest.mark.parametrize("shape", [(37, 45), (300, 260)])
def test_oriented_responses_match_scipy(shape):
    picture, taps = noise(*shape, 3), _derivative_taps()
    grey = np.log(np.pad(reference.intensity(picture), 20, "edge") + 0.1)

    def derivative(down, across):
        return ndimage.correlate1d(ndimage.correlate1d(grey, taps[down], 0), taps[across], 1)

    diagonal = (derivative(0, 1) + derivative(1, 0)) / np.sqrt(2)
    for stride, (found, _) in zip((4, 2), pooled_responses(picture, (4, 2)), strict=True):
        pool = _pooling_taps(stride)
        for channel, plane in (1, diagonal), (8, 2 * derivative(0, 2)), (14, -2 * derivative(2, 0)):
            pooled = ndimage.correlate(plane.clip(0), np.outer(pool, pool))
            expected = pooled[20 + stride // 2 :: stride, 20 + stride // 2 :: stride]
            assert_allclose(
                found[..., channel], expected[: len(found), : found.shape[1]], atol=1e-5
            )


@pytest.mark.parametrize(
    ("move", "keeps_upright"), [(np.rot90, False), (np.fliplr, True), (np.flipud, True)]
)
def test_texture_parts_have_the_symmetry_that_they_claim(model_file, move, keeps_upright):
    describer = covdesc.load(model_file).model_.describer
    picture = samples.surface("streaked", 0, (64, 96))
    before, after = (describer.of_media(covdesc.read_image(p)) for p in (picture, move(picture)))
    for name, columns in zip(before.parts, before.columns(), strict=True):
        same = np.allclose(before.values[:, columns], after.values[:, columns], atol=0.03)
        assert same == (keeps_upright or name.view != "upright"), name


@pytest.mark.parametrize(
    "features",
    [Basic(), Appearance(), Sift(), Texture(least_side=192), Robust(), Tuzel()],
    ids=repr,
)
def test_a_spot_is_where_the_grid_says(features):
    picture = np.zeros((101, 150, 3), np.float32)
    spotted = picture.copy()
    spotted[60:66, 40:46] = 1
    for plain, marked in zip(*map(features.feature_maps, (picture, spotted)), strict=True):
        change = abs(marked.dense() - plain.dense())[..., : marked.dim].sum(axis=2)
        rows, columns = np.indices(change.shape).reshape(2, -1)
        cells = marked.grid.in_pixels(np.column_stack([columns, rows, np.ones((len(rows), 2))]))
        centres = cells[:, :2] + cells[:, 2:] / 2
        inside = ((centres > 0) & (centres < (150, 101))).all(axis=1)
        found = np.average(centres, axis=0, weights=change.ravel() ** 4 * inside)
        assert_allclose(found, (43, 63), atol=max(marked.grid.stride) / 2)


def test_a_small_crop_is_taken_for_the_surface_that_it_was_cut_from():
    labels = ["brick", "grass", "gravel"]
    photographs = [getattr(skimage.data, name)() for name in labels]
    corners = [(0, 0), (0, 150), (0, 300), (100, 70), (100, 220)]
    training = [p[y : y + 200, x : x + 200] for p in photographs for y, x in corners]
    model = covdesc.Classifier().fit(training, np.repeat(labels, 5))
    crops = [p[400:464, x : x + 64] for p in photographs for x in range(0, 400, 80)]
    assert model.score(crops, np.repeat(labels, 5)) == 1


@given(sides, sides)
def test_colour_gradients_match_scipy(height, width):
    picture, (bell, slope, _), pool = noise(height, width, 3), _derivative_taps(), _pooling_taps(2)
    red_green = np.pad(picture[..., 0] - picture[..., 1], 20, "edge")
    slopes = (
        ndimage.correlate(red_green, k) for k in (np.outer(bell, slope), np.outer(slope, bell))
    )
    expected = ndimage.correlate(np.hypot(*slopes), np.outer(pool, pool))[21::2, 21::2]
    found = pooled_responses(picture, (2,))[0][1][..., 0]
    assert_allclose(found, expected[: len(found), : found.shape[1]], atol=1e-5)


@given(sides, sides)
def test_texture_channels_match_their_twin(height, width):
    picture = noise(height, width, 3)
    found = np.concatenate(list(next(Texture().feature_maps(picture)).slabs))
    ((responses, gradients),) = pooled_responses(picture, (4,))
    level = responses.mean(axis=2, keepdims=True) + 0.01
    shares = np.sqrt(0.05 * responses / level + 1e-5)
    assert_allclose(found[..., :16], shares, atol=1e-6)
    plain = np.dstack([0.1 * np.log(level), 0.3 * np.sqrt(gradients + 1e-5)])
    assert_allclose(found[..., 48:51], plain, atol=1e-6)
    below_right = np.pad(shares, [(0, 1), (0, 1), (0, 0)], "edge")[1:, 1:]
    assert_allclose(found[..., 76:92], below_right, atol=1e-6)


def test_peaks_are_the_strongest_of_each_kind_away_from_the_rim():
    strengths = np.zeros((30, 40, 48), np.float32)
    strengths[15, 20], strengths[0, 0] = noise(48) + 1, 2
    slopes, dark, bright = np.split(strengths[15, 20].reshape(3, 16), [8, 12], axis=1)
    expected = [dark.min(1), bright.min(1), slopes.min(1), dark.max(1), bright.max(1)]
    assert_allclose(blob_peaks(strengths)[:15], np.ravel(expected))


@given(sides, sides)
def test_the_second_layer_matches_its_twin(height, width):
    first = noise(height, width, 60)
    edges, opposite, dark, bright = np.moveaxis(
        first[..., :48].reshape(height, width, 3, 4, 4), 3, 0
    )
    families = np.stack([(edges + opposite) / 2, dark, bright], axis=3).astype(float)
    invariants = np.stack([families.max(4), families.min(4), families.mean(4)], axis=4)
    channels = np.dstack([invariants.reshape(height, width, 27), first[..., 48:]])
    taps = np.outer([1, 3, 3, 1], [1, 3, 3, 1])[..., None] / 64
    mean, square = (
        ndimage.correlate(c, taps, mode="nearest", origin=(-1, -1, 0))[::2, ::2]
        for c in (channels, channels**2)
    )
    expected = np.dstack([mean, np.sqrt((square - mean**2).clip(0) + 1e-6)])
    assert_allclose(second_layer(first)[..., :78], 3 * expected, atol=1e-3)


def test_subsampling_keeps_every_other_sample_of_a_large_picture():
    picture = noise(400, 320, 3)
    every, some = (next(Texture(max_samples=n).feature_maps(picture)) for n in (0, 6000))
    assert_allclose(some.dense(), every.dense()[::2, ::2])
    assert (some.grid.origin, some.grid.stride) == ((-2, -2), (8, 8))


def test_colour_bands_match_scipy():
    picture = noise(20, 31, 3)
    logs = np.log(picture + 0.1) @ OPPONENTS.T
    fine, coarse = (
        ndimage.gaussian_filter(logs, (s, s, 0), radius=r) for s, r in ((1, 3), (2.5, 8))
    )
    bands = np.dstack([logs - fine, fine - coarse])
    expected = np.dstack([logs, bands, np.sqrt(abs(bands) + 1e-4)])
    assert_allclose(colour_bands(picture, np.ones(3, np.float32)), expected, atol=1e-4)
