"""Training: sample, learn the encoder, describe, fit the head."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.cache import cached, digest_of_arrays
from covdesc._runtime.progress import log
from covdesc._words import some_of
from covdesc.data.items import Item
from covdesc.data.survey import Survey
from covdesc.encoding.sampling import sample_covariances
from covdesc.encoding.shelf import Shelf
from covdesc.heads.fitting import check_head_fits, fit_head
from covdesc.models import inspection
from covdesc.models.describing import Describer, shelve
from covdesc.models.model import Model, Summary
from covdesc.models.recipe import Recipe
from covdesc.spd._stack import Stack


def check_classes(data: Survey) -> None:
    if len(classes := np.unique(data.labels)) < 2:
        raise InputError(f"there is only one class, {classes.item(0)!r}, and two are needed")


def _stacks_of(recipe: Recipe, item: Item) -> Iterator[Stack]:
    try:
        yield from recipe.stacks(item.source)
    except InputError as error:
        raise item.fault(error) from error


def learn_describer(recipe: Recipe, data: Survey, seed: int) -> Describer:
    """Everything before the head, fitted to `data`."""
    reader, shape = recipe.reader.settled(data.glances), data.typical_shape()
    features = recipe.features.settled(math.sqrt(math.prod(shape)) * reader.reduction(shape))
    recipe = replace(recipe, reader=reader, features=features)
    sample = partial(
        sample_covariances, partial(_stacks_of, recipe), data.items, data.keys().tolist(), seed=seed
    )
    purpose = recipe.purpose(f"encoder {seed} {digest_of_arrays({'keys': data.keys()})}")
    return Describer(recipe, cached(purpose, partial(recipe.encoder.learn, sample, seed)))


def train_head(
    describer: Describer,
    shelf: Shelf,
    data: Survey,
    seed: int,
    good: Any = None,
    miss_rate: float = 0,
) -> Model:
    recipe = describer.recipe
    names, classes, sizes = np.unique(data.labels, return_inverse=True, return_counts=True)
    fit = fit_head(recipe.head, shelf, classes, data.groups, seed, recipe.features.weightings)
    rule = None
    if good is not None:
        number = inspection.class_number(names, good)
        chances = fit.trial.calibration(fit.trial.scores)[:, number]
        rule = inspection.set_threshold(
            names.item(number), miss_rate, chances, classes[fit.held_out] == number
        )
    accuracy = fit.trial.balanced_accuracy if len(fit.held_out) else None
    summary = Summary(names.tolist(), sizes.tolist(), data.typical_shape(), seed, accuracy, rule)
    arrays = {
        "encoder": describer.learnt,
        "head": fit.arrays,
        "data": {"keys": np.sort(data.keys())},
    }
    return Model(replace(recipe, head=fit.settings), arrays, summary)


def train(
    recipe: Recipe, data: Survey, seed: int, good: Any = None, miss_rate: float = 0.05
) -> Model:
    """With a `good` class, the model also holds the threshold for a `miss_rate`."""
    check_classes(data)
    classes = np.unique(data.labels)
    if good is not None:
        inspection.check_request(classes, good, miss_rate)
    if lone := [c for c in classes.tolist() if np.ptp(data.groups[data.labels == c]) == 0]:
        log.warning("Learnt but not checked, having one item or group each: %s", some_of(lone, 10))
    describer = learn_describer(recipe, data, seed)
    (shelf,) = shelve([describer], data.items, partial(check_head_fits, recipe.head, len(data)))
    return train_head(describer, shelf, data, seed, good, miss_rate)
