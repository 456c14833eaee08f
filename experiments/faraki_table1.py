"""Faraki's Table 1: python -m experiments.faraki_table1 [SET...]

Every split learns its own codebooks. One pass over the items then finds each covariance and its
logarithm once, and encodes it under all of them. The vectors wait on disk for their SVMs.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from covdesc._runtime.pool import for_each
from covdesc.encoding.descriptors import Descriptors
from covdesc.encoding.vlad import sums_by_label
from covdesc.models.recipe import make_recipe, recipe_and_data
from covdesc.models.training import learn_describer, train_head
from covdesc.spd._spectral import logarithms
from experiments.common import available, print_row, spread

PAPER = {
    "fmd": (55.4, 56.5),
    "uiuc": (43.4, 60.1),
    "kth-tips-grey": ("99.1 in colour", "99.5 in colour"),
    "kth-tips2-a": (71.4, 76.1),
    "dyntex++": (89.2, 92.9),
}
ENCODERS = ("vlad-le", "evlad")
PICTURES_ON_DISK = 8200


def _encode_under_all(describers, items, folder):
    coders, recipe = [describer.coder for describer in describers], describers[0].recipe
    example = describers[0](items[0])
    shape = len(items), example.values.size
    outs = [
        np.memmap(Path(folder, str(i)), np.float32, "w+", shape=shape) for i in range(len(coders))
    ]
    words = [logarithms(coder.codebook.words).values for coder in coders]

    def encode(row):
        totals = [0] * len(coders)
        for stack in recipe.stacks(items[row].source):
            logs = logarithms(stack)
            for i, coder in enumerate(coders):
                nearest = coder.codebook.nearest(stack if coder.codebook.metric.is_curved else logs)
                totals[i] += sums_by_label(logs.values, nearest, words[i])
        for out, coder, total in zip(outs, coders, totals, strict=True):
            out[row] = coder.finalise(total)["residuals"].ravel()

    for_each(encode, range(len(items)))
    return [Descriptors(np.asarray(out), example.parts) for out in outs]


def accuracies(public):
    """By split and encoder."""
    preset = (
        "video" if recipe_and_data("auto", None, public.data)[0].reader.kind == "clip" else "evlad"
    )
    recipes = [make_recipe(preset, {"encoder": encoder}) for encoder in ENCODERS]
    found, splits = public.surveyed(recipes[0])
    scores, at_once = [], max(1, PICTURES_ON_DISK // len(found))
    for first in range(0, len(splits), at_once):
        jobs = [(recipe, *split) for split in splits[first : first + at_once] for recipe in recipes]
        describers = [learn_describer(recipe, found[training], 0) for recipe, training, _ in jobs]
        with tempfile.TemporaryDirectory() as folder:
            encoded = _encode_under_all(describers, found.items, folder)
            for describer, vectors, (_, training, testing) in zip(
                describers, encoded, jobs, strict=True
            ):
                model = train_head(describer, vectors[training], found[training], 0)
                best = model.machine.scores(vectors[testing]).argmax(axis=1)
                scores.append(np.mean(model.classes[best] == found.labels[testing]))
                print(
                    f"{describer.recipe.settings()['encoder']} {scores[-1]:.3f}",
                    file=sys.stderr,
                    flush=True,
                )
    return np.reshape(scores, (-1, len(ENCODERS)))


if __name__ == "__main__":
    print_row("Set", "VLAD-LE, paper", "vlad-le", "E-VLAD, paper", "evlad")
    for name, public in available(sys.argv[1:] or PAPER):
        flat, extrinsic = accuracies(public).T
        theirs = PAPER.get(name, ("", ""))
        print_row(name, theirs[0], spread(flat), theirs[1], spread(extrinsic))
