"""From a clip to its Cov3Ds."""

from itertools import product

import numpy as np
from scipy.signal import fftconvolve

from benchmarks.timing import close, compare, on_all_cores
from covdesc.extraction.recipe import make_recipe
from covdesc.stages import Covariances
from tests import reference


def _trimmed(taps):
    used = np.flatnonzero(taps.any(axis=(0, 1)) | taps.any(axis=(0, 2)))
    cut = min(used[0], taps.shape[1] - 1 - used[-1])
    return taps[:, cut : taps.shape[1] - cut, cut : taps.shape[1] - cut].astype(np.float32)


def _scipy_cov3d(clip, bank, blocks):
    def respond(taps):
        reach = taps.shape[1] // 2
        padded = np.pad(clip, [(0, 0), (reach, reach), (reach, reach)], "symmetric")
        return abs(fftconvolve(padded, taps, "valid"))[:-1]

    slopes = np.gradient(np.pad(clip, [(0, 0), (1, 1), (1, 1)], "edge"))[::-1]
    planes = [clip[9:-1], *(abs(s[9:-1, 1:-1, 1:-1]) for s in slopes), *on_all_cores(respond, bank)]
    features, side = np.stack(planes, axis=-1), blocks.block
    starts = [range(0, len(features) - side + 1, blocks.stride)]
    starts += [
        reference.block_starts(n, side, blocks.stride, blocks.across) for n in clip.shape[1:]
    ]
    cuboids = (features[t : t + side, y : y + side, x : x + side] for t, y, x in product(*starts))
    return on_all_cores(
        lambda cuboid: reference.covariance(cuboid, blocks.ridge, blocks.floor, blocks.mean_weight),
        cuboids,
    )


def rows():
    clip = np.random.default_rng(0).random((50, 50, 50), np.float32)
    bank = [_trimmed(reference.gabor(*filter_)) for filter_ in reference.GABOR_BANK]
    blocks = make_recipe("video").regions
    yield from compare(
        "50x50x50 clip to Cov3Ds",
        lambda: Covariances("video").transform([clip])[0],
        {"SciPy fftconvolve, np.cov": (lambda: _scipy_cov3d(clip, bank, blocks), 5)},
        close(1e-5),
    )
