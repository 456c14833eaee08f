import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import balanced_accuracy_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from covdesc import CovdescError, spd
from covdesc.encoding.descriptors import Descriptors, Part
from covdesc.encoding.store import DescriptorStore
from covdesc.heads import search, smo
from covdesc.heads.base import TrainingSet
from covdesc.heads.calibration import calibrate, softmax
from covdesc.heads.scoring import Scorer
from covdesc.heads.svm import Svm
from covdesc.stages import CalibratedSVM
from tests.reference import random_spd


@pytest.mark.parametrize("pairwise", [False, True])
def test_the_solver_agrees_with_libsvm_along_a_path_and_on_a_fold(pairwise):
    x, y = make_blobs(143, centers=4, cluster_std=3, random_state=0)
    gram, training = rbf_kernel(x, gamma=0.1).astype(np.float32), np.arange(143) % 5 > 0
    costs, path = training * (1.0 + y), np.array([0.1, 1, 30])
    for cost, *solution in zip(path, *smo.solve(gram, y, costs, path, pairwise), strict=True):

        def libsvm(own, rivals, cost=cost):
            rows = np.flatnonzero(training & np.isin(y, [own, *rivals]))
            svm = SVC(C=cost, kernel="precomputed", tol=1e-6)
            svm.fit(gram[np.ix_(rows, rows)], y[rows] == own, sample_weight=costs[rows])
            return svm.decision_function(gram[:, rows])

        rivals = [[k for k in range(4) if k != own] for own in range(4)]
        contests = [[[k] for k in others] if pairwise else [others] for others in rivals]
        expected = [
            np.min([libsvm(own, c) for c in each], axis=0) for own, each in enumerate(contests)
        ]
        assert_allclose(
            Scorer(y, *solution)(gram, np.arange(143)), np.transpose(expected), atol=0.01
        )


def test_calibration_recovers_a_known_temperature():
    rng = np.random.default_rng(0)
    scores = rng.standard_normal((6000, 4))
    truth = (rng.random((6000, 1)) > softmax(3.3 * scores).cumsum(axis=1)).sum(axis=1)
    assert calibrate(scores, truth, np.bincount(truth)).inverse_temperature == pytest.approx(
        3.3, rel=0.05
    )


def test_a_rare_class_is_still_predicted():
    def draw(sizes, seed):
        y = np.repeat([0, 1, 2], sizes)
        return np.random.default_rng(seed).standard_normal((len(y), 200)) + 3 * np.eye(200)[y], y

    x, y = draw([300, 300, 300], 1)
    fitted = CalibratedSVM().fit(*draw([300, 15, 15], 0))
    predicted = fitted.predict(x)
    assert min(np.mean(predicted[y == k] == k) for k in range(3)) > 0.55
    assert_array_equal(predicted, fitted.predict_proba(x).argmax(axis=1))


@pytest.mark.parametrize("kernel", ["logeuclid", "stein"])
def test_matrix_kernels_separate_what_they_should(kernel):
    y = np.arange(80) % 2
    x = random_spd(160, 4, 3).reshape(80, 2, 4, 4)
    x[y == 1, 1] *= 3
    assert CalibratedSVM(kernel).fit(x[:40], y[:40]).score(x[40:], y[40:]) == 1


def test_stein_exponents_are_only_those_where_the_kernel_is_definite():
    x, y = random_spd(40, 7, 50), np.arange(40) % 2
    gamma = CalibratedSVM("stein").fit(x, y).gamma_
    assert gamma >= 3 or 2 * gamma == round(2 * gamma)
    assert np.linalg.eigvalsh(np.exp(-gamma * spd.pairwise_distances(x) ** 2)).min() > 0
    with pytest.raises(CovdescError, match=r"not positive definite at gamma=0\.7"):
        CalibratedSVM("stein", gamma=0.7).fit(x, y)
    with pytest.raises(CovdescError, match="unknown kernel 'airm'"):
        CalibratedSVM("airm").fit(x, y)


@pytest.mark.parametrize(("kernel", "least"), [("rbf", 0.96), ("linear", 0.9)])
def test_the_solver_for_many_items_keeps_only_its_landmarks(kernel, least):
    x, y = load_digits(return_X_y=True)
    digits, training = Descriptors(x, {Part("all"): 64}), np.arange(len(y)) % 4 > 0
    head = Svm(kernel=kernel, scaling="soft", landmarks=300, pairwise=True)
    store = DescriptorStore.of(digits)
    fit = head.fit(TrainingSet(store[training], y[training], np.flatnonzero(training)), 0)
    assert len(fit.arrays["points"]) <= 300
    assert type(fit.head).__name__ == "KernelRidge"
    answers = fit.head.restore(fit.arrays, 10).answers(store[~training].loaded())
    predicted = answers.probabilities.argmax(axis=1)
    assert balanced_accuracy_score(y[~training], predicted) > least


@pytest.mark.parametrize("scaling", ["soft", "none"])
def test_the_weighting_that_sees_the_signal_is_chosen(scaling):
    y = np.arange(60) % 2
    x = np.random.default_rng(0).standard_normal((60, 12))
    x[:, 10:] += 4 * y[:, None]
    noise, signal = Part("noise"), Part("signal")
    parts = DescriptorStore.of(Descriptors(x, {noise: 10, signal: 2}))
    data = TrainingSet(parts, y, np.arange(60), [{noise: 1}, {signal: 1}])
    fit = Svm(kernel="rbf", scaling=scaling).fit(data, 0)
    assert fit.arrays["columns"].tolist() == [10, 11]


def test_overlapping_classes_in_few_dimensions_do_not_collapse():
    y = np.arange(1000) % 10
    x = y[:, None] + np.random.default_rng(0).normal(0, 0.5, (1000, 1))
    assert CalibratedSVM().fit(x[:500], y[:500]).score(x[500:], y[500:]) > 0.65


@pytest.mark.parametrize("separation", [1.5, 9])
def test_stopping_early_along_c_chooses_what_the_whole_search_does(monkeypatch, separation):
    y = np.arange(300) % 3
    x = np.random.default_rng(0).standard_normal((300, 20)) + separation * np.eye(20)[y]
    whole = CalibratedSVM("rbf").fit(x, y)
    monkeypatch.setattr(search, "_LARGE", 100)
    early = CalibratedSVM("rbf").fit(x, y)
    assert (early.C_, early.gamma_) == (whole.C_, whole.gamma_)
