"""Cross-validation and test sets. Nothing is fitted on an item that is scored."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.progress import log, track
from covdesc._types import Array, Floats, Ints
from covdesc._words import counted, some_of
from covdesc.data.duplicates import link_near_duplicates
from covdesc.data.items import UNGROUPED, Dataset
from covdesc.data.links import Links
from covdesc.data.splits import NEVER_HELD_OUT, assign_folds
from covdesc.data.survey import Survey, survey
from covdesc.encoding.shelf import Shelf
from covdesc.evaluation.scores import Evaluation
from covdesc.evaluation.splitting import run_splits
from covdesc.models.model import Model
from covdesc.models.recipe import Recipe
from covdesc.models.training import check_classes, train


def _evaluation(
    protocol: str, model: Model, tested: Survey, chances: Floats, folds: Ints, shelf: Shelf | None
) -> Evaluation:
    order = np.argsort(tested.positions)
    tested, truth = tested[order], np.searchsorted(model.classes, tested.labels[order])
    answers = truth, chances[order], folds[order], tested.groups
    return Evaluation(protocol, model, tested.items, *answers, _shelf=shelf and shelf[order])


def cross_validate(
    recipe: Recipe, data: Dataset, count: int, seed: int, skip_bad: bool
) -> Evaluation:
    if count < 2:
        raise InputError(f"cross-validation needs at least 2 folds, not {count}")
    found = survey(data, recipe.reader, skip_bad)
    check_classes(found)
    classes, codes = np.unique(found.labels, return_inverse=True)
    folds = assign_folds(codes, found.groups, min(count, len(found)), seed)
    if not len(held := np.flatnonzero(folds != NEVER_HELD_OUT)):
        raise InputError(
            "nothing can be held out: a class needs two items that are not duplicates or grouped"
        )
    if untested := np.setdiff1d(classes, found.labels[held]).tolist():
        log.warning("Not scored, having one item or group each: %s", some_of(untested, 10))
    splits = [
        (np.flatnonzero(folds != f), np.flatnonzero(folds == f)) for f in range(folds.max() + 1)
    ]
    outcomes = track(run_splits([recipe], found, splits, seed), "Folds", len(splits))
    model, first, shelf = next(outcomes)
    chances = np.zeros((len(found), len(classes)))
    for (_, testing), answers in zip(splits, [first, *(a for _, a, _ in outcomes)], strict=True):
        chances[testing] = answers
    protocol = f"{len(splits)}-fold cross-validation"
    return _evaluation(protocol, model, found[held], chances[held], folds[held], shelf[held])


def _refuse_seen(test: Survey, seen: Sequence[bool] | Array, what: str) -> None:
    if names := sorted(item.name for item, known in zip(test.items, seen, strict=True) if known):
        raise InputError(
            f"the test set holds {counted(len(names), 'item')} {what}, so its score would flatter: "
            f"{some_of(names, 5)}. Remove or --exclude them"
        )


def _in_type_of(classes: Array, test: Survey) -> Survey:
    """Folder names are text, but a model that was trained in Python may have numbers for labels."""
    known = {str(label): label for label in classes.tolist()}
    if unknown := sorted({str(label) for label in test.labels.tolist()} - set(known)):
        raise InputError(f"the test set has classes that training lacks: {some_of(unknown, 10)}")
    return replace(test, labels=np.array([known[str(label)] for label in test.labels.tolist()]))


def _score(model: Model, test: Survey, protocol: str) -> Evaluation:
    chances = model.probabilities(test.items)
    return _evaluation(protocol, model, test, chances, np.zeros(len(test), int), None)


def score_model(model: Model, data: Dataset, skip_bad: bool) -> Evaluation:
    test = _in_type_of(model.classes, survey(data, model.recipe.reader, skip_bad))
    _refuse_seen(
        test, np.isin(test.keys(), model.arrays["data"]["keys"]), "that the model trained on"
    )
    return _score(model, test, "a saved model on a test set")


def train_and_test(
    recipe: Recipe, data: Dataset, test: Dataset, seed: int, skip_bad: bool
) -> Evaluation:
    training = survey(data, recipe.reader, skip_bad)
    testing = _in_type_of(np.unique(training.labels), survey(test, recipe.reader, skip_bad))
    _refuse_seen(testing, np.isin(testing.keys(), training.keys()), "also in the training set")
    testing = _without_relatives(data, training, test, testing)
    return _score(train(recipe, training, seed), testing, "a separate test set")


def _without_relatives(data: Dataset, training: Survey, test: Dataset, testing: Survey) -> Survey:
    """The test items that share no group with training items or, without groups, resemble none."""
    if data.groups is not None and test.groups is not None:
        named = [group for group in data.groups.tolist() if not str(group).startswith(UNGROUPED)]
        related, how = np.isin(test.groups[testing.positions], named), "in a group of"
    else:
        links = Links(len(training) + len(testing))
        labels = np.append(training.labels, testing.labels)
        link_near_duplicates(training.glances + testing.glances, labels, links)
        ours, theirs = np.split(links.groups(), [len(training)])
        related, how = np.isin(theirs, ours), "near-duplicates of"
    if related.all():
        raise InputError(f"all test items are {how} training items, so their score would flatter")
    if names := sorted(testing.items[row].name for row in np.flatnonzero(related)):
        log.warning("Not scored, being %s training items: %s", how, some_of(names, 5))
    return testing[np.flatnonzero(~related)]
