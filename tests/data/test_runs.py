"""Runs among the descriptors of real pictures."""

import numpy as np
import pytest

import covdesc
from covdesc.data.runs import find_runs
from tests import samples


def runs_of(pictures, classes):
    vectors = covdesc.Extractor().fit_transform(pictures)
    return find_runs([vectors], classes, np.arange(len(pictures)))


@pytest.mark.parametrize("sample", [samples.surfaces, samples.photographs])
@pytest.mark.parametrize("labelling", ["by material", "arbitrary"])
def test_independent_pictures_are_not_runs(sample, labelling):
    pictures, labels = sample(20)
    classes = np.unique(labels, return_inverse=True)[1]
    if labelling == "arbitrary":
        classes = np.random.default_rng(0).permutation(classes)
    assert not runs_of(pictures, classes).suspect


def test_each_pan_forms_a_run_of_its_own():
    frames, clips = pans()
    found = runs_of(frames, clips % 2)
    assert (found.suspect, found.count) == (True, 12)
    assert all(len(set(clips[found.groups == group])) == 1 for group in found.groups)
    # The search is a heuristic: an end frame of a pan over brick lies just beyond the longest link.
    assert found.share > 0.95


def test_cross_validation_keeps_pans_whole_and_says_so():
    frames, clips = pans()
    scores = covdesc.evaluate(covdesc.Dataset.of(frames, clips % 2))
    assert sum(len(set(scores.folds[clips == clip])) == 1 for clip in range(12)) >= 11
    assert "12 runs" in scores.cautions[0]
    assert scores.accuracy < 0.75


def pans():
    """Five frames from each of 12 pans over a photograph, and the pan of each frame."""
    scenes, _ = samples.photographs(4, side=128)
    frames = [scene[:96, x : x + 96] for scene in scenes for x in range(0, 20, 4)]
    return frames, np.repeat(np.arange(12), 5)
