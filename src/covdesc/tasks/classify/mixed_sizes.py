"""Training on pictures of several sizes: one factor for all, or each reduced to `max_side`.

The first suits one camera with several fields of view, and the second suits several cameras. They
are compared on a sample, by how much nearer each picture lies to its own class than to another.
"""

import math
from dataclasses import replace

import numpy as np
from msgspec import structs

from covdesc.data.index import DatasetIndex
from covdesc.extraction.describing import Describer, learn_describer
from covdesc.extraction.recipe import Recipe
from covdesc.extraction.weightings import weightings_for
from covdesc.heads.spaces import SquaredDistances
from covdesc.io.pictures import Pictures

_TOLERANCE = 1.25
_SAMPLE = 40
"""Of the pictures that the two rules treat differently, and as many of the others."""
_MAX_SIDE = 4096


def _margin(describer: Describer, sample: DatasetIndex) -> float:
    descriptors = describer.all(sample.items)
    weighting = next(iter(weightings_for(descriptors.parts)), None)
    points = describer.recipe.head.embedding(descriptors, weighting)(descriptors)
    squares = SquaredDistances(points).among() + 1e-12
    squares[sample.groups[:, None] == sample.groups] = np.inf
    is_own = sample.labels[:, None] == sample.labels
    own, other = (np.where(mask, squares, np.inf).min(axis=1) for mask in (is_own, ~is_own))
    scored = np.isfinite(own + other)
    return float(np.log(other[scored] / own[scored]).sum())


def describer_for(recipe: Recipe, data: DatasetIndex, seed: int) -> Describer:
    """`learn_describer`, with the rule for sizes that suits the labels if that was left open."""
    each, given = learn_describer(recipe, data, seed), recipe.reader
    reader = each.recipe.reader
    if not isinstance(given, Pictures) or given.scale or given.max_side is not None:
        return each
    typical = reader.reduction(data.typical_shape())
    ratios = np.array([reader.reduction(info.shape) / typical for info in data.infos])
    if not (differs := abs(np.log(ratios)) > math.log(_TOLERANCE)).any():
        return each
    # Steps of an eighth of an octave let folds share their descriptors.
    scale = 2 ** (round(8 * math.log2(typical)) / 8)
    uniform = structs.replace(reader, scale=scale, max_side=_MAX_SIDE)
    alike = learn_describer(replace(recipe, reader=uniform), data, seed)
    sample = data[np.concatenate([np.flatnonzero(mask)[:_SAMPLE] for mask in (differs, ~differs)])]
    return max(each, alike, key=lambda describer: _margin(describer, sample))
