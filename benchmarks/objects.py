"""Object descriptors, and the search over C and gamma."""

from functools import partial

import numpy as np
from PIL import Image
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVC

import covdesc
from benchmarks.timing import CORES, close, compare, data_folder, on_all_cores
from covdesc.stages import CalibratedSVM
from tests import reference


def _decoded(path):
    return np.asarray(Image.open(path))


def _numpy_descriptor(pixels, settings):
    if max(pixels.shape) > settings["max_side"]:
        pixels = np.asarray(
            Image.fromarray(pixels).resize((settings["max_side"],) * 2, Image.BILINEAR)
        )
    channels = {"basic": reference.basic_channels, "appearance": reference.appearance_channels}
    features = channels[settings["features"]](pixels / np.float32(255))
    lifts = (settings[key] for key in ("ridge", "floor", "mean_weight"))
    return reference.vec(reference.covariance(features, *lifts))


def _descriptors(name, folder):
    paths = sorted(folder.rglob("*.png"))[::9][:360]
    arrays = list(map(_decoded, paths))
    for recipe in "object", "tsai":
        model = covdesc.Classifier(recipe).fit(arrays[:20], [0, 1] * 10)
        theirs = partial(on_all_cores, partial(_numpy_descriptor, settings=model.settings_), arrays)
        work = f"`{recipe}` descriptors, {len(paths)} {name}"
        yield from compare(
            f"{work} arrays", partial(model.transform, arrays), {"NumPy": (theirs, 5)}, close(0.02)
        )
        decoding = {"decoding alone, Pillow": (partial(on_all_cores, _decoded, paths), 1 / 1.3)}
        yield from compare(f"{work} files", partial(model.transform, paths), decoding)


def _search(folder):
    data = covdesc.datasets.eth80(folder)
    data = data.data[data.splits[0][0]]
    model = covdesc.Classifier("tsai").fit(data.items[:20], [0, 1] * 10)
    x = minmax_scale(model.transform(data.items), (-1, 1))
    grid = {"C": 4.0 ** np.arange(6), "gamma": 3.0 ** np.arange(-2, 2) / (2 * x.var(axis=0).sum())}
    theirs = partial(GridSearchCV(SVC(), grid, n_jobs=CORES).fit, x, data.labels)
    ours = partial(CalibratedSVM("rbf", pairwise=True).fit, x, data.labels)
    yield from compare(
        f"6 C x 4 gamma x 5 folds, {len(x)} items", ours, {"GridSearchCV": (theirs, 2)}
    )


def rows():
    for name in "coil-100", "eth-80":
        if folder := data_folder(name):
            yield from _descriptors(name, folder)
    if folder:
        yield from _search(folder)
