"""Folds for segmentation: of whole pictures or, within one, of whole strokes or tiles."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from covdesc._types import Array, Ints
from covdesc.data.pixel_labels import UNLABELLED, PixelLabels

GAP = 16
"""Labels within so many pixels of held-out ones are left out of training."""
NEVER = 255

_TILES_PER_FOLD, _LEAST_TILE = 3, 6 * GAP


def deal(counts: Ints, folds: int, rng: np.random.Generator) -> Ints:
    """A fold for each row of class counts. Rare classes are dealt first, to spread them."""
    present = counts > 0
    rarity = np.where(
        present, present.sum(axis=0) * present.shape[1] + np.arange(present.shape[1]), np.inf
    )
    order = np.lexsort((rng.random(len(counts)), rarity.min(axis=1)))
    return np.asarray(order.argsort() % folds)


@dataclass(frozen=True)
class InnerFolds:
    """The fold of each pixel of one picture, or `NEVER`."""

    labels: PixelLabels
    folds: Array

    @classmethod
    def of_tiles(cls, labels: PixelLabels, count: int, rng: np.random.Generator) -> Self:
        side = max(_LEAST_TILE, math.sqrt(math.prod(labels.shape) / (_TILES_PER_FOLD * count)))
        down, across = (np.arange(n) * max(1, round(n / side)) // n for n in labels.shape)
        tiles = rng.permutation((down[-1] + 1) * (across[-1] + 1)).reshape(down[-1] + 1, -1)
        return cls(labels, (tiles % count).astype(np.uint8)[down][:, across])

    @classmethod
    def of_strokes(cls, labels: PixelLabels, count: int, rng: np.random.Generator) -> Self:
        """A class's only stroke is never held out, since the class cannot be learnt without it."""
        from scipy.ndimage import label

        indices, folds = labels.indices(), np.full(labels.shape, NEVER, np.uint8)
        for k in np.flatnonzero(labels.counts[:UNLABELLED]):
            strokes, found = label(inside := indices == k, np.ones((3, 3)))
            if found > 1:
                folds[inside] = ((rng.permutation(found) + k) % min(count, found))[
                    strokes[inside] - 1
                ]
        return cls(labels, folds)

    def training_labels(self, fold: int) -> PixelLabels:
        from scipy.ndimage import maximum_filter

        near = maximum_filter(self.folds == fold, 2 * GAP + 1)
        return PixelLabels.of(np.where(near, UNLABELLED, self.labels.indices()), self.labels.boxed)
