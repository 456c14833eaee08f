"""A changed camera, classes that differ by such a change, and pictures of other sizes."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage import data

import covdesc
from covdesc.features.augmentation import AUGMENTATIONS
from covdesc.heads.nuisance import nuisance_directions
from covdesc.heads.scaling import Scaler
from experiments.drift import CHANGES
from tests import samples


def resized(picture, factor):
    size = [round(side * factor) for side in picture.shape[1::-1]]
    return np.asarray(Image.fromarray(picture).resize(size, Image.BICUBIC))


@pytest.fixture(scope="module")
def model():
    return covdesc.Classifier().fit(*samples.photographs(6, side=160))


def test_a_blur_costs_real_photographs_far_less_than_it_would(real_data):
    whole = covdesc.read_dataset(real_data / "fmd/image")
    training, test = whole[range(0, 1000, 8)], whole[range(1, 1000, 8)]
    blurred = [gaussian_filter(covdesc.read_image(i.source), (1, 1, 0)) for i in test.items]
    agreement = []
    for settings in {}, {"ignore": "none"}:
        model = covdesc.Classifier(settings=settings).fit(training.items, training.labels)
        agreement.append(np.mean(model.predict(blurred) == model.predict(test.items)))
    assert agreement[0] > agreement[1] + 0.15


@pytest.mark.parametrize("change", CHANGES)
def test_each_change_leaves_the_labels(model, change):
    tiles, truth = samples.photographs(3, start=6, side=160)
    rng = np.random.default_rng(0)
    changed = [CHANGES[change](Image.fromarray(tile).convert("RGB"), rng) for tile in tiles]
    assert model.score(changed, truth) == 1


_CLASSES = {
    "scale": lambda picture, k: resized(picture, (0.7, 1, 1.4)[k]),
    "blur": lambda picture, k: gaussian_filter(picture, (k, k, 0)),
    "exposure": lambda picture, k: np.uint8(picture * (1, 0.8, 0.6)[k]),
    "colour": lambda picture, k: np.uint8(picture * (0.9, 0.9 - 0.05 * k, 0.9 - 0.1 * k)),
}


@pytest.mark.parametrize("change", _CLASSES)
def test_a_change_that_is_the_class_is_not_ignored(change):
    gravel, rng = np.dstack([data.gravel()] * 3), np.random.default_rng(0)

    def crops(half):
        for k in range(3):
            surface = _CLASSES[change](half, k)
            for y, x in rng.integers(0, np.subtract(surface.shape[:2], 128), (8, 2)):
                yield surface[y : y + 128, x : x + 128]

    labels = np.repeat(range(3), 8)
    model = covdesc.Classifier().fit(list(crops(gravel[:256])), labels, np.arange(24))
    assert change not in model.settings_["ignore"]
    assert model.score(list(crops(gravel[256:])), labels) >= 0.95


def test_an_inspection_ignores_nothing():
    model = covdesc.Classifier(good="brick", miss_rate=0.2).fit(*samples.photographs(6))
    assert model.settings_["ignore"] == ("none",)


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (37, 21)])
def test_augmentations_take_any_shape(shape):
    picture = np.random.default_rng(0).random((*shape, 3), np.float32)
    for _, augment in AUGMENTATIONS:
        copy = augment(picture, np.random.default_rng(0))
        assert (copy.dtype, copy.shape[2]) == (np.float32, 3)
        assert copy.size
        assert 0 <= copy.min() <= copy.max() < 1.1


def test_the_projection_is_the_inverse_root_and_can_be_undone():
    rng = np.random.default_rng(0)
    differences, points = 0.05 * rng.normal(size=(6, 20)).astype("f"), rng.normal(size=(30, 20))
    values, axes = np.linalg.eigh(np.eye(20) + differences.T @ differences / 6 / 1e-4)
    plain = Scaler({"columns": np.arange(20), "shift": np.zeros(20), "gain": np.ones(20)})
    scaler = plain.with_directions(nuisance_directions(differences, 1, len(points)))
    assert_allclose(scaler(points), points @ (axes / np.sqrt(values)) @ axes.T, atol=0.005)
    assert_allclose(scaler.unprojected(scaler(points)), points, atol=0.005)
    whole = np.hstack([scaler(points), scaler(points) @ scaler.lost_axes().T])
    assert_allclose(np.linalg.norm(whole, axis=1), np.linalg.norm(points, axis=1), rtol=1e-3)


def test_ignoring_changes_leaves_the_novelty(model):
    plain = covdesc.Classifier(settings={"ignore": "none"}).fit(*samples.photographs(6, side=160))
    tiles, _ = samples.photographs(3, start=6, side=160)
    novelties = ([answer.novelty for answer in m.iter_predict(tiles)] for m in (model, plain))
    assert_allclose(*novelties, rtol=0.01)


@pytest.mark.parametrize(
    ("view", "scale"),
    [
        (lambda tile: tile, 1),
        (lambda tile: np.pad(tile, (0, 800), "symmetric"), 1),
        (lambda tile: np.pad(tile, [(0, 0), (0, 4000)], "symmetric"), 1),
        (lambda tile: tile[:64, :64], 1),
        (lambda tile: resized(tile, 2), 1 / 2),
        (lambda tile: resized(tile, 8), 1 / 8),
    ],
    ids=["same", "wider", "strip", "crop", "finer", "much finer"],
)
def test_a_picture_of_another_size_is_another_view_or_resolution(model, view, scale):
    tiles, truth = samples.photographs(2, start=6, side=160)
    pictures = list(map(view, tiles))
    answers = list(model.iter_predict(pictures))
    assert [answer.label for answer in answers] == truth.tolist()
    assert [answer.scale for answer in answers] == [scale] * len(tiles)


def test_scoring_and_the_command_see_a_large_picture_as_predict_does(model, tmp_path, run):
    Image.fromarray(resized(data.grass()[350:510, :160], 4)).save(path := tmp_path / "a.png")
    model.save(tmp_path / "m")
    (record,) = json.loads(run("predict", tmp_path / "m", path, "--json", "--cache", tmp_path).out)
    assert (record["label"], record["scale"]) == ("grass", 0.25)
    scores = covdesc.evaluate(covdesc.Dataset.of([path], ["grass"]), model=model)
    assert_array_equal(scores.probabilities, model.predict_proba([path]))


def test_an_inspection_looks_at_every_part_of_a_wider_view():
    tiles, labels = samples.photographs(20)
    model = covdesc.Classifier(good="gravel", miss_rate=0.2).fit(tiles, labels)
    strip = np.tile(good := tiles[-1], 40)[:, : 96 + 72 * 40]
    for x in range(0, strip.shape[1] - 95, 72):  # Every tile of the inspection sees known gravel.
        strip[:, x : x + 96] = good
    spoilt = strip.copy()
    spoilt[:, 2000:2096] = tiles[0]
    clean, found = model.iter_predict([strip, spoilt])
    assert clean.label == "gravel"
    assert (found.passed, found.label) == (False, "brick")


@pytest.mark.parametrize(
    ("shape", "scale", "max_side"),
    [((64, 64), 3, 640), ((128, 128), 1.5, 640), ((200, 200), 1, 640), ((96, 2000), 1, 2048)],
)
def test_small_pictures_are_enlarged_and_strips_keep_their_width(shape, scale, max_side):
    pictures = [samples.surface(label, 0, shape) for label in ("fine", "coarse")]
    settings = covdesc.Extractor().fit(pictures).settings_
    assert (settings["scale"], settings["max_side"]) == (scale, max_side)


@pytest.mark.parametrize("one_camera", [True, False])
def test_training_pictures_of_mixed_sizes_get_the_rule_that_suits_them(one_camera):
    def picture(label, seed):
        if seed % 3:
            return samples.surface(label, seed, (200, 600))
        if one_camera:
            return samples.surface(label, seed, (500, 1500))
        return resized(samples.surface(label, seed, (200, 600)), 2.5)

    pictures = [picture(label, seed) for label in ("fine", "coarse") for seed in range(5)]
    model = covdesc.Classifier(settings={"ignore": "none"}).fit(pictures, np.repeat([0, 1], 5))
    assert (model.settings_["max_side"] > 1500) == one_camera


def test_a_model_computes_only_the_pools_that_it_weighs():
    pictures, labels = samples.photographs(6)
    model = covdesc.Classifier().fit(pictures, labels)
    assert model.settings_["pools"] == ("neighbours", "second-layer")
    stored = model.model_.head.references()[0]
    found = model.model_.head.points(
        model.model_.describer.all(covdesc.Dataset.of(pictures, labels).items)
    )
    assert np.linalg.norm(found[:, None] - stored, axis=2).min(axis=1).max() < 0.02
