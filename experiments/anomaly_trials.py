"""What an anomaly detector must and must not react to, and what defective pictures add.

python -m experiments.anomaly_trials {changes,patches,contamination,update,defects,tile} [--tuning]
"""

import argparse
import logging
from collections import defaultdict

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import data

import covdesc
from covdesc._words import percent
from covdesc.evaluation.ranking import picture_auroc
from covdesc.tasks.base import interval_text
from experiments.anomalies import fitted, pictures_of
from experiments.anomaly_sets import SETS, magnetic_tile_samples
from experiments.common import DATA, print_row

_WRONG = data.astronaut, data.camera, data.brick, data.coins, data.moon, data.text, data.cell


def _as_bytes(values):
    return np.rint(values).clip(0, 255).astype(np.uint8)


def _blurred(picture, sigma):
    return ndimage.gaussian_filter(picture, (sigma, sigma, 0)[: picture.ndim])


def _shifted(picture, share):
    """A part moves over its plain background, and a surface loses a strip."""
    steps = [round(share * side) for side in picture.shape[:2]]
    if picture[:8, :8].std() > 0:
        return picture[steps[0] :, steps[1] :]
    margins = [(steps[0], 0), (steps[1], 0), (0, 0)][: picture.ndim]
    return np.pad(picture, margins, "maximum")[: len(picture), : picture.shape[1]]


def _wrong(picture, k):
    image = Image.fromarray(_WRONG[k % len(_WRONG)]()).convert("L" if picture.ndim == 2 else "RGB")
    return np.asarray(image.resize(picture.shape[1::-1]))


def _noise(picture, k):
    return _as_bytes(np.random.default_rng(k).normal((8, 128, 250)[k % 3], 2, picture.shape))


CHANGES = {
    "Unchanged": lambda p, _: p,
    "Exposure x0.6": lambda p, _: _as_bytes(p * 0.6),
    "Exposure x1.2": lambda p, _: _as_bytes(p * 1.2),
    "Shifted by 1%": lambda p, _: _shifted(p, 0.01),
    "Shifted by 3%": lambda p, _: _shifted(p, 0.03),
    "Blank, with sensor noise": _noise,
    "Blurred, sigma 3": lambda p, _: _blurred(p, 3),
    "Another picture": _wrong,
}


def _split(samples):
    return [s for s in samples if s.mask is None], [s for s in samples if s.mask is not None]


def _auroc(detector, test):
    defective = np.array([sample.mask is not None for sample in test])
    scores = detector.decision_function(pictures_of(test))
    return picture_auroc(scores, defective, np.arange(len(test))).value


def changes(product, test, _):
    """The share of good pictures that fail after each change."""
    detector, good = fitted(product.training), _split(test)[0]
    good = pictures_of(good[:: 1 + len(good) // 60])
    return {
        name: detector.predict([change(p, k) for k, p in enumerate(good)]).mean()
        for name, change in CHANGES.items()
    }


def _patched(picture, k):
    """A soft patch over about 5% of a picture is blurred, darker, or of another contrast."""
    (height, width), values = picture.shape[:2], picture.astype(np.float32)
    ys, xs = np.ogrid[:height, :width]
    y, x = np.random.default_rng(k).uniform(0.25, 0.75, 2) * (height, width)
    share = np.exp(-((((ys - y) ** 2 + (xs - x) ** 2) / (0.017 * height * width)) ** 2))
    if k % 4 < 2:
        change = (0.5, -0.45)[k % 4] * (values - _blurred(values, 6))
    else:
        change = _blurred(values, 1) - values if k % 4 == 2 else -0.2 * values
    return _as_bytes(values + (change.T * share.T).T)


def patches(product, test, _):
    """The picture AUROC for faint, broad changes that are made in good pictures."""
    detector, good = fitted(product.training), _split(test)[0]
    good = pictures_of(good[:: 1 + len(good) // 40])
    changed = [_patched(good[k % len(good)], k) for k in range(48)]
    scores = detector.decision_function(good + changed)
    rows = np.arange(len(scores))
    return {"AUROC": picture_auroc(scores, rows >= len(good), rows).value}


def contamination(product, test, other):
    """One in twenty of the training pictures is defective."""
    bad = _split(other)[1]
    bad = bad[:: max(1, len(bad) // 3)][: max(1, len(product.training) // 20)]
    clean, dirty = fitted(product.training), fitted([*product.training, *bad])
    planted = {f"item {len(product.training) + k}" for k in range(len(bad))}
    missed = (1 - d.predict(pictures_of(_split(test)[1])).mean() for d in (clean, dirty))
    return {
        "AUROC, clean": _auroc(clean, test),
        "AUROC, contaminated": _auroc(dirty, test),
        **dict(zip(("Missed, clean", "Missed, contaminated"), missed, strict=True)),
        "Planted pictures named": len(planted & set(dirty.suspects_)) / len(planted),
    }


def update(product, test, other):
    """The ten good pictures of the other half that score highest are accepted."""
    detector = covdesc.AnomalyDetector(false_reject_rate=0.2).fit(pictures_of(product.training))
    spare, (good, bad) = pictures_of(_split(other)[0]), map(pictures_of, _split(test))
    added, found = [spare[k] for k in np.argsort(-detector.decision_function(spare))[:10]], {}
    for when in "before", "after":
        found[f"Those pictures fail, {when}"] = detector.predict(added).mean()
        found[f"False rejects, {when}"] = detector.predict(good).mean()
        found[f"Missed, {when}"] = 1 - detector.predict(bad).mean()
        detector.partial_fit(added)
    return dict(sorted(found.items(), reverse=True))


def _box_of(mask):
    ys, xs = np.nonzero(mask)
    return [(xs.min(), ys.min(), np.ptp(xs) + 1, np.ptp(ys) + 1)]


def defects(product, test, other):
    """The picture AUROC with up to 20 defective pictures of the other half."""
    bad = _split(other)[1]
    samples = [*product.training, *bad[:: 1 + len(bad) // 21]]
    masks, groups = [s.mask for s in samples], [s.part for s in samples]
    labels = {
        "Unmarked": {"y": [mask is not None for mask in masks]},
        "With boxes": {"boxes": [None if mask is None else _box_of(mask) for mask in masks]},
        "With masks": {"masks": masks},
    }
    found = {"Good pictures only": _auroc(fitted(product.training), test)}
    for name, given in labels.items():
        detector = covdesc.AnomalyDetector().fit(pictures_of(samples), groups=groups, **given)
        found[name] = _auroc(detector, test)
    return found


def tile(tuning):
    """Five folds by tile over the whole set, or over the parts that were open to tuning."""
    samples = magnetic_tile_samples(DATA / "magnetic-tile")[0]
    if tuning:
        (product,) = SETS["magnetic-tile"](DATA / "magnetic-tile")
        hidden = {sample.part for sample in product.test}
        samples = [sample for sample in samples if sample.part not in hidden]
    masks = [np.zeros(s.picture.shape, bool) if s.mask is None else s.mask for s in samples]
    pictures = covdesc.Dataset.of_masks(pictures_of(samples), masks, [s.part for s in samples])
    scores = covdesc.evaluate(pictures, task="anomaly")
    for name, value, interval in (
        ("AUROC", scores.auroc.value, scores.auroc.interval),
        ("AUPRO", scores.aupro.value, scores.aupro.interval),
        ("False rejects", scores.false_rejects.rate, scores.false_rejects.interval),
        ("Missed", scores.missed.rate, scores.missed.interval),
    ):
        print_row(name, percent(value), interval_text(interval))
    print_row("False rejects at 10% missed", f"{scores.false_rejects_for(0.1):.1%}")


TRIALS = {trial.__name__: trial for trial in (changes, patches, contamination, update, defects)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=[*TRIALS, "tile"])
    parser.add_argument("--tuning", action="store_true", help="use nothing of the test half")
    parser.add_argument("--sets", nargs="+", default=[n for n in SETS if (DATA / n).is_dir()])
    options, table = parser.parse_args(), defaultdict(lambda: defaultdict(list))
    if options.trial == "tile":
        return tile(options.tuning)
    for name in options.sets:
        for product in SETS[name](DATA / name):
            halves = product.test, product.tuning
            if options.tuning:
                parts = list(dict.fromkeys(sample.part for sample in product.tuning))
                halves = [[s for s in product.tuning if s.part in parts[k::2]] for k in range(2)]
            if all(map(all, map(_split, halves))):
                for row, value in TRIALS[options.trial](product, *halves).items():
                    table[row][name].append(value)
    print_row("", *options.sets)
    for row, values in table.items():
        print_row(row, *(f"{100 * np.mean(values[name]):.1f}" for name in options.sets))
    return None


if __name__ == "__main__":
    logging.getLogger("covdesc").setLevel(logging.ERROR)
    main()
