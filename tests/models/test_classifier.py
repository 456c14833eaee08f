import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import covdesc
from covdesc import Classifier, CovdescError
from covdesc._runtime import memory
from tests import samples

SMALL = {"codewords": 2, "samples": 60, "sift_bins": "2", "across": 3, "block": 6}
RECIPES = [
    ("texture", {}),
    *[(name, SMALL) for name in ("evlad", "vlad-le", "rvlad")],
    ("rbow", {"codewords": 12, "features": "basic", "samples": 300}),
    ("object", {}),
    ("object", {"kernel": "stein", "levels": 2}),
    ("tsai", {"kernel": "poly"}),
    ("channels", {}),
]


@pytest.mark.parametrize(("recipe", "settings"), RECIPES)
def test_each_recipe_learns_and_answers_alike_however_it_is_run(tmp_path, recipe, settings):
    (pictures, labels), (tests, truth) = samples.surfaces(6), samples.surfaces(3, start=40)
    model = Classifier(recipe, settings=settings, n_jobs=3).fit(pictures, labels)
    probabilities = model.predict_proba(tests)
    assert np.mean(model.predict(tests) == truth) > 0.8
    assert_array_equal(model.classes_[probabilities.argmax(axis=1)], model.predict(tests))
    model.save(tmp_path / "m")
    again = Classifier(recipe, settings=settings, n_jobs=1).fit(pictures[::-1], labels[::-1])
    for twin in again, covdesc.load(tmp_path / "m"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(twin.predict_proba(tests[::-1])[::-1], probabilities)
    assert_array_equal(
        model.model_.head.answers(
            model.model_.describer.all(list(covdesc.Dataset.of(tests, truth).items))
        ).probabilities,
        probabilities,
    )


@pytest.mark.parametrize(("recipe", "settings"), RECIPES)
def test_grey_flat_and_tiny_pictures_just_work(recipe, settings):
    odd = [
        np.full(shape, level, np.uint8)
        for shape, level in (((1, 1), 0), ((2, 90), 255), ((30, 30, 3), 77))
    ]
    odd += [samples.surface("fine", 0)[..., 0], samples.surface("fine", 1, (3, 2)), np.eye(40)]
    odd = list(map(covdesc.read_image, odd)) if recipe == "channels" else odd
    for training in odd, odd[2:3] * 6:
        probabilities = (
            Classifier(recipe, settings=settings).fit(training, [0, 1] * 3).predict_proba(odd)
        )
        assert_allclose(probabilities.sum(axis=1), 1)


@pytest.mark.parametrize(
    "labels",
    [[7, 7, -2, -2], [True, True, False, False], [0.5, 0.5, 2.0, 2.0], ["007", "007", "7", "7"]],
)
def test_labels_keep_their_type_through_the_file(tmp_path, labels):
    pictures, _ = samples.surfaces(2, labels=("fine", "coarse"))
    Classifier("object").fit(pictures, labels).save(tmp_path / "m")
    assert repr(covdesc.load(tmp_path / "m").predict(pictures).tolist()) == repr(labels)


@pytest.mark.parametrize("each", [1, 2])
def test_one_or_two_pictures_a_class_are_enough(each):
    assert Classifier().fit(*samples.surfaces(each)).score(*samples.surfaces(2, start=9)) == 1


def test_it_works_in_scikit_learns_cross_validation(folder):
    paths = sorted(folder.rglob("*.png"))
    assert (
        cross_val_score(Classifier("object"), paths, [p.parent.name for p in paths], cv=2).min()
        == 1
    )


def test_streaming_marks_faults_and_strangers(model_file):
    model, checks = covdesc.load(model_file), np.indices((48, 56)).sum(axis=0) // 6 % 2 * 1.0
    known, missing, strange = model.iter_predict(
        iter([samples.surface("fine", 99), "gone.png", checks])
    )
    assert (known.label, known.error, missing.label, missing.error) == (
        "fine",
        None,
        None,
        "gone.png does not exist",
    )
    assert strange.novel
    assert (
        np.mean([answer.novel for answer in model.iter_predict(samples.surfaces(10, start=60)[0])])
        < 0.25
    )
    with pytest.raises(CovdescError, match=r"gone\.png"):
        model.predict(["gone.png"])


def test_texture_holds_on_turned_surfaces():
    def turned(label, seed, angle):
        return (
            Image.fromarray(samples.surface(label, seed, (100, 100)))
            .rotate(angle, Image.BICUBIC)
            .crop((20, 20, 80, 80))
        )

    labels = list(samples.GRAINS) * 5
    model = Classifier().fit([turned(label, i, 0.01) for i, label in enumerate(labels)], labels)
    assert (
        model.score([turned(label, 50 + i, 20 + 11 * i) for i, label in enumerate(labels)], labels)
        > 0.9
    )


def test_texture_sees_a_defect_on_a_five_hundredth_of_the_picture():
    def parts(start, sizes):
        labels, rng = np.repeat(["good", "pit"], sizes), np.random.default_rng(start)
        pictures = [
            samples.surface("fine", start + i, (160, 160)) // 2 + 64 for i in range(len(labels))
        ]
        for picture, (y, x) in zip(
            pictures[sizes[0] :], rng.integers(20, 133, (sizes[1], 2)), strict=True
        ):
            picture[y : y + 7, x : x + 7] //= 2
        return pictures, labels

    model = Classifier(good="good", miss_rate=0.2).fit(*parts(0, [30, 6]))
    tests, truth = parts(100, [10, 10])
    assert model.score(tests, truth) >= 0.95
    assert np.mean([a.passed for a in model.iter_predict(tests[10:])]) <= 0.4


def test_own_channels_in_any_units():
    def cubes(start):
        pictures, labels = samples.surfaces(4, start)
        loud = np.random.default_rng(start).normal(5e4, 1e4, (len(pictures), 48, 56, 5))
        return [
            np.dstack([p[..., 0] * 1e-9, n]) for p, n in zip(pictures, loud, strict=True)
        ], labels

    model = Classifier("channels").fit(*cubes(0))
    assert model.score(*cubes(20)) == 1
    with pytest.raises(CovdescError, match="item 0 has 2 channels, not 6"):
        model.predict([np.ones((9, 9, 2))])


def test_a_feature_function_is_stored_by_identity(tmp_path):
    def squares(picture):
        return np.dstack([picture, picture**2])

    pictures, labels = samples.surfaces(3)
    model = Classifier("channels", settings={"function": squares}).fit(pictures, labels)
    model.save(path := tmp_path / "m")
    assert_array_equal(
        covdesc.load(path, settings={"function": squares}).predict_proba(pictures),
        model.predict_proba(pictures),
    )
    with pytest.raises(CovdescError, match="needs its function"):
        covdesc.load(path).predict(pictures)
    with pytest.raises(CovdescError, match="another function"):
        covdesc.load(path, settings={"function": np.sqrt})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "nope"}, "choose from texture"),
        ({"settings": {"max_sid": 3}}, "did you mean max_side"),
        ({"settings": {"ridge": "lots"}}, "bad setting ridge"),
        ({"settings": {"ridge": np.nan}}, "bad setting ridge"),
        ({"settings": {"kernel": "stein"}}, "needs encoder=matrices"),
        ({"settings": {"features": "gabor"}}, "cannot follow"),
        ({"good": "ok"}, "no class 'ok'"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(CovdescError, match=message):
        Classifier(**options).fit(*samples.surfaces(1))


def test_misuse_is_explained(model_file, monkeypatch):
    pictures, labels = samples.surfaces(2)
    with pytest.raises(NotFittedError):
        Classifier().predict(pictures)
    with pytest.raises(CovdescError, match="one class"):
        Classifier().fit(pictures, ["a"] * 6)
    with pytest.raises(CovdescError, match="6 items"):
        Classifier().fit(pictures, labels[1:])
    for one in "a.png", pictures[0]:
        with pytest.raises(CovdescError, match=r"write \["):
            covdesc.load(model_file).predict(one)
    monkeypatch.setattr(memory, "memory_limit", lambda: 1e5)
    for recipe, advice in ("texture", "fewer items"), ("evlad", "lower the setting samples"):
        with pytest.raises(CovdescError, match=advice):
            Classifier(recipe).fit(pictures, labels)


def test_a_stretch_with_other_regions_than_training_gets_an_error_of_its_own():
    clips, labels = samples.drifts(2)
    model = Classifier("video", settings={"encoder": "matrices"}).fit(clips, labels)
    answers = list(
        model.iter_predict([np.concatenate([clips[0]] * 6)], every=3 * len(clips[0]) / 25)
    )
    assert len(answers) == 2
    assert all("other channels or regions" in answer.error for answer in answers)
