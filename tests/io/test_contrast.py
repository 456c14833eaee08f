"""The contrast that tells a blank frame from a dull or dark photograph."""

import numpy as np
import pytest
from skimage import data

import covdesc
from covdesc.io.contrast import LEAST_CONTRAST, ContrastMeter, contrast_of
from tests import samples


@pytest.mark.parametrize("name", ["brick", "grass", "gravel", "moon", "coffee", "text"])
def test_the_sampling_grid_estimates_the_contrast_of_a_photograph(name):
    picture = covdesc.read_image(getattr(data, name)())
    exact = picture.std(axis=(0, 1), dtype=float).max()
    assert contrast_of(picture) == pytest.approx(exact, rel=0.1)


@pytest.mark.parametrize("sample", [samples.surfaces, samples.photographs])
def test_an_underexposed_picture_is_not_blank_but_an_overexposed_one_is(sample):
    for tile in sample(3)[0]:
        assert contrast_of(covdesc.read_image(tile // 32)) > LEAST_CONTRAST
        assert contrast_of(covdesc.read_image((tile / 255 + 1).clip(0, 1))) < LEAST_CONTRAST


def test_a_small_mark_between_the_grid_points_is_not_blank():
    picture = np.full((512, 512, 3), 0.5, np.float32)
    picture[6:14, 6:14] = covdesc.read_image(data.gravel()[:8, :8])
    assert contrast_of(picture) == pytest.approx(picture.std(dtype=float))
    assert contrast_of(picture) > LEAST_CONTRAST


@pytest.mark.parametrize(("black_frames", "blank"), [(3, False), (9, True)])
def test_a_clip_is_blank_if_most_of_its_frames_are(black_frames, blank):
    frames = [tile / 255 for tile in samples.photographs(2)[0]]
    meter = ContrastMeter([np.zeros((96, 96))] * black_frames + frames)
    assert len(list(meter.media)) == black_frames + len(frames)
    assert (meter.contrast() < LEAST_CONTRAST) == blank
