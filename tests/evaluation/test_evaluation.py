import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import binomtest
from sklearn import metrics

import covdesc
from covdesc import CovdescError, Dataset, evaluate
from covdesc._runtime import spill
from covdesc.evaluation.intervals import interval
from covdesc.io.pictures import Pictures
from tests import samples

SMALL_EVLAD = {"recipe": "evlad", "settings": {"features": "basic", "codewords": 2, "samples": 100}}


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
    assert sorted(map(reads.count, set(reads))) == [2] * 18  # Once more for its augmented copies.


def test_scores_agree_with_scikit_learn():
    pictures, _ = samples.surfaces(7)
    scores = evaluate(Dataset.of(pictures, np.arange(21) % 4 // 2))
    assert scores.balanced_accuracy == pytest.approx(
        metrics.balanced_accuracy_score(scores.truth, scores.predicted)
    )
    assert_array_equal(scores.confusion, metrics.confusion_matrix(scores.truth, scores.predicted))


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
