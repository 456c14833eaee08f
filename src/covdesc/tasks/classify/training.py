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
from covdesc.data.index import DatasetIndex
from covdesc.data.items import Item
from covdesc.data.provenance import Provenance
from covdesc.encoding.sampling import sample_covariances
from covdesc.encoding.store import DescriptorStore
from covdesc.extraction.describing import Describer, extract_to_stores
from covdesc.extraction.recipe import Recipe
from covdesc.heads.fitted_svm import Answers
from covdesc.heads.fitting import check_head_fits, fit_head
from covdesc.spd.packed import Stack
from covdesc.tasks.classify.inspection import Request, fit_inspection
from covdesc.tasks.classify.model import Model, Summary


def check_classes(data: DatasetIndex) -> None:
    if len(classes := np.unique(data.labels)) < 2:
        raise InputError(f"there is only one class, {classes.item(0)!r}, and two are needed")


def _stacks_of(recipe: Recipe, item: Item) -> Iterator[Stack]:
    try:
        yield from recipe.stacks(item.source)
    except InputError as error:
        raise item.fault(error) from error


def learn_describer(recipe: Recipe, data: DatasetIndex, seed: int) -> Describer:
    """Everything before the head, fitted to `data`."""
    reader, shape = recipe.reader.resolve(data.infos), data.typical_shape()
    features = recipe.features.resolve(math.sqrt(math.prod(shape)) * reader.reduction(shape))
    recipe = replace(recipe, reader=reader, features=features)
    sample = partial(
        sample_covariances, partial(_stacks_of, recipe), data.items, data.keys().tolist(), seed=seed
    )
    cache_key = recipe.cache_key(f"encoder {seed} {digest_of_arrays({'keys': data.keys()})}")
    return Describer(recipe, cached(cache_key, partial(recipe.encoder.learn, sample, seed)))


def train_head(
    describer: Describer,
    store: DescriptorStore,
    data: DatasetIndex,
    seed: int,
    request: Request | None = None,
) -> Model:
    recipe = describer.recipe
    names, classes, sizes = np.unique(data.labels, return_inverse=True, return_counts=True)
    fit = fit_head(recipe.head, store, classes, data.groups, seed, recipe.features.weightings)
    rule = None
    if request:
        held, contrast = fit.held_out, store[fit.held_out].contrasts()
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


def _runs_in(model: Model, store: DescriptorStore, data: DatasetIndex) -> runs.Runs | None:
    if data.fully_grouped:
        return None
    classes = np.searchsorted(model.classes, data.labels)
    found = runs.find_runs(map(model.svm.points, store.batches()), classes, data.groups)
    return found if found.suspect else None


def train(recipe: Recipe, data: DatasetIndex, seed: int, request: Request | None = None) -> Model:
    """With a `request`, the model also holds a rule for passing and failing items."""
    check_classes(data)
    classes = np.unique(data.labels)
    if request:
        request.check(classes)
    if lone := [c for c in classes.tolist() if np.ptp(data.groups[data.labels == c]) == 0]:
        log.warning("Learnt but not checked, having one item or group each: %s", some_of(lone, 10))
    describer = learn_describer(recipe, data, seed)
    (store,) = extract_to_stores(
        [describer], data.items, partial(check_head_fits, recipe.head, len(data))
    )
    model = train_head(describer, store, data, seed, request)
    # Defects that are held out beside their own look-alikes would vouch for too low a threshold.
    if request and (alike := _runs_in(model, store, data)):
        log.warning("%s, which count as one specimen each. %s", alike.in_words(), runs.ADVICE)
        model = train_head(describer, store, replace(data, groups=alike.groups), seed, request)
    if (rule := model.summary.inspection) and not rule.defective_specimens:
        raise InputError("a threshold needs defects that can be held out: at least two of a kind")
    return model
