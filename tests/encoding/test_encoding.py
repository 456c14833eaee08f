import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import covdesc
from covdesc import CovdescError, SPDKMeans, spd, stages
from covdesc.encoding import kmeans
from covdesc.encoding.codebook import Codebook
from covdesc.spd._stack import checked_list
from tests import reference, samples
from tests.reference import METRICS, random_spd


def clusters(count=120, dim=5):
    roots = np.linalg.cholesky(random_spd(6, dim, 30))[np.arange(count) % 6]
    return roots @ random_spd(count, dim, 4, seed=1) @ roots.mT


def test_stein_kmeans_is_algorithm_1():
    x = clusters()
    centres = SPDKMeans(4, init="random", max_iter=0).fit(x).cluster_centers_
    assert all(np.isclose(x, centre).all(axis=(1, 2)).any() for centre in centres)
    for _ in range(6):
        nearest = reference.distance(x[:, None], centres, "stein").argmin(axis=1)
        centres = np.array(
            [reference.stein_step(x[nearest == k], c) for k, c in enumerate(centres)]
        )
    assert_allclose(
        SPDKMeans(4, init="random", max_iter=6).fit(x).cluster_centers_, centres, atol=1e-9
    )


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dim", [4, 50])
def test_pruning_and_threads_change_nothing(monkeypatch, metric, dim):
    x = clusters(dim=dim)
    pruned = SPDKMeans(8, metric=metric, n_jobs=3).fit(x)
    assert_array_equal(pruned.predict(x), pruned.labels_)
    assert pruned.inertia_ == pytest.approx(-pruned.score(x))
    assert pruned.inertia_ < SPDKMeans(8, metric=metric, max_iter=0).fit(x).inertia_
    monkeypatch.setattr(kmeans, "_ROUNDING", 1e9)
    assert_array_equal(
        SPDKMeans(8, metric=metric, n_jobs=1).fit(x).cluster_centers_, pruned.cluster_centers_
    )


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("init", ["random", "k-means++"])
def test_no_cluster_is_empty_even_among_copies(metric, init):
    x = random_spd(3, 4)[[0] * 20 + [1, 2]]
    found = SPDKMeans(5, metric=metric, init=init).fit(x)
    assert np.bincount(found.labels_, minlength=5).min() == 1
    assert found.inertia_ < 1e-9


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
@pytest.mark.parametrize("condition", [1e2, 1e9])
def test_estimates_in_float32_still_find_the_exact_nearest(scale, condition):
    x = random_spd(30, 60, condition) * scale
    words = x[0] + 1e-7 * x[1:9]  # Far closer to each other than float32 can tell.
    nearest = Codebook({"codebook": words}, "stein").nearest(checked_list(x, "x"))
    assert_array_equal(nearest, spd.pairwise_distances(x, words).argmin(axis=1))


@pytest.mark.parametrize(
    ("encoder", "metric"), [(stages.EVLAD, "stein"), (stages.LogEuclideanVLAD, "logeuclid")]
)
def test_vlad_is_algorithm_2(encoder, metric):
    sets = np.split(clusters(), [7, 50])
    fitted = encoder(4).fit(sets)
    for matrices, found in zip(sets, fitted.transform(sets), strict=True):
        nearest = reference.distance(matrices[:, None], fitted.codebook_, metric).argmin(axis=1)
        logs, words = (reference.vec(reference.logm(m)) for m in (matrices, fitted.codebook_))
        assert_allclose(found, reference.vlad(logs, nearest, words), atol=1e-5)


def test_intrinsic_vlad_and_bag_of_words_match_numpy():
    x, query = clusters(), random_spd(20, 5, seed=3)
    intrinsic, bag = stages.IntrinsicVLAD(4).fit([x]), stages.BagOfWords(4).fit([x])
    nearest = reference.distance(query[:, None], bag.codebook_, "stein").argmin(axis=1)
    tangents = reference.vec(reference.logm(reference.whiten(query, bag.codebook_[nearest])))
    assert_allclose(
        intrinsic.transform([query])[0],
        reference.vlad(tangents, nearest, np.zeros((4, 15))),
        atol=1e-5,
    )
    counts = np.bincount(nearest, minlength=4)
    assert_allclose(bag.transform([query])[0], counts / np.linalg.norm(counts), atol=1e-6)


def test_a_bad_set_is_named():
    sets = [random_spd(4, 3), random_spd(4, 3)]
    sets[1][2] *= -1
    with pytest.raises(CovdescError, match=r"X\[1\]\[2\] is not positive"):
        stages.EVLAD(2).fit(sets)
    with pytest.raises(CovdescError, match=r"X\[1\] must hold"):
        stages.EVLAD(2).fit([sets[0], random_spd(4, 2)])
    with pytest.raises(CovdescError, match="n_clusters"):
        SPDKMeans(5).fit(sets[0])


def test_stages_work_in_a_grid_search():
    pictures, labels = samples.surfaces(4)
    covariances = stages.Covariances(settings={"features": "basic", "block": 16})
    pipeline = make_pipeline(covariances, stages.EVLAD(), stages.CalibratedSVM())
    search = GridSearchCV(pipeline, {"evlad__codewords": [1, 2]}, cv=2).fit(pictures, labels)
    assert search.score(*samples.surfaces(3, start=50)) == 1


ESTIMATORS = [
    covdesc.Classifier(),
    *(getattr(stages, name)() for name in stages.__all__ if name[0].isupper()),
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_valid_tag_types,
        estimator_checks.check_mixin_order,
    ],
)
def test_the_checks_that_need_no_table(estimator, check):
    check(type(estimator).__name__, clone(estimator))


@estimator_checks.parametrize_with_checks(
    [stages.CalibratedSVM(), stages.CalibratedSVM("rbf", pairwise=True)]
)
def test_all_of_scikit_learns_checks(estimator, check):
    check(estimator)
