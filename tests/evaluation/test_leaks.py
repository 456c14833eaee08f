"""Labels that only memory can predict must not get a good score."""

import json
import shutil

import av
import numpy as np
import pytest
from PIL import Image
from skimage import data

import covdesc
from covdesc import CovdescError, Dataset, evaluate
from tests import samples
from tests.models import test_storage

_PHOTOGRAPHS = data.astronaut(), data.coffee(), data.chelsea()
SPECIMENS = [
    p[y : y + 96, x : x + 128] for p in _PHOTOGRAPHS for y in (0, 100, 200) for x in (0, 150, 300)
]


def shots(count, each, rotated=False):
    """Noisy exposures of `count` specimens, their arbitrary labels, and the specimen of each."""
    rng, specimens = np.random.default_rng(0), np.repeat(np.arange(count), each)
    pictures = [
        (SPECIMENS[n] * rng.uniform(0.9, 1.05) + rng.normal(0, 2, (96, 128, 3))).clip(0, 255)
        for n in specimens
    ]
    if rotated:
        pictures = [np.rot90(p[:: 1 - i % 2 * 2], i // 2) for i, p in enumerate(pictures)]
    return [p.astype(np.uint8) for p in pictures], rng.permutation(count)[specimens] % 2, specimens


@pytest.mark.parametrize(
    ("each", "rotated", "grouping"),
    [
        (3, False, "none"),
        (3, False, "all"),
        (3, False, "one"),
        (3, True, "none"),
        (60, False, "none"),
    ],
)
def test_no_fold_separates_the_shots_of_a_specimen(each, rotated, grouping):
    pictures, labels, specimens = shots(12 if each > 3 else 24, each, rotated)
    groups = {"none": None, "all": specimens, "one": ["A"] + [""] * (len(labels) - 1)}[grouping]
    scores = evaluate(Dataset.of(pictures, labels, groups), recipe="object")
    assert all(len(set(folds)) == 1 for folds in scores.folds.reshape(-1, each))
    assert (scores.accuracy < 0.75, scores.cautions) == (True, ())


def test_the_same_pictures_would_inflate_the_score_if_they_were_split():
    pictures, labels, _ = shots(24, 3)
    assert evaluate(Dataset.of(pictures, labels, np.arange(72))).accuracy > 0.9


@pytest.fixture(scope="module")
def frames(real_data):
    """Frames 0.4 s apart from 16 clips of one fixed camera, with arbitrary labels by clip."""
    pictures = []
    for path in sorted((real_data / "ucsd-traffic/video").iterdir())[::16]:
        with av.open(path) as clip:
            pictures += [f.to_ndarray(format="gray") for f in list(clip.decode(video=0))[2:26:4]]
    return pictures, np.repeat(np.random.default_rng(0).permutation(16) % 2, 6)


def test_runs_of_frames_are_kept_whole_and_named(frames):
    scores = evaluate(Dataset.of(*frames))
    assert scores.balanced_accuracy < 0.75
    assert "cannot be trusted" in scores.summary()["cautions"][0]


def test_runs_that_span_training_and_test_sets_are_named(frames):
    whole = Dataset.of(*frames)
    scores = evaluate(whole[np.arange(0, 96, 2)], test=whole[np.arange(1, 96, 2)])
    assert "cannot be trusted" in scores.cautions[-1]


def test_runs_count_as_one_specimen_each_for_a_threshold(frames):
    rule = covdesc.Classifier(good=0).fit(*frames).model_.summary.inspection
    assert rule.defective_specimens <= 12


@pytest.mark.parametrize(("name", "step"), [("fmd/image", 4), ("kth-tips-grey/KTH_TIPS", 1)])
def test_independent_pictures_raise_no_caution(real_data, name, step):
    whole = covdesc.read_dataset(real_data / name)
    assert evaluate(whole[np.arange(0, len(whole), step)]).cautions == ()


@pytest.fixture
def with_copies(folder, tmp_path):
    """Six new pictures, one exact copy of a training picture, and one that is saved again."""
    shutil.copy(folder / "fine/00.png", samples.write_surfaces(tmp_path, 2, 30) / "fine/same.png")
    with Image.open(folder / "coarse/07.png") as image:
        image.transpose(Image.FLIP_LEFT_RIGHT).save(tmp_path / "coarse/again.jpg", quality=90)
    return tmp_path


@pytest.mark.parametrize("saved", [False, True])
def test_a_test_set_with_copies_gets_both_scores(folder, model_file, with_copies, run, saved):
    words = [with_copies, "--model", model_file] if saved else [folder, "--test", with_copies]
    result = run("evaluate", *words)
    assert ("same.png" in result.err, "again.jpg" in result.err) == (True, True)
    assert 0 < result.out.index("6 scored") < result.out.index("with the copies")
    found = json.loads(run("evaluate", *words, "--json").out)
    assert (found["count"], found["with_copies"]["count"]) == (6, 8)


def test_a_format_1_model_says_what_it_cannot_recognise():
    test = Dataset.of(*samples.surfaces(2, 30, ("fine", "streaked")))
    scores = evaluate(test, model=test_storage.KEPT / "object.covdesc")
    assert "only exact copies" in scores.cautions[-1]


def test_a_test_set_of_nothing_but_copies_is_refused(folder, model_file):
    with pytest.raises(CovdescError, match="all test items are copies of training items"):
        evaluate(folder, model=model_file)


@pytest.mark.parametrize("saved", [False, True])
def test_test_items_of_a_training_group_are_left_out(saved):
    training = Dataset.of(*samples.surfaces(3), range(9))
    test = Dataset.of(*samples.surfaces(2, start=30), ["0", *"abcde"])
    model = covdesc.Classifier().fit(training.items, training.labels, training.groups)
    scores = evaluate(test, model=model) if saved else evaluate(training, test=test)
    assert (len(scores.items), len(scores.with_copies.items)) == (5, 6)
