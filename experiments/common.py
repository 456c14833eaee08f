"""Where the data sets are, and how results are printed."""

import os
from functools import partial
from pathlib import Path

import numpy as np

from covdesc import datasets, read_dataset
from covdesc.data.splits import assign_folds

DATA = Path(os.environ.get("COVDESC_DATA", "data"))
DOCS = Path(__file__).parents[1] / "docs"


def magnetic_tile(folder):
    """Five folds by tile, from the set's manifest."""
    data = read_dataset(folder / "magnetic-tile.csv")
    folds = assign_folds(np.unique(data.labels, return_inverse=True)[1], data.groups, 5, 0)
    return datasets.PublicSet(
        data, [(np.flatnonzero(folds != f), np.flatnonzero(folds == f)) for f in range(5)]
    )


def per_class(labels, count, seed):
    """The rows of a random draw of at most `count` items of each class."""
    rng = np.random.default_rng(seed)
    rows = [rng.permutation(np.flatnonzero(labels == label))[:count] for label in np.unique(labels)]
    return np.sort(np.concatenate(rows))


def drawn(folder, training, testing=None):
    """Five draws from a folder of classes. Each is tested on the rest, or on some of the rest."""
    data, splits = read_dataset(folder), []
    for seed in range(1, 6):
        rest = np.setdiff1d(np.arange(len(data)), own := per_class(data.labels, training, seed))
        splits.append((own, rest[per_class(data.labels[rest], testing, seed)]))
    return restricted(data, splits)


def restricted(data, splits):
    """The set without the items that no split uses, so that they are not described."""
    used = np.unique(np.concatenate([rows for split in splits for rows in split]))
    splits = [tuple(np.searchsorted(used, rows) for rows in split) for split in splits]
    return datasets.PublicSet(data[used], splits)


SETS = {
    "eurosat": partial(drawn, training=50, testing=200),
    "dtd-10": partial(drawn, training=40),
    "usptex": partial(drawn, training=3),
    "magnetic-tile": magnetic_tile,
    "eth-80": datasets.eth80,
    "coil-100": datasets.coil100,
    "fmd": datasets.fmd,
    "uiuc": datasets.uiuc,
    "kth-tips-grey": partial(datasets.kth_tips, grey=True),
    "kth-tips-colour": datasets.kth_tips,
    "kth-tips2-a": datasets.kth_tips2a,
    "dyntex++": datasets.dyntex_plus_plus,
    "ucsd-traffic": datasets.ucsd_traffic,
}


def available(names, splits=None):
    """Each named set that lies under COVDESC_DATA, with all its splits or the first few."""
    for name in names:
        if (DATA / name).is_dir():
            public = SETS[name](DATA / name)
            yield name, datasets.PublicSet(public.data, public.splits[:splits])
        else:
            print_row(name, f"not measured: there is no {DATA / name}")


def spread(scores):
    """The mean in percent, with the standard deviation over splits if there are several."""
    deviation = f" ± {100 * np.std(scores, ddof=1):.1f}" if len(scores) > 1 else ""
    return f"{100 * np.mean(scores):.{1 if deviation else 2}f}{deviation}"


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
