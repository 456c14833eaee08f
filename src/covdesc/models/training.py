"""Training: sample, learn the encoder, describe, fit the head."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.progress import log
from covdesc._words import some_of
from covdesc.data.splits import NEVER_HELD_OUT
from covdesc.data.survey import Survey
from covdesc.encoding.descriptors import Descriptors
from covdesc.encoding.sampling import sample_covariances
from covdesc.media.sources import naming
from covdesc.models.describing import Describer
from covdesc.models.model import Model, Summary
from covdesc.models.recipe import Recipe
from covdesc.spd._stack import Stack


def check_classes(data: Survey) -> None:
    if len(classes := np.unique(data.labels)) < 2:
        raise InputError(f"there is only one class, {classes.item(0)!r}, and two are needed")


def learn_describer(recipe: Recipe, data: Survey, seed: int) -> Describer:
    """Everything before the head, fitted to `data`."""
    recipe = replace(recipe, reader=recipe.reader.settled(data.glances))

    def stacks_of(row: int) -> Iterator[Stack]:
        with naming(data.items[row].name):
            yield from recipe.stacks(data.items[row].source)

    sample = partial(sample_covariances, stacks_of, data.keys().tolist(), seed=seed)
    return Describer(recipe, recipe.encoder.learn(sample, seed))


def train_head(describer: Describer, descriptors: Descriptors, data: Survey, seed: int) -> Model:
    names, classes, sizes = np.unique(data.labels, return_inverse=True, return_counts=True)
    fit = describer.recipe.head.fit(
        descriptors, classes, data.groups, seed, describer.recipe.features.weightings
    )
    checked = (fit.folds != NEVER_HELD_OUT).any()
    accuracy = fit.trial.balanced_accuracy if checked else None
    arrays = {
        "encoder": describer.learnt,
        "head": fit.arrays,
        "data": {"keys": np.sort(data.keys())},
    }
    summary = Summary(names.tolist(), sizes.tolist(), seed, accuracy)
    return Model(replace(describer.recipe, head=fit.settings), arrays, summary)


def train(recipe: Recipe, data: Survey, seed: int) -> Model:
    check_classes(data)
    lone = [
        c for c in np.unique(data.labels).tolist() if np.ptp(data.groups[data.labels == c]) == 0
    ]
    if lone:
        log.warning("Learnt but not checked, having one item or group each: %s", some_of(lone, 10))
    describer = learn_describer(recipe, data, seed)
    return train_head(describer, describer.all(data.items), data, seed)
