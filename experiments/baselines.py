"""The methods that covdesc is compared with. Each gives accuracies over a set's splits."""

from functools import cache

import numpy as np
from PIL import Image
from skimage.feature import local_binary_pattern
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics import balanced_accuracy_score
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from benchmarks.lbp_script import lbp_and_colour
from benchmarks.timing import on_all_cores
from covdesc.stages import CalibratedSVM, dense_sift


def rgb(item):
    with Image.open(item.source) as image:
        return image.convert("RGB")


def grey(item):
    return np.asarray(rgb(item).convert("L"))


def scores(public, predict, balanced=False):
    """`predict(training, testing)` takes rows and gives labels."""
    pairs = (
        (public.data.labels[testing], predict(training, testing))
        for training, testing in public.splits
    )
    return [balanced_accuracy_score(*p) if balanced else np.mean(p[0] == p[1]) for p in pairs]


def lbp_features(items):
    return np.array(on_all_cores(lbp_and_colour, [item.source for item in items]))


def lbp_svm(data):
    """A predictor with the chi-squared kernel, whose C is tuned on the training rows."""
    distances = -additive_chi2_kernel(lbp_features(data.items))

    def predict(training, testing):
        gram = np.exp(-distances[:, training] / distances[np.ix_(training, training)].mean())
        search = GridSearchCV(
            SVC(kernel="precomputed", class_weight="balanced"), {"C": [1, 10, 100]}
        )
        return search.fit(gram[training], data.labels[training]).predict(gram[testing])

    return predict


def patches(item):
    """Varma and Zisserman's 5x5 neighbourhoods, with their contrast normalisation."""
    pixels = grey(item).astype(np.float32)
    pixels = (pixels - pixels.mean()) / (pixels.std() + 1e-6)
    found = np.lib.stride_tricks.sliding_window_view(pixels, (5, 5))[::4, ::4].reshape(-1, 25)
    norms = np.linalg.norm(found, axis=1, keepdims=True) + 1e-6
    return found * np.log1p(norms / 0.03) / norms


def sift_points(item):
    return dense_sift(grey(item) / 255, step=8).reshape(-1, 128)


def lbp_points(item):
    """Histograms of 59 uniform patterns over cells of 16 pixels."""
    codes = local_binary_pattern(grey(item), 8, 1, "nri_uniform").astype(int)
    cells = np.lib.stride_tricks.sliding_window_view(codes, (16, 16))[::16, ::16].reshape(-1, 256)
    offsets = 59 * np.arange(len(cells))[:, None]
    return np.sqrt(
        np.bincount((cells + offsets).ravel(), minlength=59 * len(cells)).reshape(-1, 59) / 256
    )


def bag_of_words(points, labels, words, nearest_neighbour=False):
    """A predictor over each item's `points`, whose codebook comes from the training rows."""

    def predict(training, testing):
        rng = np.random.default_rng(0)
        sample = np.concatenate([rng.choice(points[row], 40) for row in training])
        codebook = MiniBatchKMeans(words, n_init=1, random_state=0).fit(sample)
        counts = np.array(
            [np.bincount(codebook.predict(p), minlength=words) / len(p) for p in points]
        )
        if nearest_neighbour:
            return labels[training][
                additive_chi2_kernel(counts[testing], counts[training]).argmax(axis=1)
            ]
        counts = normalize(counts)
        return CalibratedSVM().fit(counts[training], labels[training]).predict(counts[testing])

    return predict


@cache
def _network(name):
    from transformers import AutoModel

    return AutoModel.from_pretrained(name).eval()


def pooled_features(items, name):
    """A network's usual output for pictures of 224x224, in batches."""
    import torch

    def pixels(item):
        values = np.asarray(rgb(item).resize((224, 224), Image.BICUBIC), np.float32) / 255
        return (values - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])

    with torch.inference_mode():
        batches = (np.array(list(map(pixels, items[i : i + 8]))) for i in range(0, len(items), 8))
        outputs = (
            _network(name)(torch.from_numpy(b).permute(0, 3, 1, 2)).pooler_output for b in batches
        )
        return np.concatenate([output.flatten(1).numpy() for output in outputs])


def linear_probe(features, data):
    """A predictor with covdesc's own linear head, so that only the features differ."""
    features = normalize(features)

    def predict(training, testing):
        groups = None if data.groups is None else data.groups[training]
        return (
            CalibratedSVM()
            .fit(features[training], data.labels[training], groups)
            .predict(features[testing])
        )

    return predict
