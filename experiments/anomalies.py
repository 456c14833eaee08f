"""Anomaly detection on five public sets, beside the saved results of anomalib's models.

python -m experiments.anomalies [--deep] [--tuning] [--counts N...] [--peers FOLDER] [--sets SET...]
"""

import argparse
import logging
from collections import defaultdict
from pathlib import Path

import numpy as np

import covdesc
from covdesc.evaluation.ranking import PixelHistograms, picture_auroc, pixel_scores
from covdesc.io.resizing import resize
from experiments.anomaly_sets import COUNTS, SETS
from experiments.common import DATA, print_row


def pictures_of(samples):
    return [sample.picture for sample in samples]


def fitted(samples, recipe="auto"):
    groups = [sample.part for sample in samples]
    return covdesc.AnomalyDetector(recipe).fit(pictures_of(samples), groups=groups)


def measures(scores, maps, samples):
    """The picture AUROC, pixel AUROC and AUPRO."""
    defective = np.array([sample.mask is not None for sample in samples])
    groups = np.unique([sample.part for sample in samples], return_inverse=True)[1]
    histograms = [PixelHistograms.of(m, s.mask) for m, s in zip(maps, samples, strict=True)]
    found = picture_auroc(np.asarray(scores), defective, groups), *pixel_scores(histograms, groups)
    return dict(zip(("AUROC", "Pixel AUROC", "AUPRO"), (f.value for f in found), strict=True))


def ours(training, test, recipe):
    detector = fitted(training, recipe)
    found = [detector.explain(sample.picture) for sample in test]
    failed = np.array([not one.verdict.passed for one in found])
    defective = np.array([sample.mask is not None for sample in test])
    maps = (one.scores() - detector.threshold_ for one in found)
    rates = {"False rejects": failed[~defective].mean(), "Missed": 1 - failed[defective].mean()}
    return measures([one.verdict.score for one in found], maps, test) | rates


def theirs(path, test):
    with np.load(path) as saved:
        scores, maps = saved["scores"], saved["maps"]
    maps = (maps - np.median(maps)) / maps.std()
    full = (
        resize(m[..., None], *s.picture.shape[:2])[..., 0] for m, s in zip(maps, test, strict=True)
    )
    return measures(scores, full, test)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deep", action="store_true")
    parser.add_argument("--tuning", action="store_true", help="score the tuning half")
    parser.add_argument("--counts", nargs="+", type=int, default=COUNTS)
    parser.add_argument("--peers", type=Path, help="score these results instead of covdesc")
    parser.add_argument("--sets", nargs="+", default=[n for n in SETS if (DATA / n).is_dir()])
    options, table = parser.parse_args(), defaultdict(lambda: defaultdict(list))
    recipe = "deep" if options.deep else "auto"
    for name in options.sets:
        for product in SETS[name](DATA / name):
            test = product.tuning if options.tuning else product.test
            for count in options.counts:
                if options.peers:
                    paths = sorted(options.peers.glob(f"*-{name}-{product.name}-{count}.npz"))
                    found = {path.name.split("-")[0]: theirs(path, product.test) for path in paths}
                else:
                    found = {recipe: ours(product.first(count), test, recipe)}
                for method, values in found.items():
                    for measure, value in values.items():
                        table[measure, -count, method][name].append(value)
    print_row("Measure", "Good pictures", "Method", *options.sets, "Mean")
    for (measure, count, method), row in sorted(table.items()):
        means = [100 * np.mean(row[name]) for name in options.sets]
        print_row(measure, -count, method, *(f"{m:.1f}" for m in (*means, np.mean(means))))


if __name__ == "__main__":
    logging.getLogger("covdesc").setLevel(logging.ERROR)
    main()
