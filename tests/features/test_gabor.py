import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import fftconvolve

from covdesc.features import gabor
from covdesc.stages import Covariances
from tests import reference


def test_channels_match_direct_convolution():
    clip = np.random.default_rng(0).random((13, 21, 70), np.float32)
    found, padded = gabor.channels(clip), np.pad(clip, [(0, 0), (40, 40), (40, 40)], "symmetric")
    for plane, filter_ in zip(found[4:], reference.GABOR_BANK, strict=True):
        assert_allclose(
            plane, abs(fftconvolve(padded, reference.gabor(*filter_), "valid"))[:-1], atol=1e-6
        )
    expected = np.array([clip, *map(abs, np.gradient(clip)[::-1])])
    assert_allclose(found[:4, :, 1:-1, 1:-1], expected[:, 9:-1, 1:-1, 1:-1], atol=1e-6)


def test_each_filter_answers_most_to_its_own_grating():
    t, y, x = np.indices((14, 96, 96))
    answers = []
    for speed, angle in reference.GABOR_BANK:
        phase = (x * np.cos(angle) + y * np.sin(angle) + speed * t) * np.pi / np.hypot(1, speed)
        answers.append(
            gabor.channels(np.cos(phase).astype(np.float32))[4:, :, 42:-42, 42:-42].mean(
                axis=(1, 2, 3)
            )
        )
    assert np.argmax(answers, axis=0).tolist() == list(range(16))


@pytest.mark.parametrize("frames", [8, 14, 19, 47])
def test_streaming_in_pieces_gives_the_whole_clips_covariances(monkeypatch, frames):
    clip = np.random.default_rng(0).random((frames, 17, 20), np.float32)
    (whole,) = Covariances("video").transform([clip])
    monkeypatch.setattr(gabor, "_SLAB_VOXELS", 1)
    assert_allclose(Covariances("video").transform([clip])[0], whole, atol=1e-6)
    padded = np.concatenate([clip[:1]] * max(0, 14 - frames) + [clip])
    first = np.moveaxis(gabor.channels(padded), 0, -1)[:10, :10, :10]
    assert_allclose(whole[0], reference.covariance(first, 1e-5, 1e-10), atol=1e-6)
