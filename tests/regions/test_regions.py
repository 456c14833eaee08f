from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from covdesc import CovdescError, IntegralImages
from covdesc.features.base import FeatureMap, SampleGrid
from covdesc.regions.blocks import Blocks
from covdesc.regions.moments import covariances
from covdesc.regions.pyramid import Pyramid
from covdesc.regions.windows import window_moments
from covdesc.spd._layout import unpack
from covdesc.spd._stack import Stack
from tests import reference


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def matrices(regions, values, slab=7, **options):
    slabs = [values[i : i + slab] for i in range(0, len(values), slab)]
    features = FeatureMap(
        slabs, values.shape[-1] - options.get("weighted", 0), len(values), **options
    )
    return Stack.joined([batch.stack for batch in regions.covariances(features)]).matrices()


@given(
    st.integers(1, 40),
    st.integers(1, 40),
    st.integers(1, 35),
    st.integers(2, 14),
    st.sampled_from([0, 0.5]),
)
def test_blocks_match_numpy(height, width, dim, block, overlap):
    values = noise(height, width, dim)
    blocks = Blocks(block=block, overlap=overlap, across=3, mean_weight=overlap)
    starts = (reference.block_starts(n, block, blocks.stride, 3) for n in (height, width))
    cuts = [values[y : y + block, x : x + block] for y, x in product(*starts)]
    expected = [reference.covariance(cut, 1e-3, 1e-8, overlap) for cut in cuts]
    assert_allclose(matrices(blocks, values), expected, atol=2e-5)


def test_a_pyramid_has_the_whole_and_then_its_parts():
    values = noise(64, 48, 5) + 1000
    expected = [
        reference.covariance(part, 1e-3, 1e-8)
        for n in (1, 2, 4)
        for band in np.split(values, n)
        for part in np.split(band, n, axis=1)
    ]
    assert_allclose(matrices(Pyramid(levels=3), values, slab=50), expected, atol=1e-5)
    assert len(matrices(Pyramid(levels=3), values[:1, :2])) == 21


@given(
    st.integers(4, 40), st.integers(4, 40), st.sampled_from([Blocks(block=5), Pyramid(levels=3)])
)
def test_each_covariance_is_that_of_its_box(height, width, regions):
    values, grid = noise(height, width, 3), SampleGrid((10, 20), (2, 3))
    slabs = [values[i : i + 7] for i in range(0, height, 7)]
    for batch in regions.covariances(FeatureMap(slabs, 3, height, grid)):
        in_samples = ((batch.boxes - (10, 20, 0, 0)) / (2, 3, 2, 3)).astype(int)
        cuts = [values[y : y + h, x : x + w] for x, y, w, h in in_samples]
        expected = [reference.covariance(cut, 1e-3, 1e-8) for cut in cuts]
        assert_allclose(batch.stack.matrices(), expected, atol=2e-5)


def test_weighted_maps_give_weighted_covariances():
    values, weights = noise(20, 20, 4).astype(float), np.arange(400.0) / 199.5
    roots = np.sqrt(weights).reshape(20, 20, 1)
    (found,) = matrices(Pyramid(ridge=0), np.dstack([values * roots, roots]), weighted=True)
    assert_allclose(
        found, np.cov(values.reshape(-1, 4).T, aweights=weights, ddof=0) * 400 / 399, atol=1e-5
    )


@pytest.mark.parametrize("ridge", [0, 1e-3])
def test_a_flat_block_that_starts_with_an_outlier_is_definite(ridge):
    values = np.zeros((14, 14, 135), np.float32)
    values[0, 0] = 100 * noise(135)
    (found,) = matrices(Blocks(ridge=ridge), values)
    assert np.linalg.eigvalsh(found).min() > 0
    assert_allclose(found, reference.covariance(values, ridge), atol=1e-4 * found.max())


@given(st.integers(1, 18), st.integers(1, 6), st.integers(2, 5), st.integers(1, 7))
def test_sliding_windows_match_numpy(dim, width, height, stride):
    values, shape = noise(30, 25, dim), (20 // stride, 15 // stride)
    bands = [
        band.copy() for band in window_moments(values, dim, (2, 3, width, height), stride, shape, 2)
    ]
    moments = np.concatenate(bands).reshape(shape[0] * shape[1], -1)
    corners = ((3 + i * stride, 2 + j * stride) for i, j in np.ndindex(shape))
    expected = [reference.covariance(values[y : y + height, x : x + width]) for y, x in corners]
    assert_allclose(unpack(covariances(moments, dim), dim), expected, atol=1e-9)


def check_boxes(values, boxes, tolerance):
    integral, cuts = IntegralImages(values), [values[y : y + h, x : x + w] for x, y, w, h in boxes]
    assert_allclose(
        integral.covariances(boxes),
        list(map(reference.covariance, cuts)),
        rtol=tolerance,
        atol=tolerance,
    )
    assert_allclose(
        integral.means(boxes), [cut.mean(axis=(0, 1), dtype=float) for cut in cuts], atol=tolerance
    )


@given(st.integers(1, 50), st.integers(1, 30), st.integers(1, 9), st.sampled_from([0, 1000, 1e9]))
def test_integral_images_match_numpy(height, width, dim, offset):
    rng = np.random.default_rng(height)
    corners = rng.integers(0, (width, height), (20, 2))
    boxes = np.hstack([corners, rng.integers(1, (width + 1, height + 1) - corners)])
    check_boxes(rng.standard_normal((height, width, dim)) + offset, boxes, 1e-9 + offset * 1e-14)


def test_integral_images_hold_at_24_megapixels_with_a_step_of_1000():
    values = noise(4000, 6000, 1)
    values[:, 2500:] += 1000
    check_boxes(
        values, [(5996, 3996, 4, 4), (2400, 3982, 5, 5), (3000, 100, 9, 2000), (0, 0, 2, 2)], 1e-5
    )


@pytest.mark.parametrize(
    "box", [(0, 0, 0, 1), (-1, 0, 2, 2), (3, 0, 2, 2), (0.5, 0, 1, 1), (1, 2, 3), (0, 0, 1e30, 1)]
)
def test_bad_boxes_are_refused(box):
    with pytest.raises(CovdescError, match="box"):
        IntegralImages(np.ones((4, 4))).covariances(box)


def test_channels_with_nan_are_refused():
    with pytest.raises(CovdescError, match="NaN"):
        IntegralImages([[1, np.nan]])
