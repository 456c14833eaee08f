"""Mean IoU from masks and from strokes: python -m experiments.segmentation [--deep] [SET...]

The random forest gets the same labels. With --deep, the recipe deep takes its place.
"""

import sys

import numpy as np
from sklearn.metrics import confusion_matrix

import covdesc
from covdesc.features.patches import Patches
from experiments.common import DATA, print_row
from experiments.forest import Forest, filter_bank, simulated_strokes
from experiments.segmentation_sets import MADE_UP, PUBLIC

_DRAWS = 5
"""Of strokes, in all, over a set's splits."""


def mean_iou(model, training, labels, test):
    """With the test pictures pooled."""
    model.fit([picture for picture, _ in training], labels, unlabelled=-1)
    found = model.predict([picture for picture, _ in test])
    truth, found = (np.concatenate([a.ravel() for a in x]) for x in ([m for _, m in test], found))
    counts = confusion_matrix(truth, found)
    right, true = counts.diagonal(), counts.sum(axis=1)
    return 100 * np.mean((right / (true + counts.sum(axis=0) - right))[true > 0])


def row(splits, deep):
    banks = {}

    def cached_bank(picture):
        if id(picture) not in banks:
            banks[id(picture)] = filter_bank(picture)
        return banks[id(picture)]

    models = covdesc.Segmenter(), covdesc.Segmenter("deep") if deep else Forest(cached_bank)
    masks, strokes = [], []
    for number, (training, test) in enumerate(splits):
        if training is not test:
            masks.append([mean_iou(m, training, [k for _, k in training], test) for m in models])
        for draw in range(-(-_DRAWS // len(splits))):
            rng = np.random.default_rng([number, draw])
            drawn = [simulated_strokes(mask, rng) for _, mask in training]
            strokes.append([mean_iou(model, training, drawn, test) for model in models])
    means = (
        np.mean(scores, axis=0).round(1) if scores else ("", "") for scores in (masks, strokes)
    )
    return [cell for pair in means for cell in pair]


def cache_patch_features():
    """They depend on the picture alone, and would otherwise take most of the time."""
    compute, grids = Patches.grid, {}

    def grid(stage, raster):
        if (key := raster.pixels.tobytes()) not in grids:
            grids[key] = compute(stage, raster)
        return grids[key]

    Patches.grid = grid


if __name__ == "__main__":
    deep = "--deep" in sys.argv
    cache_patch_features()
    other = "deep" if deep else "forest"
    print_row("Set", "Masks", f"Masks, {other}", "Strokes", f"Strokes, {other}")
    for name in [word for word in sys.argv[1:] if word != "--deep"] or [*PUBLIC, *MADE_UP]:
        if name in MADE_UP:
            print_row(name, *row(MADE_UP[name](), deep))
        elif (folder := DATA / PUBLIC[name][0]).is_dir():
            print_row(name, *row(PUBLIC[name][1](folder), deep))
        else:
            print_row(name, f"not measured: there is no {folder}")
