import csv
import json

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.stats import binomtest
from skimage import data

import covdesc
from covdesc import Classifier, Dataset
from covdesc.evaluation.tradeoff import Rate, Tradeoff
from covdesc.heads.base import Answers
from covdesc.tasks.classify.inspection import Inspection, threshold_for
from tests import samples
from tests.models import compatibility, test_storage


def tiles(photograph):
    return list(photograph.reshape(8, 64, 8, 64).swapaxes(1, 2).reshape(64, 64, 64))


GRAVEL, GRASS = tiles(data.gravel()), tiles(data.grass())
TRAINING = GRAVEL[::2] + GRASS[::2], ["good"] * 32 + ["bad"] * 32
_NOISE = np.random.default_rng(0).integers(3, size=(64, 64), dtype=np.uint8)
BLANKS = [level + noise for level in (0, 128, 253) for noise in (0 * _NOISE, _NOISE)]


@pytest.mark.parametrize("recipe", ["texture", "object", "tsai", "rbow"])
def test_blank_and_unreadable_items_never_pass(recipe):
    settings = {"features": "basic", "codewords": 8} if recipe == "rbow" else {}
    model = Classifier(recipe, settings=settings, good="good").fit(*TRAINING)
    found = [(a.passed, a.reason) for a in model.iter_predict([*BLANKS, "gone.png"])]
    assert found == [(False, "blank")] * 6 + [(False, "unreadable")]


def test_a_blank_frame_fails_even_if_training_called_one_good():
    model = Classifier(good="good").fit(BLANKS[:2] + TRAINING[0], ["good"] * 2 + TRAINING[1])
    assert [answer.reason for answer in model.iter_predict(BLANKS[:2])] == ["blank"] * 2


def test_a_blank_clip_never_passes():
    model = Classifier(good="speed 0", recipe="video").fit(*samples.drifts(4))
    assert next(model.iter_predict([np.zeros((20, 24, 24), np.uint8)])).reason == "blank"


def test_other_materials_and_blurred_defects_never_pass_but_good_items_do():
    model = Classifier(good="good").fit(*TRAINING)
    strangers = tiles(data.brick())[::4] + [gaussian_filter(tile, 1) for tile in GRASS[1::2]]
    assert not any(answer.passed for answer in model.iter_predict(strangers))
    assert np.mean([answer.passed for answer in model.iter_predict(GRAVEL[1::2])]) > 0.85


def test_a_released_inspection_fails_closed():
    model = compatibility.load(test_storage.KEPT, "object-inspection")
    items = [samples.surface("fine", 50), BLANKS[0], GRASS[0], samples.surface("streaked", 50)]
    assert [a.reason for a in model.iter_predict(items)] == [None, "blank", "novel", "defect"]


def test_each_failure_has_its_reason():
    rule = Inspection("b", 0.8, 0.05, None, 0.01, 9)
    good = np.array([0.9, 0.9, 0.9, 0.3, 0.7, np.nan])
    novelty, contrast = np.array([1, 1, 1.1, 1, 1, 1]), np.array([1, 0.01, 1, 1, 1, 1])
    found = rule.reasons(Answers(np.c_[1 - good, good], novelty, contrast), np.array(["a", "b"]))
    assert found.tolist() == ["", "blank", "novel", "defect", "uncertain", "uncertain"]


@pytest.mark.parametrize("pictures", [1, 6])
def test_a_threshold_keeps_its_miss_rate_however_often_a_specimen_is_shown(pictures):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(39), pictures)
    thresholds = [threshold_for(0.1, rng.random(39)[groups], groups) for _ in range(500)]
    assert 1 - np.mean(thresholds) == pytest.approx(0.1, abs=0.01)
    assert threshold_for(0.1, np.full(len(groups), 0.01), groups) == 0.5


def test_rates_count_specimens():
    found = Rate.of(np.arange(15) < 6, np.arange(15).clip(5))
    assert (found.rate, found.wrong, found.specimens) == (pytest.approx(0.1), 6, 10)
    assert found.interval == pytest.approx(binomtest(1, 10).proportion_ci())
    probabilities, is_good = np.array([0.9, -1, 0.95, 0.6, 0.6, 0.6]), np.arange(6) < 2
    curve = Tradeoff.of("ok", probabilities, is_good, np.array([0, 1, 2, 3, 3, 3]))
    assert [curve.at(t) for t in (0.5, 0.7, 0.92)] == [(1, 0.5), (0.5, 0.5), (0.5, 1)]
    assert curve.false_rejects_for(0.5) == 0.5


def test_novel_and_blank_good_items_count_as_false_rejects():
    model = Classifier(good="good").fit(*TRAINING)
    items = [*GRAVEL[1:20:2], BLANKS[0], tiles(data.brick())[0], *GRASS[1:9:2]]
    scores = covdesc.evaluate(Dataset.of(items, ["good"] * 12 + ["bad"] * 4), model=model)
    failed = [not answer.passed for answer in model.iter_predict(items[:12])]
    assert scores.false_rejects.rate == pytest.approx(np.mean(failed))
    assert {"blank", "novel"} <= set(scores.summary()["inspection"]["reject_reasons"])
    assert scores.tradeoff().false_rejects.min() >= 2 / 12


def test_a_report_leads_with_misses_and_shows_the_defects_that_passed(tmp_path, run):
    samples.write_surfaces(tmp_path / "set", 10)
    (tmp_path / "set/fine/09.png").rename(tmp_path / "set/coarse/slipped.png")
    options = "--good", "fine", "--miss-rate", 0.15, "--report", tmp_path / "r.html"
    out = run("evaluate", tmp_path / "set", *options).out
    for text in out, (tmp_path / "r.html").read_text("utf-8"):
        order = "Missed defects", "False rejects", "Defects that passed", "slipped.png", "Accuracy"
        assert [text.index(words) for words in order] == sorted(map(text.index, order))


def test_pass_or_fail_from_training_to_results(folder, tmp_path, run):
    model, tests = tmp_path / "m", samples.write_surfaces(tmp_path / "new", 3, start=30)
    assert "probability of fine" in run("train", folder, "-o", model, "--good", "fine").out
    result = run("evaluate", tests, "--model", model, "--results", tmp_path / "r.csv", "--json")
    assert json.loads(result.out)["inspection"]["false_rejects"]["rate"] == 0
    rows = csv.DictReader((tmp_path / "r.csv").read_text("utf-8-sig").splitlines())
    answers = json.loads(run("predict", model, tests, "--json").out)
    assert [(r["path"], r["passed"], r["reason"]) for r in rows] == [
        (a["path"], str(a["passed"]), a["reason"] or "") for a in answers
    ]
    lines = run("predict", model, tests / "coarse", tmp_path / "gone.png").out.splitlines()
    verdicts = [line.split()[:2] for line in lines]
    assert [verdict for verdict, _ in verdicts] == ["FAIL"] * 4
    assert ["FAIL", "defect"] in verdicts[:3]
    assert verdicts[3] == ["FAIL", "unreadable"]


@pytest.mark.parametrize("each", [2, 5])
def test_few_pictures_flag_about_one_known_item_in_twenty(real_data, each):
    whole = covdesc.read_dataset(real_data / "kth-tips-grey/KTH_TIPS")
    rng = np.random.default_rng(0)
    flagged = []
    for _ in range(150):
        pair = rng.choice(np.unique(whole.labels), 2, replace=False)
        rows = np.array([rng.permutation(np.flatnonzero(whole.labels == c)) for c in pair])
        training, test = whole[rows[:, :each].ravel()], whole[rows[:, -5:].ravel()]
        model = Classifier().fit(training.items, training.labels)
        flagged += [answer.novel for answer in model.iter_predict(test.items)]
    assert 0.01 < np.mean(flagged) < 0.1
