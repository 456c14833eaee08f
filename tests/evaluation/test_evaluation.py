import csv
import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import binomtest
from sklearn import metrics

import covdesc
from covdesc import CovdescError, Dataset, evaluate
from covdesc._runtime import spill
from covdesc.evaluation.intervals import interval
from covdesc.evaluation.tradeoff import Tradeoff
from covdesc.media.pictures import Pictures
from covdesc.models.inspection import set_threshold
from tests import samples

SMALL_EVLAD = {"recipe": "evlad", "settings": {"features": "basic", "codewords": 2, "samples": 100}}


def meaningless():
    """Labels that only memory can predict, on three exposures of each picture."""
    pictures = [
        samples.surface("coarse", i) * gain / 255 for i in range(20) for gain in (1.0, 0.9, 0.8)
    ]
    return pictures, np.arange(60) // 3 % 2


@pytest.mark.parametrize("groups", [None, np.arange(60) // 3])
def test_scores_do_not_flatter(groups):
    scores = evaluate(Dataset.of(*meaningless(), groups))
    assert scores.accuracy < 0.75
    assert all(len(set(trio)) == 1 for trio in scores.folds.reshape(20, 3))
    assert scores.balanced_accuracy == pytest.approx(
        metrics.balanced_accuracy_score(scores.truth, scores.predicted)
    )
    assert_array_equal(scores.confusion, metrics.confusion_matrix(scores.truth, scores.predicted))


def test_the_same_pictures_would_flatter_if_they_were_split():
    assert evaluate(Dataset.of(*meaningless(), np.arange(60))).accuracy > 0.9


@pytest.mark.parametrize("options", [{"recipe": "object"}, SMALL_EVLAD])
def test_a_fold_is_scored_by_a_model_that_never_saw_it(monkeypatch, options):
    monkeypatch.setattr(spill, "_IN_MEMORY", 100)
    pictures, labels = samples.surfaces(6)
    scores = evaluate(Dataset.of(pictures, labels), folds=3, **options)
    pictures, held = np.array(pictures), scores.folds == 1
    alone = covdesc.Classifier(**options).fit(pictures[~held], labels[~held])
    assert_array_equal(scores.probabilities[held], alone.predict_proba(pictures[held]))


def test_each_picture_is_described_once_over_all_folds(folder, monkeypatch):
    reads, read = [], Pictures.read
    monkeypatch.setattr(
        Pictures, "read", lambda self, source: reads.append(source) or read(self, source)
    )
    evaluate(folder)
    assert len(reads) == len(set(reads)) == 18


def test_a_test_set_that_holds_training_files_is_refused(folder, model_file, tmp_path):
    shutil.copy(
        folder / "fine/00.png", samples.write_surfaces(tmp_path, 2, start=30) / "fine/renamed.png"
    )
    with pytest.raises(CovdescError, match=r"1 item also in the training set.*renamed\.png"):
        evaluate(folder, test=tmp_path)
    with pytest.raises(CovdescError, match=r"that the model trained on.*renamed\.png"):
        evaluate(tmp_path, model=model_file)
    assert evaluate(tmp_path, model=model_file, exclude=["renamed*"]).accuracy == 1


def test_a_class_of_one_is_learnt_but_not_scored(caplog):
    pictures, labels = samples.surfaces(3)
    assert len(evaluate(Dataset.of(pictures[:7], labels[:7])).items) == 6
    assert "Not scored, having one item or group each: streaked" in caplog.text
    with pytest.raises(CovdescError, match="nothing can be held out"):
        evaluate(Dataset.of(*samples.surfaces(1)))


def test_intervals_are_wilsons_and_widen_for_groups():
    correct, one = np.arange(100) < 80, np.zeros(100, int)
    assert interval(correct, one, np.arange(100)) == pytest.approx(
        binomtest(80, 100).proportion_ci(method="wilson"), abs=1e-4
    )
    assert interval(correct, one, np.arange(100) // 10) == pytest.approx(
        binomtest(8, 10).proportion_ci(method="wilson"), abs=1e-4
    )


def test_a_threshold_keeps_its_miss_rate_on_new_defects():
    rng, is_good = np.random.default_rng(0), np.arange(139) < 100
    thresholds = [set_threshold("ok", 0.1, rng.random(139), is_good).threshold for _ in range(500)]
    assert 1 - np.mean(thresholds) == pytest.approx(0.1, abs=0.01)
    curve = Tradeoff.of("ok", np.array([0.9, 0.4, 0.5, 0.1]), np.array([True, True, False, False]))
    assert (curve.at(0.45), curve.at(0.5), curve.false_rejects_for(0.5)) == (
        (0.5, 0.5),
        (0, 0.5),
        0,
    )


def test_pass_or_fail_from_training_to_results(folder, tmp_path, run):
    model, tests = tmp_path / "m", samples.write_surfaces(tmp_path / "new", 3, start=30)
    assert (
        "probability of fine"
        in run("train", folder, "-o", model, "--good", "fine", "--miss-rate", 0.1).out
    )
    result = run("evaluate", tests, "--model", model, "--results", tmp_path / "r.csv", "--json")
    assert json.loads(result.out)["inspection"]["points"][0]["false_rejects"] == 0
    rows = list(csv.DictReader((tmp_path / "r.csv").read_text("utf-8-sig").splitlines()))
    answers = json.loads(run("predict", model, tests, "--json").out)
    assert [(r["path"], r["passed"]) for r in rows] == [
        (a["path"], str(a["passed"])) for a in answers
    ]


@pytest.mark.parametrize("grouped", [False, True])
def test_relatives_of_training_items_are_not_scored(caplog, grouped):
    (pictures, labels), (tests, truth) = samples.surfaces(3), samples.surfaces(2, start=30)
    tests[0] = pictures[0] * 0.8 / 255
    groups = (range(9), [0, *range(20, 25)]) if grouped else (None, None)
    scores = evaluate(
        Dataset.of(pictures, labels, groups[0]), test=Dataset.of(tests, truth, groups[1])
    )
    assert (len(scores.items), "training items: item 0" in caplog.text) == (5, True)
