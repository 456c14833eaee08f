"""Every other public function, on small, usual and ten-times inputs of odd sizes."""

import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import covdesc
from benchmarks import peers
from benchmarks.detection import numpy_search
from benchmarks.geometry import clustered
from benchmarks.inputs import photograph
from benchmarks.timing import CORES, close, compare, in_chunks, on_all_cores
from covdesc import stages
from covdesc.tasks.detect.detector import SCALES
from tests import reference, vlfeat

SHAPES = ((53, 71), (333, 517), (1051, 1637))
_compare = partial(compare, budget=0.15)


def _pillow(path):
    return np.asarray(Image.open(path).convert("RGB"), np.float32) / np.float32(255)


def _numpy_integral(channels, boxes):
    values = np.dstack([channels, np.ones(channels.shape[:2])])
    sums = np.pad(values[..., None] * values[:, :, None], [(1, 0), (1, 0), (0, 0), (0, 0)])
    sums = sums.cumsum(axis=0).cumsum(axis=1)
    x, y, width, height = boxes.T
    box = sums[y + height, x + width] - sums[y, x + width] - sums[y + height, x] + sums[y, x]
    firsts, counts = box[:, :-1, -1:], box[:, -1:, -1:]
    return (box[:, :-1, :-1] - firsts * firsts.mT / counts) / (counts - 1)


def _correlation(template, scene):
    def best(scale):
        scaled = cv2.resize(template, None, fx=scale, fy=scale)
        return cv2.minMaxLoc(cv2.matchTemplate(scene, scaled, cv2.TM_CCOEFF_NORMED))

    return on_all_cores(best, SCALES)


def _pictures(shape, folder):
    pixels, size = photograph(*shape), f"{shape[1]}x{shape[0]}"
    for suffix in "jpg", "png":
        Image.fromarray(pixels).save(path := folder / f"picture.{suffix}")
        theirs = {"Pillow": (partial(_pillow, path), None)}
        ours = partial(covdesc.read_image, path)
        yield from _compare(f"`read_image`, {size} {suffix}", ours, theirs, close(1e-6))
    picture = pixels / np.float32(255)
    if vlfeat.LIBRARY:
        grey = reference.intensity(picture)
        theirs = {"VLFeat": (partial(vlfeat.dense_sift, grey, 3, 4), None)}
        yield from _compare(f"`dense_sift`, {size}", partial(stages.dense_sift, grey), theirs)
    boxes = np.random.default_rng(0).integers(2, min(shape) // 2, (picture.size // 300, 4))
    yield from _compare(
        f"`IntegralImages`, {size}, {len(boxes)} boxes",
        lambda: covdesc.IntegralImages(picture).covariances(boxes),
        {"NumPy": (partial(_numpy_integral, picture, boxes), None)},
        close(1e-6),
    )
    yield from _compare(
        f"`Covariances` of `tsai`, {size}",
        partial(stages.Covariances("tsai", settings={"max_side": 0}).transform, [picture]),
        {"NumPy": (lambda: reference.covariance(reference.basic_channels(picture)), None)},
    )
    template = picture[20:, 30:][: shape[0] // 5 + 9, : shape[0] // 4 + 9].copy()
    theirs = {
        "NumPy, one scale": (partial(numpy_search, template, picture), None),
        "`matchTemplate`, 9 scales": (partial(_correlation, template, picture), None),
    }
    yield from _compare(f"`detect`, {size}", partial(covdesc.detect, template, picture), theirs)


def _numpy_kmeans(x, count, rounds):
    centres = x[:count].copy()
    for _ in range(rounds):
        labels = in_chunks(partial(peers.stein_pairwise, y=centres), x).argmin(axis=1)
        inverses = in_chunks(np.linalg.inv, (x + centres[labels]) / 2)
        for k in np.unique(labels):
            centres[k] = np.linalg.inv(inverses[labels == k].mean(axis=0))
    return centres


def _numpy_encoding(kind, codebook, x):
    if kind is stages.LogEuclideanVLAD:
        logs, words = (reference.vec(reference.logm(m)) for m in (x, codebook))
        return reference.vlad(logs, ((words**2).sum(1) - 2 * logs @ words.T).argmin(1), words)
    nearest = peers.stein_pairwise(x, codebook).argmin(axis=1)
    if kind is stages.BagOfWords:
        return np.bincount(nearest, minlength=len(codebook))
    if kind is stages.IntrinsicVLAD:
        whiteners = reference.spectral(lambda v: v**-0.5, codebook)[nearest]
        x, codebook = whiteners @ x @ whiteners, np.broadcast_to(np.eye(len(x[0])), codebook.shape)
    logs, words = (reference.vec(reference.logm(m)) for m in (x, codebook))
    return reference.vlad(logs, nearest, words)


def _sets_of_matrices(dim, count):
    x, size = clustered(count, dim), f"{count} of d = {dim}"
    theirs = {"NumPy": (partial(_numpy_kmeans, x, 7, 5), None)}
    yield from _compare(
        f"`SPDKMeans`, {size}", partial(covdesc.SPDKMeans(7, max_iter=5).fit, x), theirs
    )
    sets = np.array_split(x, max(2, count // 300))
    for kind in stages.EVLAD, stages.LogEuclideanVLAD, stages.IntrinsicVLAD, stages.BagOfWords:
        encoder = kind(7, samples=500, rounds=2).fit(sets)
        each = partial(_numpy_encoding, kind, encoder.codebook_)
        theirs = {"NumPy": (partial(on_all_cores, each, sets), None)}
        yield from _compare(f"`{kind.__name__}`, {size}", partial(encoder.transform, sets), theirs)


def _vectors(count):
    labels = np.arange(count) % 5
    x = np.random.default_rng(0).standard_normal((count, 37)) + 2 * np.eye(37)[labels]
    ours = stages.CalibratedSVM("rbf")
    grid = {"C": 4.0 ** np.arange(6), "gamma": 3.0 ** np.arange(-2, 2) / (2 * x.var(axis=0).sum())}
    search = GridSearchCV(SVC(), grid, n_jobs=CORES)
    for verb, arguments in ("fit", (x, labels)), ("predict", (x,)):
        yield from _compare(
            f"`CalibratedSVM.{verb}`, {count} rows",
            partial(getattr(ours, verb), *arguments),
            {"`GridSearchCV`": (partial(getattr(search, verb), *arguments), None)},
        )


def rows():
    with tempfile.TemporaryDirectory() as folder:
        for shape in SHAPES:
            yield from _pictures(shape, Path(folder))
    for dim, count in (11, 90), (3, 100_000), (11, 10_000), (50, 1000), (200, 90):
        yield from _sets_of_matrices(dim, count)
    for count in 35, 300, 3000:
        yield from _vectors(count)
