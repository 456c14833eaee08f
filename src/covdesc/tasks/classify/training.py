"""Training: sample, learn the encoder, describe, fit the head."""

from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from covdesc._errors import InputError
from covdesc._runtime.progress import log
from covdesc._words import some_of
from covdesc.data import runs
from covdesc.data.index import DatasetIndex
from covdesc.data.items import Item
from covdesc.data.provenance import Provenance
from covdesc.encoding.descriptors import Part
from covdesc.encoding.store import DescriptorStore
from covdesc.extraction.copies import KnownCopies, augmented_copies
from covdesc.extraction.describing import Describer, extract_to_stores
from covdesc.extraction.recipe import Recipe
from covdesc.extraction.weightings import weightings_for
from covdesc.heads.base import TrainingSet
from covdesc.io.pictures import Pictures
from covdesc.tasks.classify.inspection import Request, fit_inspection
from covdesc.tasks.classify.magnification import usual_lengths
from covdesc.tasks.classify.mixed_sizes import describer_for
from covdesc.tasks.classify.model import Model, Summary


def check_classes(data: DatasetIndex) -> None:
    if len(classes := np.unique(data.labels)) < 2:
        raise InputError(f"there is only one class, {classes.item(0)!r}, and two are needed")


def train_head(
    describer: Describer,
    store: DescriptorStore,
    data: DatasetIndex,
    seed: int,
    request: Request | None,
    known: KnownCopies,
) -> Model:
    recipe = describer.recipe
    names, classes, sizes = np.unique(data.labels, return_inverse=True, return_counts=True)
    # An inspection fails closed, so it must notice a blurred picture or a small spot.
    copies = None if request else partial(augmented_copies, describer, data, seed, known)
    weightings = weightings_for(store.parts, "outliers" if request else "any angle")
    fit = recipe.head.fit(TrainingSet(store, classes, data.groups, weightings, copies), seed)
    held, rule = fit.held_out, None
    if request:
        rule = fit_inspection(request, fit.answers, names, classes[held], data.groups[held])
    accuracy = fit.balanced_accuracy if len(held) else None
    summary = Summary(names.tolist(), sizes.tolist(), data.typical_shape(), seed, accuracy, rule)
    arrays = {
        "encoder": describer.learnt,
        "head": fit.arrays,
        "data": Provenance.of(data).as_arrays(),
    }
    return Model(replace(recipe, head=fit.head), arrays, summary)


def _runs_in(model: Model, store: DescriptorStore, data: DatasetIndex) -> runs.Runs | None:
    if data.fully_grouped:
        return None
    classes = np.searchsorted(model.classes, data.labels)
    found = runs.find_runs(map(model.head.points, store.batches()), classes, data.groups)
    return found if found.suspect else None


def _pruned(model: Model, parts: dict[Part, int], item: Item) -> Model:
    """The model without the covariances that its head gives no weight."""
    recipe, arrays = model.recipe, model.arrays["head"]
    describer = model.describer.limited_to(recipe.head.used_parts(arrays, parts))
    if describer.recipe == recipe:
        return model
    arrays = recipe.head.with_parts(arrays, parts, describer.all([item]).parts)
    return Model(describer.recipe, model.arrays | {"head": arrays}, model.summary)


def train(recipe: Recipe, data: DatasetIndex, seed: int, request: Request | None = None) -> Model:
    """With a `request`, the model also holds a rule for passing and failing items."""
    check_classes(data)
    classes = np.unique(data.labels)
    if request:
        request.check(classes)
    if lone := [c for c in classes.tolist() if np.ptp(data.groups[data.labels == c]) == 0]:
        log.warning("Learnt but not checked, having one item or group each: %s", some_of(lone, 10))
    describer = describer_for(recipe, data, seed)
    (store,) = extract_to_stores(
        [describer], data.items, partial(recipe.head.check_memory, len(data))
    )
    model = train_head(describer, store, data, seed, request, {})
    # A defect that is held out beside a similar picture of it would give too low a threshold.
    if request and (alike := _runs_in(model, store, data)):
        log.warning("%s, which count as one specimen each. %s", alike.in_words(), runs.ADVICE)
        model = train_head(describer, store, replace(data, groups=alike.groups), seed, request, {})
    if (rule := model.summary.inspection) and not rule.defective_specimens:
        raise InputError("a threshold needs defects that can be held out: at least two of a kind")
    if isinstance(recipe.reader, Pictures) and recipe.reader.scale is None:
        model.summary = structs.replace(model.summary, usual_lengths=usual_lengths(data))
    return _pruned(model, store.parts, data.items[0])
