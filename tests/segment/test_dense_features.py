import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import data

from covdesc import spd
from covdesc.extraction import dense, tiling
from covdesc.extraction.recipe import make_dense_recipe
from covdesc.features.jets import Components
from covdesc.heads.adam import Penalties, train_network
from covdesc.heads.calibration import softmax
from covdesc.heads.network import Network
from covdesc.io.levels import Levels
from covdesc.io.rasters import Raster
from covdesc.tasks.maps.objects import connected_components
from covdesc.tasks.maps.pixels import PixelClassifier
from tests import reference

PAD = 128


def extractor_for(pixels):
    raster = Raster(pixels.reshape(*pixels.shape[:2], -1), Levels(white=255))
    components = Components.learn([raster.overview()])
    return dense.DenseExtractor(make_dense_recipe("auto"), components), raster


def blur(plane, sigma, step=1):
    offsets = np.arange(-np.ceil(3 * sigma), np.ceil(3 * sigma) + 1)
    taps = np.zeros(step * (len(offsets) - 1) + 1)
    taps[::step] = np.exp(-0.5 * (offsets / sigma) ** 2)
    return ndimage.correlate1d(ndimage.correlate1d(plane, taps, 0), taps, 1) / taps.sum() ** 2


def plain_channels(plane):
    """The 18 rotation-invariant channels and the 8 oriented ones of one component."""
    smooth, jets, oriented = [blur(plane, sigma) for sigma in (0.7, 1.6, 3.5)], [], []
    bands = smooth[0], 3 * (smooth[0] - smooth[1]), 3 * (smooth[1] - smooth[2])
    for sigma, own, band in zip((0.7, 1.6, 3.5), smooth, bands, strict=True):
        y, x = np.gradient(own)
        xx, yy = (ndimage.correlate1d(own, [1, -2, 1], axis) for axis in (1, 0))
        hessian = 3 * sigma**2 * np.array([[xx, xy := np.gradient(x, axis=0)], [xy, yy]])
        low, high = np.moveaxis(np.linalg.eigvalsh(hessian.transpose(2, 3, 0, 1)), 2, 0)
        slope = 2 * sigma * np.hypot(x, y)
        jets += [band, *(0.3 * v / np.sqrt(abs(v) + 0.01) for v in (slope, high, low))]
        oriented += [
            2 * sigma * x,
            2 * sigma * y,
            (hessian[0, 0] - hessian[1, 1]) / 2,
            hessian[0, 1],
        ]
    mean = blur(smooth[1], 2, 3)
    deviation = np.sqrt(blur(smooth[1] ** 2, 2, 3) - mean**2 + 1e-4)
    sharp = [*((own - mean) / deviation for own in smooth), *jets, *smooth[1:], plane]
    return np.dstack(sharp), np.dstack(oriented[:8])


def plain_window(channels, shape, y, x, stride):
    """The log-covariance and mean at a node, from each pixel's weight."""
    taps = np.ones(4)
    for step in (s for s in (4, 8, 16, 32) if s <= stride):
        taps = np.convolve(taps, np.r_[1, [0] * (step - 1), 2, [0] * (step - 1), 1])

    def weights(centre, side):
        own = np.zeros(side + 2 * PAD)
        own[PAD + centre - len(taps) // 2 :][: len(taps)] = taps
        own[: PAD - 2], own[PAD + (side + 1) // 4 * 4 + 2 :] = 0, 0
        return own

    weight = np.outer(weights(y, shape[0]), weights(x, shape[1])).ravel()
    rows = channels.reshape(len(weight), -1)
    covariance = np.cov(rows.T, aweights=weight, bias=True) * weight.sum() / (weight.sum() - 1)
    covariance += np.eye(len(covariance)) * (3e-3 * covariance.diagonal().mean() + 1e-5)
    return spd.vec(reference.spectral(np.log, covariance)), np.average(rows, 0, weight)


@pytest.mark.parametrize(("y", "x"), [(0, 0), (64, 96), (96, 128)])
def test_the_features_are_those_of_the_formulas(y, x):
    pixels = data.camera()[100:201, 150:285]
    extractor, raster = extractor_for(pixels)
    plane = (pixels - pixels.mean()) / pixels.std() * 0.15
    plane = np.pad(plane / np.sqrt(1 + (plane / 3) ** 2), PAD, "symmetric")
    sharp, oriented = plain_channels(plane)
    expected = [sharp[PAD + y, PAD + x]]
    for stride in 4, 8, 16, 32:
        expected += plain_window(sharp[..., 3:15], pixels.shape, y, x, stride)
    expected += [plain_window(oriented, pixels.shape, y, x, stride)[0] for stride in (8, 16)]
    features = extractor.tile(raster, np.s_[0:101, 0:135], None)
    assert_allclose(features.rows(np.array([y]), np.array([x]))[0], np.hstack(expected), atol=0.01)


def random_classifier(extractor, classes=3):
    rng, count = np.random.default_rng(0), sum(run.length for run in extractor.columns)
    shapes = (count, 32), (32,), (32, classes), (classes,)
    return PixelClassifier(
        extractor, Network(*(rng.normal(0, 0.1, s).astype("f4") for s in shapes))
    )


@given(st.integers(1, 90), st.integers(1, 150), st.sampled_from([1, 2, 3, 7]))
def test_labelling_a_tile_is_the_network_on_each_pixel(height, width, channels):
    pixels = np.random.default_rng(height).integers(256, size=(height, width, channels), dtype="u1")
    extractor, raster = extractor_for(pixels)
    classifier = random_classifier(extractor)
    labels, levels = classifier.label(raster)
    features = extractor.tile(raster, np.s_[0:height, 0:width], None)
    rows = features.rows(*np.indices((height, width)).reshape(2, -1))
    probabilities = softmax(classifier.network.logits(rows))
    assert_allclose(probabilities[np.arange(len(rows)), labels.ravel()], probabilities.max(1), 1e-3)
    assert_allclose(levels.ravel(), 255 * probabilities.max(axis=1), atol=0.6)


def test_tiles_leave_no_seams(monkeypatch):
    extractor, raster = extractor_for(data.astronaut()[:301, :333])
    whole = random_classifier(extractor).label(raster)
    monkeypatch.setattr(tiling, "_TILE", (64, 96))
    assert len(tiling.tiles_of(raster.shape)) == 20
    tiled = random_classifier(extractor).label(raster)
    assert np.mean(whole[0] != tiled[0]) < 1e-4
    assert abs(whole[1].astype(int) - tiled[1]).max() <= 1


def test_an_outlier_on_a_flat_ground_leaves_the_features_finite():
    extractor, _ = extractor_for(data.camera())
    pixels = np.full((64, 64, 1), 1e30, np.float32)
    pixels[:, :20], pixels[5, 5] = 0.5, -1e30
    features = extractor.tile(Raster(pixels), np.s_[0:64, 0:64], None)
    assert np.isfinite(features.rows(*np.indices((64, 64)).reshape(2, -1))).all()


def test_adam_learns_what_no_linear_model_can_and_the_lasso_drops_noise():
    rows = np.random.default_rng(0).normal(size=(4000, 9)).astype(np.float32)
    classes = (rows[:, 0] * rows[:, 1] > 0).astype(int)
    penalties = Penalties(np.ones(9), np.zeros(9), np.zeros(9), 1e-4, 3e-3)
    network = train_network(
        rows, np.eye(2, dtype="f4")[classes], np.arange(3000), penalties, 400, 0
    )
    assert np.mean(network.logits(rows[3000:]).argmax(axis=1) == classes[3000:]) > 0.96
    norms = np.linalg.norm(network.hidden, axis=1)
    assert norms[2:].max() < 0.15 * norms[:2].min()


@given(st.integers(0, 99), st.integers(1, 40), st.integers(1, 40), st.integers(1, 300))
def test_objects_are_those_of_scikit_image(seed, height, width, strip):
    from skimage.measure import label, regionprops

    rng = np.random.default_rng(seed)
    labels, levels = (rng.integers(top, size=(height, width), dtype="u1") for top in (3, 256))
    expected = [
        (
            labels[tuple(p.coords[0])],
            p.area,
            levels[tuple(p.coords.T)].sum(),
            *np.take(p.bbox, [1, 0, 3, 2]),
        )
        for p in regionprops(label(labels + 1))
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("covdesc.tasks.maps.objects._STRIP_PIXELS", strip)
        assert_array_equal(sorted(connected_components(labels, levels).tolist()), sorted(expected))
