import numpy as np
import pytest
import skimage.data
from PIL import Image

import covdesc
from tests import samples

MOSAIC = np.hstack(
    [samples.surface(label, 77, (96, 120)) for label in ("coarse", "fine", "streaked")]
)
TRUTH = np.arange(360) // 120


@pytest.mark.parametrize("recipe", ["texture", "object"])
def test_a_mosaic_is_mapped(recipe):
    found = covdesc.Classifier(recipe).fit(*samples.surfaces(6)).map(MOSAIC)
    assert found.labels.shape == MOSAIC.shape[:2]
    assert np.mean(found.labels == TRUTH) > 0.85
    assert sum(found.shares().values()) == pytest.approx(1)


def test_the_command_writes_an_overlay_and_labels(tmp_path, model_file, run):
    Image.fromarray(MOSAIC).save(picture := tmp_path / "belt.png")
    assert "streaked" in run("map", model_file, picture, "-o", tmp_path / "out.png").out
    with np.load(tmp_path / "out.labels.npz") as saved:
        assert saved["classes"][saved["labels"][50, [20, 180, 340]]].tolist() == [
            "coarse",
            "fine",
            "streaked",
        ]
    assert covdesc.read_image(tmp_path / "out.png").std() > 0.1
    assert "one of the inputs" in run("map", model_file, picture, "-o", picture).err
    assert (
        "at least 16"
        in run("map", model_file, picture, "-o", tmp_path / "out.png", "--window", 4).err
    )


def test_a_picture_smaller_than_a_window_gets_one_label(model_file):
    assert covdesc.load(model_file).map(samples.surface("fine", 9, (30, 40))).shares() == {
        "fine": 1
    }


def test_a_curved_border_is_followed(model_file):
    y, x = np.indices((200, 240))
    inside = np.hypot(y - 100, x - 120) < 70
    disc, ground = (samples.surface(label, 77, inside.shape) for label in ("fine", "coarse"))
    found = covdesc.load(model_file).map(np.where(inside[..., None], disc, ground))
    assert np.mean(found.classes[found.labels] == np.where(inside, "fine", "coarse")) > 0.93


@pytest.mark.parametrize("shape", [(1, 1), (3, 300), (300, 5), (97, 131)])
def test_a_flat_picture_of_any_shape_gets_one_label(model_file, shape):
    found = covdesc.load(model_file).map(np.full(shape, 0.5))
    assert (found.labels.shape, list(found.shares().values())) == (shape, [1])


def test_real_photographs_are_mapped_though_scraps_of_gravel_look_like_brick():
    labels = ["brick", "grass", "gravel"]
    photographs = np.array([getattr(skimage.data, label)() for label in labels])
    tiles = photographs[:, :256].reshape(3, 2, 128, 4, 128).swapaxes(2, 3).reshape(24, 128, 128)
    model = covdesc.Classifier().fit(tiles, np.repeat(labels, 8))
    y, x = np.indices((256, 512))
    truth = np.digitize(x + y / 3, [210, 380])
    assert np.mean(model.map(photographs[truth, y + 256, x]).labels == truth) > 0.92


def test_an_absent_class_is_not_painted_where_two_others_meet(model_file):
    truth = np.indices((300, 400)).sum(axis=0) // 90 % 2
    fine, coarse = (samples.surface(label, 77, truth.shape) for label in ("fine", "coarse"))
    found = covdesc.load(model_file).map(np.where(truth[..., None], fine, coarse))
    assert found.shares().get("streaked", 0) < 0.005
    assert np.mean(found.labels == truth) > 0.93


def test_a_picture_is_mapped_at_the_magnification_of_training(model_file):
    large = np.asarray(Image.fromarray(MOSAIC).resize((1080, 288), Image.Resampling.LANCZOS))
    found = covdesc.load(model_file).map(large, scale=1 / 3)
    assert np.mean(found.labels == TRUTH.repeat(3)) > 0.85
    assert found.confidence.shape == large.shape[:2]


@pytest.mark.parametrize("scale", [None, 0.4])
def test_strips_leave_no_seams(model_file, monkeypatch, scale):
    model, picture = covdesc.load(model_file), np.ascontiguousarray(MOSAIC.swapaxes(0, 1))
    whole = model.map(picture, scale=scale)
    monkeypatch.setattr("covdesc.tasks.classify.mapping._STRIP_PIXELS", 1)
    assert abs(model.map(picture, scale=scale).confidence - whole.confidence).max() < 0.01


def test_a_window_larger_than_the_picture_is_cut_to_it(model_file):
    picture = samples.surface("fine", 9, (60, 70))
    assert covdesc.load(model_file).map(picture, window=10**9).shares() == {"fine": 1}
