"""Accuracy under a changed camera: python -m experiments.drift [--recipe NAME] [SET...]

The changes are made with Pillow and SciPy, not with the augmentations that training uses.
"""

import argparse
from io import BytesIO

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

import covdesc
from experiments.baselines import rgb
from experiments.common import available, per_class, print_row


def _image(values):
    return Image.fromarray(np.rint(values).clip(0, 255).astype(np.uint8))


def _nearer(image, rng):
    width, height = image.size
    box = width // 6, height // 6, width - width // 6, height - height // 6
    return image.crop(box).resize(image.size, Image.BICUBIC)


def _further(image, rng):
    return image.resize([round(side / 1.5) for side in image.size], Image.LANCZOS)


def _compressed(image, rng):
    image.save(file := BytesIO(), "JPEG", quality=50)
    return Image.open(file).convert("RGB")


CHANGES = {
    "Nearer": _nearer,
    "Further": _further,
    "Blur": lambda image, rng: _image(gaussian_filter(np.asarray(image, float), (1, 1, 0))),
    "JPEG": _compressed,
    "Noise": lambda image, rng: _image(image + rng.normal(0, 4, (*image.size[::-1], 3))),
    "Exposure": lambda image, rng: _image(np.asarray(image) * 0.6),
    "Cast": lambda image, rng: _image(np.asarray(image) * (1.08, 1, 0.88)),
}
TRAINING = {"fmd": 25, "kth-tips-grey": 5, "kth-tips2-a": None, "dtd-10": None}
"""Pictures of each class, where that is fewer than the set's own splits have."""


def accuracies(recipe, training, testing):
    """Unchanged, and then under each change."""
    model = covdesc.Classifier(recipe).fit(training.items, training.labels, training.groups)
    rng, found = np.random.default_rng(0), []
    for change in (lambda image, _: image), *CHANGES.values():
        pictures = (np.asarray(change(rgb(item), rng)) for item in testing.items)
        found.append(np.mean([p.label for p in model.iter_predict(pictures)] == testing.labels))
    return 100 * np.array(found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=TRAINING)
    parser.add_argument("--recipe", default="texture")
    parser.add_argument("--splits", type=int, default=4)
    parser.add_argument("--tested", type=int, default=40, help="pictures of each class")
    arguments = parser.parse_args()
    print_row("Set", "Unchanged", *CHANGES, "Mean loss", "Worst loss")
    for name, public in available(arguments.sets, arguments.splits):
        rows = []
        for seed, (training, testing) in enumerate(public.splits):
            training, testing = public.data[training], public.data[testing]
            training = training[per_class(training.labels, TRAINING.get(name), seed)]
            testing = testing[per_class(testing.labels, arguments.tested, seed)]
            rows.append(accuracies(arguments.recipe, training, testing))
        found = np.mean(rows, axis=0)
        losses = found[0] - found[1:]
        print_row(name, *(f"{value:.1f}" for value in (*found, losses.mean(), losses.max())))
