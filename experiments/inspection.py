"""Whether the promised rates hold: python -m experiments.inspection [misses] [novelty]"""

import sys
import tempfile

import numpy as np
from scipy.ndimage import gaussian_filter

import covdesc
from covdesc.data.splits import assign_folds
from experiments.common import available, print_row, spread


def misses(cache):
    """A 5% miss rate on 20 splits of magnetic tile that keep each tile on one side."""
    for _, public in available(["magnetic-tile"]):
        data, classes = public.data, np.unique(public.data.labels, return_inverse=True)[1]
        for parts in 2, 4:
            rows = []
            for seed in range(20):
                held = assign_folds(classes, data.groups, parts, seed) == 0
                training, test = data[np.flatnonzero(~held)], data[np.flatnonzero(held)]
                model = covdesc.Classifier(good="Free", cache=cache)
                model.fit(training.items, training.labels, training.groups)
                scores = covdesc.evaluate(test, model=model, cache=cache)
                defects = [i.source for i in test[np.flatnonzero(test.labels != "Free")].items]
                blurred = (gaussian_filter(covdesc.read_image(p)[..., 0], 1) for p in defects)
                passed = np.mean([answer.passed for answer in model.iter_predict(blurred)])
                missed = scores.missed
                rows.append(
                    (missed.rate, missed.wrong / missed.items, passed, scores.false_rejects.rate)
                )
            print_row(f"1 tile in {parts} tested", *map(spread, np.transpose(rows)))


def novelty(cache):
    """Flagged items of two known classes, and of the others, in a split's test part."""
    for name, public in available(["kth-tips-grey", "fmd", "kth-tips2-a"]):
        data, rng = public.data[public.splits[0][1]], np.random.default_rng(0)
        for recipe, each in ((r, n) for r in ("texture", "object") for n in (2, 5, 20)):
            rows = []
            for _ in range(100):
                pair = rng.choice(np.unique(data.labels), 2, replace=False)
                own = [rng.permutation(np.flatnonzero(data.labels == label)) for label in pair]
                training = data[np.concatenate([rows[:each] for rows in own])]
                known = np.concatenate([rows[-10:] for rows in own])
                others = rng.choice(np.flatnonzero(~np.isin(data.labels, pair)), 20)
                model = covdesc.Classifier(recipe, cache=cache).fit(training.items, training.labels)
                answers = (model.iter_predict(data[part].items) for part in (known, others))
                rows.append([np.mean([answer.novel for answer in found]) for found in answers])
            print_row(
                name, recipe, each, *(f"{100 * share:.1f}" for share in np.mean(rows, axis=0))
            )


if __name__ == "__main__":
    for experiment in sys.argv[1:] or ["misses", "novelty"]:
        with tempfile.TemporaryDirectory() as folder:
            {"misses": misses, "novelty": novelty}[experiment](folder)
