"""Maps of mosaics, and novelty, on grey KTH-TIPS: python -m experiments.seeing [--tuning]

With --tuning, only the first split's training half is used.
"""

import sys

import numpy as np
from sklearn.metrics import roc_auc_score

import covdesc
from experiments.common import DATA, SETS, print_row, spread

TILE, ROWS, COLUMNS = 160, 3, 4


def square_tiles(rng):
    """Each pixel's tile. The corner is cut, so that no grid lines up with the tiles."""
    y, x = rng.integers(20, size=2)
    tiles = np.arange(ROWS * COLUMNS).reshape(ROWS, COLUMNS)
    return tiles.repeat(TILE, 0).repeat(TILE, 1)[y:, x:]


def wavy_tiles(rng):
    """The same, with every border bent by up to 20 pixels."""
    y, x = np.indices((ROWS * TILE, COLUMNS * TILE))
    phases = rng.uniform(0, 2 * np.pi, 2)
    down, across = y + 20 * np.sin(x / 30 + phases[0]), x + 20 * np.sin(y / 30 + phases[1])
    rows, columns = (down // TILE).clip(0, ROWS - 1), (across // TILE).clip(0, COLUMNS - 1)
    return (rows * COLUMNS + columns).astype(int)


def mosaics(testing, layout, count):
    """Pictures of random tiles, with each pixel's label."""
    rng = np.random.default_rng(0)
    pictures = [covdesc.read_image(item.source) for item in testing.items]
    whole = [row for row, picture in enumerate(pictures) if min(picture.shape[:2]) >= 200]
    for chosen in rng.choice(whole, (count, ROWS * COLUMNS)):
        tiles = layout(rng)
        picture = np.empty((*tiles.shape, 3), np.float32)
        for tile, row in enumerate(chosen):
            y, x = np.nonzero(tiles == tile)
            picture[y, x] = pictures[row][y - y.min(), x - x.min()]
        yield picture, testing.labels[chosen][tiles]


def pixel_accuracies(model, testing, layout):
    maps = ((model.map(picture), truth) for picture, truth in mosaics(testing, layout, 12))
    return [np.mean(found.classes[found.labels] == truth) for found, truth in maps]


def novelty(training, testing):
    """With each class left out: AUROC, and the shares of strangers and known items flagged."""
    for label in np.unique(training.labels):
        known, strange = training[np.flatnonzero(training.labels != label)], testing.labels == label
        model = covdesc.Classifier().fit(known.items, known.labels)
        scores = np.array([answer.novelty for answer in model.iter_predict(testing.items)])
        yield (
            roc_auc_score(strange, scores),
            np.mean(scores[strange] > 1),
            np.mean(scores[~strange] > 1),
        )


def halves(tuning):
    public = SETS["kth-tips-grey"](DATA / "kth-tips-grey")
    training, testing = public.splits[0]
    if tuning:
        training, testing = np.delete(training, np.s_[::4]), training[::4]
    return public.data[training], public.data[testing]


if __name__ == "__main__":
    training, testing = halves("--tuning" in sys.argv)
    model = covdesc.Classifier().fit(training.items, training.labels)
    for name, layout in ("square", square_tiles), ("wavy", wavy_tiles):
        print_row(f"Pixels right, {name} tiles", spread(pixel_accuracies(model, testing, layout)))
    for side in 100, 64:
        crops = [covdesc.read_image(item.source)[:side, :side] for item in testing.items]
        print_row(f"Crops of {side} pixels", spread([model.score(crops, testing.labels)]))
    names = "Novelty, AUROC", "Strangers flagged", "Known items flagged"
    for name, values in zip(names, np.transpose(list(novelty(training, testing))), strict=True):
        print_row(name, spread(values))
