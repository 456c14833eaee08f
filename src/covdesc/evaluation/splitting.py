"""Training on many splits of one set, while describing each item once."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

import numpy as np

from covdesc._runtime.pool import spans
from covdesc._runtime.progress import track
from covdesc._types import Floats, Ints
from covdesc.data.survey import Survey
from covdesc.encoding.shelf import Shelf
from covdesc.heads.fitting import check_head_fits
from covdesc.models.describing import Describer, shelve
from covdesc.models.model import Model
from covdesc.models.recipe import Recipe
from covdesc.models.training import learn_describer, train_head

_ON_DISK = 12 << 30
_ROWS_AT_ONCE = 256


def _shareable(describer: Describer) -> object:
    recipe = describer.recipe
    return recipe.reader, recipe.features, recipe.regions, recipe.encoder.learns or recipe.encoder


def _shelves(describers: list[Describer], data: Survey, training: int) -> Iterator[Shelf]:
    """One for each. A pass finds an item's covariances, and encodes them under many codebooks."""
    for alike in (list(group) for _, group in groupby(describers, _shareable)):
        check = partial(check_head_fits, alike[0].recipe.head, training)
        if not alike[0].recipe.encoder.learns:
            yield from shelve(alike[:1], data.items, check) * len(alike)
            continue
        size = len(data) * alike[0].all(data.items[:1]).values.nbytes
        for part in spans(len(alike), max(1, _ON_DISK // size)):
            yield from shelve(alike[part], data.items, check)


def run_splits(
    recipes: Sequence[Recipe], data: Survey, splits: Sequence[tuple[Ints, Ints]], seed: int
) -> Iterator[tuple[Model, Floats, Shelf]]:
    """For each (training, test) split and then each recipe: a model, its probabilities for the
    test items, and its descriptors of all items."""
    jobs = [(recipe, *split) for split in splits for recipe in recipes]
    describers = [
        learn_describer(recipe, data[training], seed)
        for recipe, training, _ in track(jobs, "Preparing splits", len(jobs))
    ]
    shelves = _shelves(describers, data, max(len(training) for training, _ in splits))
    for (_, training, testing), describer, shelf in zip(jobs, describers, shelves, strict=True):
        model = train_head(describer, shelf[training], data[training], seed)
        batches = (shelf[testing[part]].loaded() for part in spans(len(testing), _ROWS_AT_ONCE))
        chances = np.concatenate([model.machine.probabilities(batch) for batch in batches])
        yield model, chances, shelf
