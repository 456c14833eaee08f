"""Errors with 5 and 10 pictures a class, and on rotated or rescaled pictures:
python -m experiments.few_pictures [SET...]
"""

import sys

import numpy as np
from PIL import Image

import covdesc
from experiments import baselines
from experiments.common import available, print_row, restricted, spread

DRAWS = 10


def few(public, count):
    """Draws from the first split's training rows, each tested on that split's test rows."""
    (training, testing), labels = public.splits[0], public.data.labels
    rngs = map(np.random.default_rng, range(DRAWS))
    draws = (
        [rng.choice(training[labels[training] == c], count, False) for c in np.unique(labels)]
        for rng in rngs
    )
    return [(np.concatenate(draw), testing) for draw in draws]


def changed(item, turn, zoom, rng):
    """The central square that a rotation leaves whole."""
    picture = baselines.rgb(item)
    side, factor = min(picture.size) // 3, zoom ** rng.uniform(-1, 1)
    x, y = picture.width // 2, picture.height // 2
    middle = picture.rotate(rng.uniform(0, turn), Image.BICUBIC).crop(
        (x - side, y - side, x + side, y + side)
    )
    return middle.resize([round(2 * side * factor)] * 2, Image.BICUBIC)


def robustness(public):
    training, testing = (public.data[rows] for rows in public.splits[0])
    rng = np.random.default_rng(0)
    model = covdesc.Classifier().fit(
        [changed(item, 0, 1, rng) for item in training.items], training.labels
    )
    for name, change in {
        "upright": (0, 1),
        "rotated": (360, 1),
        "rescaled by up to 1.5": (0, 1.5),
    }.items():
        pictures = [changed(item, *change, rng) for item in testing.items]
        yield f"{name}: {model.score(pictures, testing.labels):.1%}"


if __name__ == "__main__":
    print_row("Set", "Pictures a class", "Errors, texture", "Errors, LBP and colour", "Ratio")
    for name, public in available(
        sys.argv[1:] or ("kth-tips-grey", "kth-tips-colour", "kth-tips2-a", "fmd")
    ):
        drawn = restricted(public.data, few(public, 5) + few(public, 10))
        results = (
            drawn.accuracies("texture"),
            baselines.scores(drawn, baselines.lbp_svm(drawn.data)),
        )
        for count, (ours, theirs) in zip(
            (5, 10), 1 - np.reshape(results, (2, 2, -1)).swapaxes(0, 1), strict=True
        ):
            print_row(
                name, count, spread(ours), spread(theirs), f"{ours.mean() / theirs.mean():.2f}"
            )
        if name == "kth-tips-grey":
            print_row(name, *robustness(public))
