"""Maps of mosaics, and novelty, on grey KTH-TIPS: python -m experiments.seeing [--tuning]

With --tuning, only the first split's training half is used.
"""

import sys

import numpy as np
from sklearn.metrics import roc_auc_score

import covdesc
from experiments.common import DATA, SETS, print_row, spread

TILE, ROWS, COLUMNS = 160, 3, 4


def mosaics(testing, count):
    """Pictures of random tiles, with each pixel's label."""
    rng, pictures = (
        np.random.default_rng(0),
        [covdesc.read_image(item.source) for item in testing.items],
    )
    large = [row for row, picture in enumerate(pictures) if min(picture.shape[:2]) >= TILE]
    for chosen in rng.choice(large, (count, ROWS, COLUMNS)):
        picture = np.vstack([np.hstack([pictures[i][:TILE, :TILE] for i in row]) for row in chosen])
        y, x = rng.integers(20, size=2)  # So that no grid of cells lines up with the tiles.
        yield picture[y:, x:], testing.labels[chosen].repeat(TILE, 0).repeat(TILE, 1)[y:, x:]


def pixel_accuracies(model, testing, count=12, **options):
    maps = ((model.map(picture, **options), truth) for picture, truth in mosaics(testing, count))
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
    return (
        public.data[rows]
        for rows in (
            (np.delete(training, np.s_[::4]), training[::4]) if tuning else (training, testing)
        )
    )


if __name__ == "__main__":
    training, testing = halves("--tuning" in sys.argv)
    model = covdesc.Classifier().fit(training.items, training.labels)
    print_row("Pixel accuracy on mosaics", spread(pixel_accuracies(model, testing)))
    names = "Novelty, AUROC", "Strangers flagged", "Known items flagged"
    for name, values in zip(names, np.transpose(list(novelty(training, testing))), strict=True):
        print_row(name, spread(values))
