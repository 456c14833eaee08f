"""Training: sample, learn the encoder, describe, fit the head."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.cache import cached, digest_of_arrays
from covdesc._runtime.progress import log
from covdesc._words import some_of
from covdesc.data import runs
from covdesc.data.items import Item
from covdesc.data.provenance import Provenance
from covdesc.data.survey import Survey
from covdesc.encoding.sampling import sample_covariances
from covdesc.encoding.shelf import Shelf
from covdesc.heads.fitting import check_head_fits, fit_head
from covdesc.heads.machine import Answers
from covdesc.models.describing import Describer, shelve
from covdesc.models.inspection import Request, fit_inspection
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
    describer: Describer, shelf: Shelf, data: Survey, seed: int, request: Request | None = None
) -> Model:
    recipe = describer.recipe
    names, classes, sizes = np.unique(data.labels, return_inverse=True, return_counts=True)
    fit = fit_head(recipe.head, shelf, classes, data.groups, seed, recipe.features.weightings)
    rule = None
    if request:
        held, contrast = fit.held_out, shelf[fit.held_out].contrasts()
        assert contrast is not None
        answers = Answers(fit.trial.calibration(fit.trial.scores), fit.novelty, contrast)
        rule = fit_inspection(request, answers, names, classes[held], data.groups[held])
    accuracy = fit.trial.balanced_accuracy if len(fit.held_out) else None
    summary = Summary(names.tolist(), sizes.tolist(), data.typical_shape(), seed, accuracy, rule)
    arrays = {
        "encoder": describer.learnt,
        "head": fit.arrays,
        "data": Provenance.of(data).as_arrays(),
    }
    return Model(replace(recipe, head=fit.settings), arrays, summary)


def _runs_in(model: Model, shelf: Shelf, data: Survey) -> runs.Runs | None:
    if data.fully_grouped:
        return None
    classes = np.searchsorted(model.classes, data.labels)
    found = runs.find_runs(map(model.machine.points, shelf.batches()), classes, data.groups)
    return found if found.suspect else None


def train(recipe: Recipe, data: Survey, seed: int, request: Request | None = None) -> Model:
    """With a `request`, the model also holds a rule for passing and failing items."""
    check_classes(data)
    classes = np.unique(data.labels)
    if request:
        request.check(classes)
    if lone := [c for c in classes.tolist() if np.ptp(data.groups[data.labels == c]) == 0]:
        log.warning("Learnt but not checked, having one item or group each: %s", some_of(lone, 10))
    describer = learn_describer(recipe, data, seed)
    (shelf,) = shelve([describer], data.items, partial(check_head_fits, recipe.head, len(data)))
    model = train_head(describer, shelf, data, seed, request)
    # Defects that are held out beside their own look-alikes would vouch for too low a threshold.
    if request and (alike := _runs_in(model, shelf, data)):
        log.warning("%s, which count as one specimen each. %s", alike.in_words(), runs.ADVICE)
        model = train_head(describer, shelf, replace(data, groups=alike.groups), seed, request)
    if (rule := model.summary.inspection) and not rule.defective_specimens:
        raise InputError("a threshold needs defects that can be held out: at least two of a kind")
    return model
