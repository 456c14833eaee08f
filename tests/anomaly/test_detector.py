import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import data
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import covdesc
from covdesc import AnomalyDetector, InputError, MediaError, ModelFileError
from covdesc.features.tokens import Tokens
from covdesc.io.rasters import Rasters
from covdesc.tasks.anomaly import training_views
from tests.anomaly.parts import covers, spotted, washer, weave
from tests.models.backbones import small_backbone
from tests.models.test_storage import rewrite

KEPT = Path(__file__).parents[1] / "models" / "version-2"


def weaves(count, first=0):
    return [weave(seed) for seed in range(first, first + count)]


@pytest.fixture(scope="module")
def fabric():
    return AnomalyDetector().fit(weaves(40))


@pytest.fixture(scope="module")
def part():
    return AnomalyDetector().fit([washer(seed) for seed in range(24)])


def shot(seed, shift, gain=1):
    """A view of a scene that reaches beyond the frame."""
    scene = data.camera()[100 + shift[0] :, 100 + shift[1] :][:300, :300]
    return np.uint8(
        gain * (10 + 0.7 * scene + np.random.default_rng(seed).normal(0, 2, scene.shape))
    )


@pytest.fixture(scope="module")
def filling():
    return AnomalyDetector().fit([shot(k, (k % 5 - 2, k // 4 - 2)) for k in range(20)])


def verdict(detector, picture):
    return next(detector.iter_predict([picture]))


def test_each_stain_gets_its_box_and_the_map_peaks_at_the_score(fabric):
    picture = spotted(spotted(weave(100), 90, 30, gain=0.2)[0], 25, 100, gain=0.55)[0]
    found, scores = verdict(fabric, picture), fabric.map(picture)
    assert (found.passed, found.reason, len(found.boxes)) == (False, "defect", 2)
    assert covers(found.boxes[0], 90, 30)
    assert covers(found.boxes[1], 25, 100)
    assert max(found.boxes[0][2:]) < 48
    assert scores.shape == picture.shape
    assert scores.max() == pytest.approx(found.score) == found.box_scores[0]
    assert_allclose(np.unravel_index(scores.argmax(), scores.shape), (30, 90), atol=6)


@pytest.mark.parametrize(("rate", "least", "most"), [(0.05, 0, 0.12), (0.3, 0.1, 0.45)])
def test_the_false_reject_rate_holds_on_new_pictures(rate, least, most):
    detector = AnomalyDetector(false_reject_rate=rate).fit(weaves(60))
    assert least <= detector.predict(weaves(200, 100)).mean() <= most


def test_too_few_pictures_are_said_to_be(caplog):
    AnomalyDetector(false_reject_rate=0.01).fit(weaves(5))
    assert (
        "5 good specimens cannot vouch for a false-reject rate of 1.0%, which takes 99"
        in caplog.text
    )


@pytest.mark.parametrize("make", [weave, washer])
def test_one_picture_is_enough(make):
    detector = AnomalyDetector().fit([make(0)])
    assert detector.predict([make(seed) for seed in range(1, 21)]).mean() <= 0.2
    assert covers(verdict(detector, spotted(make(1), 65, 65, 5, 0.3)[0]).boxes[0], 65, 65)


def test_position_matters_for_a_part_and_not_for_a_surface(fabric, part):
    assert fabric.model_.summary.position_share < 0.15 < 0.5 < part.model_.summary.position_share
    assert covers(verdict(part, washer(99, holes=(1, 2, 3))).boxes[0], 96 + 45, 96)


@pytest.mark.parametrize("shift", [(1, 0), (2, -3), (-6, 5)])
@pytest.mark.parametrize("exposure", [0.6, 1.25])
def test_exposure_and_a_slight_shift_raise_no_alarm(part, shift, exposure):
    pictures = [np.uint8(washer(seed, shift) * exposure) for seed in range(100, 140)]
    assert part.predict(pictures).mean() <= 0.15
    stained = spotted(pictures[0], 130 + shift[1], 65 + shift[0])[0]
    assert covers(verdict(part, stained).boxes[0], 130 + shift[1], 65 + shift[0])


@pytest.mark.parametrize("gain", [1, 1.2])
@pytest.mark.parametrize("shift", [(-5, 4), (8, 8), (7, -7)])
def test_a_part_that_fills_the_frame_may_shift(filling, shift, gain):
    assert verdict(filling, shot(99, shift, gain)).passed
    assert not verdict(filling, spotted(shot(99, shift, gain), 290, 12)[0]).passed


def test_sides_that_leave_pixels_over_raise_no_alarm_and_are_inspected_to_the_edge(fabric):
    scores = [
        np.median(fabric.decision_function([p[k:, k:] for p in weaves(20, 100)])) for k in range(8)
    ]
    assert np.ptp(scores) < 0.5
    assert covers(
        verdict(fabric, spotted(weave(100, (127, 127)), 126, 60, 3, 0)[0]).boxes[0], 123, 60
    )


def test_shots_that_differ_only_by_noise_leave_a_tolerance(filling):
    assert filling.threshold_ > filling.model_.summary.rule.typical + 0.5


@pytest.mark.parametrize("count", [1, 12])
@pytest.mark.parametrize(
    ("picture", "reason"),
    [
        (np.zeros((128, 128), np.uint8), "blank"),
        (np.full((128, 128), 255, np.uint8), "blank"),
        (np.random.default_rng(0).normal(128, 1, (128, 128)).astype(np.uint8), "blank"),
        (ndimage.gaussian_filter(data.gravel()[:128, :128], 3), "blurred"),
        (data.brick()[:128, :128], None),
        (data.moon()[:128, :128], None),
    ],
)
def test_blank_blurred_and_wrong_pictures_never_pass(count, picture, reason):
    tiles = [data.gravel()[128 + k // 4 * 128 :, k % 4 * 128 :][:128, :128] for k in range(count)]
    detector = AnomalyDetector().fit(tiles)
    found = verdict(detector, picture)
    assert not found.passed
    assert found.score > detector.threshold_
    assert reason in (None, found.reason)


def test_defects_among_the_good_pictures_are_named_and_left_out(fabric, caplog):
    planted = [spotted(weave(200), 40, 40, 8, 0.2)[0], np.zeros((128, 128), np.uint8)]
    detector = AnomalyDetector().fit([*weaves(40), *planted])
    assert sorted(detector.suspects_) == ["item 40", "item 41"]
    assert "item 40" in caplog.text
    assert detector.threshold_ == pytest.approx(fabric.threshold_, abs=0.7)


def test_faint_defects_among_the_good_pictures_do_not_raise_the_threshold_to_their_score(fabric):
    planted = [spotted(weave(200 + k), 30 * k + 20, 40, 4, 0.81)[0] for k in range(3)]
    test = [spotted(weave(300 + k), 60, 5 * k + 20, 4, 0.81)[0] for k in range(20)]
    detector = AnomalyDetector().fit([*weaves(40), *planted])
    assert detector.predict(test).sum() >= fabric.predict(test).sum() - 1 >= 15


def test_a_small_defect_in_a_large_picture_is_found_in_bounded_memory(fabric):
    good = weave(300, (2051, 3075))
    stained = spotted(good, 2051, 1027, 3, 0.2)[0]
    assert verdict(fabric, good).passed
    tracemalloc.start()
    with covdesc.limit_threads(2):
        found = verdict(fabric, stained)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [covers(box, 2051, 1027) for box in found.boxes] == [True]
    assert peak < 60e6 + 4 * good.size


def benign_and_faulty(seed):
    """Every picture has a dark stain that does not matter, and a fault is a faint bright one."""
    x, y, u, v = np.random.default_rng(seed).integers((12, 12, 76, 12), (52, 116, 116, 116))
    good = spotted(weave(seed), x, y, 5, 0.4 + seed % 5 / 12)[0]
    return good, *spotted(good, u, v, 4, 1.17), (u - 8, v - 8, 16, 16)


@pytest.mark.parametrize("labels", ["masks", "boxes"])
def test_marked_defects_teach_what_matters(labels):
    good = [benign_and_faulty(seed)[0] for seed in range(30)]
    _, faulty, masks, boxes = zip(*map(benign_and_faulty, range(30, 45)), strict=True)
    given = [None] * 30 + (list(masks) if labels == "masks" else [[box] for box in boxes])
    test = [picture for seed in range(100, 130) for picture in benign_and_faulty(seed)[:2]]
    plain = AnomalyDetector().fit(good)
    taught = AnomalyDetector().fit([*good, *faulty], **{labels: given})
    before, after = (roc_auc_score([0, 1] * 30, d.decision_function(test)) for d in (plain, taught))
    assert after > max(before + 0.05, 0.9)
    assert taught.predict(test[::2]).mean() <= 0.2
    assert not verdict(taught, spotted(test[0], 64, 64, 12, 0)[0]).passed


def test_unmarked_defects_make_fainter_ones_of_their_kind_stand_out(fabric):
    faulty = [spotted(weave(seed), 20 + seed % 9 * 10, 60, 4, 0.78)[0] for seed in range(40, 52)]
    taught = AnomalyDetector().fit([*weaves(40), *faulty], [0] * 40 + [1] * 12)
    test = weaves(80, 100) + [spotted(weave(s), 70, 40, 4, 0.86)[0] for s in range(200, 280)]
    before, after = (
        roc_auc_score([0] * 80 + [1] * 80, d.decision_function(test)) for d in (fabric, taught)
    )
    assert after > before + 0.03


def test_an_update_reads_only_the_new_pictures_and_accepts_only_their_mark(fabric, monkeypatch):
    def marked(seed, gain=0.6):
        return spotted(weave(seed), *np.random.default_rng(seed).integers(20, 108, 2), 4, gain)[0]

    added, similar = [marked(s) for s in range(100, 110)], [marked(s) for s in range(110, 130)]
    others, read, seen = [marked(130, 0.1), marked(131, 1.7), *weaves(9, 140)], Rasters.read, set()
    monkeypatch.setattr(Rasters, "read", lambda s, source: seen.add(id(source)) or read(s, source))
    updated = pickle.loads(pickle.dumps(fabric)).partial_fit(added)
    assert len(seen) == 10
    assert fabric.predict(added + similar).all()
    assert not updated.predict(added).any()
    assert updated.predict(similar).mean() <= 0.25
    assert updated.predict(others[:2]).all()
    assert (updated.decision_function(others) <= fabric.decision_function(others) + 1e-5).all()


def test_a_good_picture_looks_cold_and_a_defect_has_a_good_patch_beside_it(part):
    cold = part.explain(washer(100)).overlay().astype(int)
    assert (cold[..., 2] > cold[..., 0]).mean() > 0.99
    found = part.explain(spotted(washer(100), 141, 112, 3, 0.2)[0])
    assert found.overlay()[112, 141, 0] > found.overlay()[112, 141, 2] + 50
    ((defect, good),) = found.patches()
    assert defect.shape == good.shape
    assert np.median(abs(defect - good.astype(int))) < 8 < 60 < abs(defect - good.astype(int)).max()


def test_order_threads_and_the_cache_of_features_change_nothing(monkeypatch):
    pictures, test = [washer(seed) for seed in range(5)], [washer(9, side=600)]
    expected = AnomalyDetector(n_jobs=1).fit(pictures).decision_function(test)
    monkeypatch.setattr(training_views, "_KEPT_BYTES", 0)
    monkeypatch.setattr(training_views, "_KEPT_TOKENS", 2)
    again = AnomalyDetector(n_jobs=3).fit([*pictures[::-1], pictures[0]])
    assert_array_equal(again.decision_function(test), expected)


@pytest.mark.parametrize(
    "convert",
    [
        lambda p: p.astype(np.uint16) * 16,
        lambda p: p / 255,
        lambda p: p * np.float32(3e-3) - 50,
        lambda p: np.dstack([p, p[::-1], p.T, 255 - p, p]),
    ],
    ids=["12-bit", "float", "heights", "five channels"],
)
def test_other_depths_units_and_channels(convert):
    detector = AnomalyDetector().fit(map(convert, weaves(20)))
    assert detector.predict(map(convert, weaves(10, 100))).sum() <= 2
    assert not verdict(detector, convert(spotted(weave(100), 64, 64)[0])).passed


def test_a_broad_loss_of_contrast_is_found(fabric):
    picture = weave(100)
    picture[30:70, 60:100] = 120 + 0.6 * (picture[30:70, 60:100] - 120.0)
    assert covers(verdict(fabric, picture).boxes[0], 80, 50)


def test_a_clipped_background_stays_cold_under_another_exposure():
    def backlit(seed, gain=1):
        picture = washer(seed)
        return np.where(picture[..., :1] < 70, 255, np.uint8(0.5 * gain * picture))

    detector = AnomalyDetector().fit(map(backlit, range(24)))
    assert detector.predict([backlit(seed, 1.03) for seed in range(100, 120)]).mean() <= 0.2
    for gain in 0.9, 1.15:
        assert detector.map(backlit(100, gain))[:12, :12].max() < detector.threshold_


def test_a_change_of_colour_alone_is_found(part):
    picture = washer(100)
    picture[55:67, 120:132] = picture[55:67, 120:132] * (0.85, 1.08, 1)
    assert covers(verdict(part, picture).boxes[0], 126, 61)


def test_pictures_that_cannot_be_judged_fail(fabric, tmp_path):
    bad = [tmp_path / "missing.png", np.zeros((9, 300), np.uint8), np.zeros((64, 64, 5), np.uint8)]
    found = list(fabric.iter_predict(bad))
    assert [(v.passed, v.reason, v.score) for v in found] == [(False, "unreadable", None)] * 3
    assert "at least 16" in found[1].error
    with pytest.raises(MediaError, match="5 channels"):
        fabric.predict(bad[2:])


@pytest.mark.parametrize(
    ("options", "given", "message"),
    [
        ({"false_reject_rate": 5}, {}, "between 0 and 1"),
        ({"false_reject_rate": 0}, {}, "between 0 and 1"),
        ({"recipe": "texture"}, {}, "choose from anomaly"),
        ({"settings": {"features": "jets"}}, {}, "cannot go with"),
        ({}, {"y": [1, 1]}, "no good pictures"),
        ({}, {"y": [1, -1]}, "0 for a good picture"),
        ({}, {"y": ["good", "bad"]}, "0 for a good picture"),
        ({}, {"masks": [None]}, "as many entries"),
        ({}, {"masks": [None, np.ones((5, 5), bool)]}, "is 5x5 pixels"),
        ({}, {"boxes": [None, [(1, 2, 3)]]}, "x, y, width and height"),
    ],
)
def test_bad_requests_are_named(options, given, message):
    with pytest.raises(InputError, match=message):
        AnomalyDetector(**options).fit(weaves(2), **given)


def test_a_saved_model_gives_the_same_scores(part, tmp_path):
    part.save(tmp_path / "m")
    loaded, test = covdesc.load(tmp_path / "m"), [washer(50), washer(51, holes=())]
    assert_array_equal(loaded.decision_function(test), part.decision_function(test))
    assert clone(loaded).get_params()["false_reject_rate"] == 0.05


def kept_probes():
    stained = spotted(washer(60, side=160)[32:128, 32:128], 20, 22)[0]
    return [washer(60, (2, 1), side=160)[32:128, 32:128], stained, data.coffee()[:90, :120]]


def test_a_released_model_gives_its_maps():
    detector = covdesc.load(KEPT / "anomaly.covdesc")
    with np.load(KEPT / "anomaly.npz") as pinned:
        assert_allclose(detector.decision_function(kept_probes()), pinned["scores"], rtol=5e-3)
        for k, picture in enumerate(kept_probes()):
            assert_allclose(
                detector.map(picture)[::5, ::5], pinned[f"map{k}"], rtol=5e-3, atol=0.02
            )


def test_every_array_of_a_model_file_is_checked(tmp_path):
    source, names = KEPT / "anomaly.covdesc", []
    rewrite(source, tmp_path / "m", lambda _, tensors: names.extend(tensors))
    for name in (name for name in names if not name.endswith("keys")):

        def flatten(_, tensors, name=name):
            tensors[name] = tensors[name].reshape(-1, 1, 1, 1)

        with pytest.raises(ModelFileError, match="malformed"):
            covdesc.load(rewrite(source, tmp_path / "m", flatten))


@pytest.mark.parametrize("family", ["Dinov2", "ResNet"])
def test_deep_joins_a_backbone(tmp_path, family):
    pytest.importorskip("transformers")
    settings = {"backbone": small_backbone(tmp_path / "net", family), "channels": 8}
    AnomalyDetector("deep", settings=settings).fit(weaves(20)).save(tmp_path / "m")
    detector = covdesc.load(tmp_path / "m")
    test = [weave(100), spotted(weave(100), 64, 64)[0], weave(101, (70, 300))]
    assert detector.predict(test).tolist() == [0, 1, 0]
    assert abs(detector.map(test[0]) - AnomalyDetector().fit(weaves(20)).map(test[0])).max() > 0.3


def test_training_runs_the_backbone_once_for_each_picture(tmp_path, monkeypatch):
    pytest.importorskip("transformers")
    calls, grid = [], Tokens.grid
    monkeypatch.setattr(training_views, "_KEPT_BYTES", 0)
    monkeypatch.setattr(Tokens, "grid", lambda *given: calls.append(1) or grid(*given))
    settings = {"backbone": small_backbone(tmp_path, "Dinov2"), "channels": 8}
    AnomalyDetector("deep", settings=settings).fit(weaves(5))
    assert len(calls) == 5


@pytest.mark.parametrize(("trained_on", "used_on"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_deep_model_moves_between_a_gpu_and_a_cpu(tmp_path, trained_on, used_on):
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is no GPU")
    settings = {"backbone": small_backbone(tmp_path / "net", "Dinov2"), "device": trained_on}
    detector = AnomalyDetector("deep", settings=settings | {"channels": 8}).fit(weaves(20))
    detector.save(tmp_path / "m")
    moved = covdesc.load(tmp_path / "m", settings={"device": used_on})
    test = [*weaves(8, 100), spotted(weave(100), 64, 64)[0], weave(101, (70, 300))]
    assert_allclose(moved.decision_function(test), detector.decision_function(test), atol=0.1)
