"""Tsai and Chung's Tables 1 to 3, beside our default: python -m experiments.tsai_tables [--cnn]

--cnn adds a linear probe of ResNet-50 in CaffeNet's place, which needs the extra deep.
"""

import sys
import tempfile
from functools import partial

import numpy as np

from covdesc import datasets
from covdesc._runtime.resources import Resources
from experiments import baselines
from experiments.common import DATA, print_row, spread

KERNELS = ("linear", "poly", "rbf")
_COIL = partial(datasets.coil100, DATA / "coil-100")
_ETH = partial(datasets.eth80, DATA / "eth-80")
TABLES = {
    "ETH-80 by views": (_ETH, (3, 4, 5, 6, 7, 8)),
    "ETH-80, unseen objects": (partial(_ETH, protocol="objects"), (8,)),
    "COIL-100 interleaved": (partial(_COIL, protocol="interleaved"), (30, 50, 70, 80, 90, 100)),
    "COIL-100 by halves": (_COIL, (30, 50, 70, 80, 90, 100)),
}


def cnn_scores(public, known):
    """`known` keeps each picture's features for the next subset."""
    if new := [item for item in public.data.items if item.name not in known]:
        features = baselines.pooled_features(new, "microsoft/resnet-50")
        known.update(zip((item.name for item in new), features, strict=True))
    features = np.array([known[item.name] for item in public.data.items])
    return baselines.scores(public, baselines.linear_probe(features, public.data))


if __name__ == "__main__":
    with_cnn, known = "--cnn" in sys.argv, {}
    print_row("Protocol", "Classes", *KERNELS, "object", *["CNN"] * with_cnn)
    with tempfile.TemporaryDirectory() as cache, Resources(cache=cache).in_use():
        for name, (load, subsets) in TABLES.items():
            for classes in subsets:
                public = load(classes=classes)
                scores = [public.accuracies("tsai", {"kernel": kernel}) for kernel in KERNELS]
                scores.append(public.accuracies("object"))
                scores += [cnn_scores(public, known)] if with_cnn else []
                print_row(name, classes, *map(spread, scores))
