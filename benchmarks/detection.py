"""The window search of Tsai and Chung."""

import numpy as np
from skimage import data

import covdesc
from benchmarks.timing import compare, on_all_cores
from covdesc.io.resizing import resize
from tests import reference


def numpy_search(template, scene):
    wanted = reference.covariance(reference.basic_channels(template)[1:-1, 1:-1], floor=1e-6)
    whitener = np.linalg.inv(np.linalg.cholesky(wanted))
    features = reference.basic_channels(scene)[1:-1, 1:-1] @ whitener.T
    height, width = np.subtract(template.shape[:2], 2)
    i, j = np.tril_indices(7)
    lift, count = (1e-6 * whitener @ whitener.T)[i, j], height * width

    def band(rows):
        f = features[rows[0] : rows[-1] + height]
        sums = (
            np.pad(np.dstack([f, f[..., i] * f[..., j]]), [(1, 0), (1, 0), (0, 0)])
            .cumsum(0)
            .cumsum(1)
        )
        box = (
            sums[height:, width:]
            - sums[:-height, width:]
            - sums[height:, :-width]
            + sums[:-height, :-width]
        )
        matrices = np.zeros((*box.shape[:2], 7, 7))
        matrices[..., i, j] = (box[..., 7:] - box[..., i] * box[..., j] / count) / (
            count - 1
        ) + lift
        return np.linalg.norm(np.log(np.linalg.eigvalsh(matrices)), axis=-1)

    distances = np.vstack(
        on_all_cores(band, np.array_split(np.arange(len(features) - height + 1), 4))
    )
    return np.unravel_index(distances.argmin(), distances.shape)[::-1]


def rows():
    scene = resize(data.coffee(), 480, 640, 1 / 255)
    noise = np.random.default_rng(0).normal(0, 0.01, (64, 64, 3))
    template = (scene[250:314, 330:394] + noise).clip(0, 1).astype(np.float32)

    def agree(ours, theirs):
        assert (ours[0].x, ours[0].y) == theirs

    paper = {"top": 1, "scales": [1], "stride": 1, "rerank": False, "channels": "tsai"}
    yield from compare(
        "Window search, 640x480, stride 1",
        lambda: covdesc.detect(template, scene, **paper),
        {"NumPy integral image, eigvalsh": (lambda: numpy_search(template, scene), 15)},
        agree,
    )
    yield from compare(
        "Default search: 9 scales, re-ranked",
        lambda: covdesc.detect(template, scene),
        {"the same, at one scale": (lambda: numpy_search(template, scene), None)},
    )
