import pickle
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from scipy import ndimage
from sklearn.base import clone

import covdesc
from covdesc.data.pixel_labels import UNLABELLED, PixelLabels
from covdesc.tasks.segment.holding_out import GAP, InnerFolds
from tests import samples
from tests.segment import scenes
from tests.segment.scenes import COLOURS, mean_iou, plain, strokes, textured

PICTURE, MASK = textured(0, (192, 256))
OTHER, TRUTH = textured(1)


@pytest.fixture(scope="module")
def model():
    return covdesc.Segmenter().fit([PICTURE], [strokes(MASK)], unlabelled=0)


def test_strokes_teach_grain(model):
    assert model.classes_.tolist() == [1, 2, 3]
    assert model.class_pixels_ == np.bincount(strokes(MASK).ravel())[1:].tolist()
    assert mean_iou(model.predict([OTHER])[0], TRUTH + 1) > 0.8
    assert model.score([OTHER], [TRUTH + 1]) == pytest.approx(
        mean_iou(model.predict([OTHER])[0], TRUTH + 1)
    )
    assert model.model_.summary.context > 0.5


def test_context_is_distrusted_where_brightness_tells_the_classes_apart():
    picture, mask = plain(0)
    found = covdesc.Segmenter().fit([picture], [strokes(mask)], unlabelled=0)
    assert found.model_.summary.context < 0.3
    assert mean_iou(found.predict([plain(1)[0]])[0], plain(1)[1] + 1) > 0.9


def test_lines_of_one_pixel_are_found():
    def scratched(seed):
        mask = np.random.default_rng(seed).random(160) < 0.05
        mask = mask[np.indices((128, 160)).sum(axis=0) % 160]
        return textured(seed)[0] // 4 + mask * np.uint8(60), mask

    (picture, mask), (other, truth) = scratched(0), scratched(1)
    (found,) = covdesc.Segmenter().fit([picture], [mask]).predict([other])
    assert found.dtype == bool
    assert mean_iou(found, truth) > 0.97


@pytest.mark.parametrize("values", [np.array([-7, 300, 70_000]), COLOURS])
def test_predictions_hold_the_masks_own_values(values):
    picture, mask = plain(0, (64, 80))
    (found,) = covdesc.Segmenter().fit([picture], [values[mask]]).predict([picture])
    assert np.mean(found == values[mask]) > 0.99


def test_boxes_teach_the_outline_of_what_they_hold(tmp_path):
    def scratched(seed):
        rng, (y, x) = np.random.default_rng(seed), np.indices((60, 60)) - 30
        cells = [
            (abs(y * np.cos(a) - x * np.sin(a)) < 3) & (np.hypot(y, x) < rng.uniform(12, 26))
            for a in rng.uniform(0, np.pi, 16)
        ]
        mask = np.block([cells[k : k + 4] for k in range(0, 16, 4)])
        return (100 + 50 * mask + rng.normal(0, 10, mask.shape)).astype(np.uint8), mask

    (picture, mask), (other, truth) = scratched(0), scratched(1)
    scenes.save(picture, tmp_path / "a.png")
    boxes, filled = ndimage.find_objects(ndimage.label(mask)[0]), np.zeros_like(mask)
    rows = [f"a.png,scratch,{x.start},{y.start},{x.stop},{y.stop}" for y, x in boxes]
    (tmp_path / "boxes.csv").write_text("\n".join(["path,label,xmin,ymin,xmax,ymax", *rows]))
    found = covdesc.Segmenter().fit(tmp_path / "boxes.csv").map(other)
    for box in boxes:
        filled[box] = True
    assert found.classes.tolist() == ["background", "scratch"]
    assert mean_iou(found.labels, truth) > mean_iou(filled, mask) + 0.15
    assert np.sum(found.objects()["label"] == "scratch") == 16


def test_the_way_a_picture_is_stored_changes_nothing(model, tmp_path):
    (expected,) = model.predict([OTHER])
    rgba = np.dstack([OTHER] * 3 + [0 * OTHER + 255])
    forms = [OTHER / 255, OTHER * np.uint16(257), rgba, rgba[..., :3], np.asfortranarray(OTHER)]
    for found in model.predict([*forms, scenes.save(rgba, tmp_path / "a.png")]):
        assert np.mean(found != expected) < 1e-3


@pytest.mark.parametrize(
    "store",
    [
        lambda p: p * np.uint16(16),
        lambda p: p * 40.0 - 3000,
        lambda p: p.astype(np.int16) - 200,
        lambda p: np.dstack([p * 1e-4, np.full(p.shape, 7e3)]),
    ],
)
def test_any_units_can_be_learnt_from(model, store):
    own = covdesc.Segmenter().fit([store(PICTURE)], [strokes(MASK)], unlabelled=0)
    assert np.mean(own.predict([store(OTHER)])[0] == model.predict([OTHER])[0]) > 0.97


def test_other_units_or_channels_than_in_training_are_refused(model):
    with pytest.raises(covdesc.MediaError, match="white is unknown"):
        model.predict([OTHER * 1.0])
    with pytest.raises(covdesc.MediaError, match="has 5 channels, but training had 1"):
        model.predict([np.dstack([OTHER] * 5)])
    counts = covdesc.Segmenter().fit([PICTURE * 1.0], [strokes(MASK)], unlabelled=0)
    with pytest.raises(covdesc.MediaError, match="runs from 0 to 1"):
        counts.predict([OTHER / 255])


@pytest.mark.parametrize(
    "change",
    [
        lambda p: (0.8 * p + 45).astype(np.uint8),
        lambda p: (2.0 * p - ndimage.gaussian_filter(p, 1)).clip(0, 255).astype(np.uint8),
    ],
)
def test_a_model_survives_another_exposure_or_focus(change):
    def membranes(seed):
        mask = ndimage.morphological_gradient(scenes.blobs(seed, (160, 160), 8), 3) > 0
        ground = 0.6 * textured(seed, mask.shape)[0] + 60
        return (ground - 50 * ndimage.gaussian_filter(1.0 * mask, 1)).astype(np.uint8), mask

    (picture, mask), (other, truth) = membranes(0), membranes(1)
    model = covdesc.Segmenter().fit([picture], [mask])
    assert model.score([change(other)], [truth]) > model.score([other], [truth]) - 0.1


def test_a_released_model_gives_its_map():
    folder = Path(__file__).parents[1] / "models/version-2"
    picture = np.hstack([samples.surface(label, 1, (70, 45)) for label in samples.GRAINS])
    found = covdesc.load(folder / "pixels.covdesc").map(picture)
    with np.load(folder / "pixels.npz") as pinned:
        assert np.mean(found.labels != pinned["labels"]) < 1e-3
        assert abs(found.confidence - pinned["confidence"]).max() < 0.01


@pytest.mark.parametrize("channels", [3, 6, 20])
def test_one_channel_of_many_may_hold_the_answer(tmp_path, channels):
    def stack(seed):
        planes = np.random.default_rng(seed).integers(200, 260, (channels, 128, 160), np.uint16)
        planes[-1] = plain(seed)[0]
        tifffile.imwrite(
            path := tmp_path / f"{seed}.tif", planes, imagej=True, metadata={"axes": "CYX"}
        )
        return path

    model = covdesc.Segmenter().fit([stack(0)], [plain(0)[1]])
    assert model.score([stack(1)], [plain(1)[1]]) > 0.95


def test_a_model_is_the_same_on_any_threads_and_after_saving(model, tmp_path):
    again = clone(model).set_params(n_jobs=1).fit([PICTURE], [strokes(MASK)], unlabelled=0)
    for name, one in ("a", model), ("b", again):
        one.save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    for twin in covdesc.load(tmp_path / "a"), pickle.loads(pickle.dumps(model)):
        assert isinstance(twin, covdesc.Segmenter)
        assert_array_equal(twin.map(OTHER).confidence, model.map(OTHER).confidence)


def test_confidence_is_lower_where_the_answer_is_wrong(model):
    found = model.map(OTHER)
    right = found.labels == TRUTH
    assert found.confidence[~right].mean() + 0.1 < found.confidence[right].mean() <= 1
    assert found.picture.shape == (*OTHER.shape, 3)


@pytest.mark.parametrize("shape", [(1, 2), (2, 300), (300, 3)])
def test_tiny_and_flat_pictures_can_be_learnt_from_and_mapped(shape):
    mask = np.arange(np.prod(shape)).reshape(shape) % 2
    model = covdesc.Segmenter().fit([np.full(shape, 0.5)], [mask])
    assert model.predict([np.zeros((1, 1))])[0].shape == (1, 1)


def test_recipes_of_the_other_task_are_refused():
    with pytest.raises(covdesc.InputError, match="choose from pixels"):
        covdesc.Segmenter("evlad").fit([PICTURE], [MASK])
    with pytest.raises(covdesc.InputError, match="labels pixels"):
        covdesc.Classifier("pixels").fit([PICTURE, OTHER], [0, 1])
    with pytest.raises(covdesc.InputError, match="head=svm cannot follow"):
        covdesc.Segmenter(settings={"head": "svm"}).fit([PICTURE], [MASK])


def test_a_backbone_joins_in(tmp_path):
    pytest.importorskip("transformers")
    from tests.models.backbones import small_backbone

    settings = {"backbone": small_backbone(tmp_path / "net", "Dinov2"), "channels": 8}
    covdesc.Segmenter("deep", settings=settings).fit([PICTURE], [MASK]).save(tmp_path / "m")
    model, (picture, truth) = covdesc.load(tmp_path / "m"), textured(2, (500, 210))
    assert model.score([picture], [truth]) > 0.8
    assert abs(model.model_.pixels.network.hidden[-16:]).max() > 0


@pytest.mark.parametrize("split", [InnerFolds.of_tiles, InnerFolds.of_strokes])
def test_no_training_label_is_near_a_held_out_one(split):
    indices = MASK if split == InnerFolds.of_tiles else strokes(MASK) - np.uint8(1)
    inner = split(PixelLabels.of(indices), 3, np.random.default_rng(0))
    for fold in range(3):
        kept = inner.training_labels(fold).indices() != UNLABELLED
        assert ndimage.distance_transform_edt(inner.folds != fold)[kept].min() > GAP


def test_labels_that_the_picture_does_not_explain_score_at_chance():
    picture = np.random.default_rng(0).integers(256, size=(256, 320), dtype=np.uint8)
    mask = scenes.blobs(0, picture.shape, 8)
    scores = covdesc.evaluate(covdesc.Dataset.of_masks([picture], [mask]), folds=3)
    assert "whole tiles" in scores.protocol
    assert scores.mean_iou < 0.27
    assert scores.confusion.sum() == picture.size


def test_scores_are_those_of_scikit_learn(model):
    from sklearn.metrics import jaccard_score

    scores = covdesc.evaluate(covdesc.Dataset.of_masks([OTHER], [TRUTH + 1]), model=model)
    found = model.predict([OTHER])[0].ravel() - 1
    assert scores.iou == pytest.approx(jaccard_score(TRUTH.ravel(), found, average=None))
    assert scores.area_errors[0] == pytest.approx(
        (np.bincount(found) - np.bincount(TRUTH.ravel())) / found.size
    )


def test_groups_stay_whole_and_training_pictures_are_not_scored():
    pictures, masks = zip(*(plain(seed, (48, 64)) for seed in range(4)), strict=True)
    grouped = covdesc.Dataset.of_masks(pictures, masks, groups=list("aabb"))
    assert covdesc.evaluate(grouped).protocol == "2-fold cross-validation by group"
    model = covdesc.Segmenter().fit(pictures[:1], masks[:1])
    scores = covdesc.evaluate(grouped, model=model)
    assert scores.names == ["item 1", "item 2", "item 3"]
    assert "Left out 1 picture" in scores.cautions[0]


def test_a_class_in_one_picture_only_is_missed_when_held_out():
    pictures, masks = zip(*(plain(seed, (48, 64)) for seed in range(3)), strict=True)
    masks = [masks[0], *(np.minimum(mask, 1) for mask in masks[1:])]
    scores = covdesc.evaluate(covdesc.Dataset.of_masks(pictures, masks))
    assert scores.iou[2] == 0
    assert "In one picture only" in scores.cautions[0]
