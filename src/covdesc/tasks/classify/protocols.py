"""Cross-validation and test sets. Nothing is fitted on an item that is scored."""

from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.progress import log, track
from covdesc._types import Array, Ints
from covdesc._words import counted, percent, some_of
from covdesc.data import runs
from covdesc.data.index import DatasetIndex, index_dataset
from covdesc.data.items import Dataset, Item
from covdesc.data.provenance import Provenance
from covdesc.data.splits import NEVER_HELD_OUT, assign_folds
from covdesc.encoding.descriptors import Descriptors
from covdesc.encoding.store import DescriptorStore
from covdesc.extraction.describing import extract_to_stores
from covdesc.extraction.recipe import Recipe
from covdesc.heads.base import Answers
from covdesc.tasks.classify.inspection import Inspection, Request
from covdesc.tasks.classify.magnification import describe_with_scale
from covdesc.tasks.classify.model import Model
from covdesc.tasks.classify.scores import Evaluation
from covdesc.tasks.classify.splitting import Described, run_splits
from covdesc.tasks.classify.training import check_classes, train


def _evaluation(
    protocol: str,
    model: Model,
    rules: list[Inspection | None],
    tested: DatasetIndex,
    answers: Answers,
    folds: Ints,
    store: DescriptorStore,
) -> Evaluation:
    """Items are put back in the order in which they were given. There is a rule for each fold."""
    order = np.argsort(tested.positions)
    tested, truth = tested[order], np.searchsorted(model.classes, tested.labels[order])
    return Evaluation(
        protocol,
        model,
        tested.items,
        truth,
        answers.probabilities[order],
        folds[order],
        tested.groups,
        _answers=answers[order],
        _rules=rules,
        _store=store[order],
    )


def _over_folds(
    recipe: Recipe,
    found: DatasetIndex,
    count: int,
    seed: int,
    request: Request | None,
    known: Described,
) -> tuple[Evaluation, DescriptorStore]:
    """The scores, and the first fold's descriptors of all items."""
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
    outcomes = track(
        run_splits([recipe], found, splits, seed, request, known), "Folds", len(splits)
    )
    model, first, store = next(outcomes)
    rules, parts = [model.summary.inspection], [first]
    for other, answers, _ in outcomes:
        rules.append(other.summary.inspection)
        parts.append(answers)
    answers = Answers.joined(parts)[np.argsort(np.concatenate([rows for _, rows in splits]))]
    protocol = f"{len(splits)}-fold cross-validation"
    scores = _evaluation(protocol, model, rules, found[held], answers, folds[held], store[held])
    return scores, store


def cross_validate(
    recipe: Recipe, data: Dataset, count: int, seed: int, skip_bad: bool, request: Request | None
) -> Evaluation:
    if count < 2:
        raise InputError(f"cross-validation needs at least 2 folds, not {count}")
    found = index_dataset(data, recipe.reader, skip_bad)
    check_classes(found)
    known: Described = {}
    scores, store = _over_folds(recipe, found, count, seed, request, known)
    if found.fully_grouped:
        return scores
    points = map(scores.model.head.points, store.batches())
    alike = runs.find_runs(points, np.unique(found.labels, return_inverse=True)[1], found.groups)
    if not alike.suspect:
        return scores
    by_runs, _ = _over_folds(
        recipe, replace(found, groups=alike.groups), count, seed, request, known
    )
    caution = (
        f"{alike.in_words()}, as frames of a clip do, so the folds keep each run whole. Splitting "
        f"them gives a balanced accuracy of {percent(scores.balanced_accuracy)}, which cannot be "
        f"trusted. {runs.ADVICE}."
    )
    return replace(by_runs, cautions=(caution,))


def _in_type_of(classes: Array, test: DatasetIndex) -> DatasetIndex:
    """Folder names are text, but a model that was trained in Python may have numbers for labels."""
    known = {str(label): label for label in classes.tolist()}
    if unknown := sorted({str(label) for label in test.labels.tolist()} - set(known)):
        raise InputError(f"the test set has classes that training lacks: {some_of(unknown, 10)}")
    return replace(test, labels=np.array([known[str(label)] for label in test.labels.tolist()]))


def _runs_shared_with_training(
    model: Model, test: DatasetIndex, store: DescriptorStore
) -> tuple[str, ...]:
    """A caution, if most test items lie in runs that the model's own descriptors lie in."""
    if test.fully_grouped or (references := model.head.references()) is None:
        return ()
    points, classes = references
    alike = runs.find_runs(
        chain([points], map(model.head.points, store.batches())),
        np.append(classes, np.searchsorted(model.classes, test.labels)),
        np.append(np.arange(len(points)), len(points) + test.groups),
    )
    share = np.isin(alike.groups[len(points) :], alike.groups[: len(points)]).mean()
    if share < runs.MOSTLY:
        return ()
    return (
        f"{share:.0%} of the test items lie in runs of similar items with training items, as "
        "frames of a clip do. If those show the same specimens, the score cannot be trusted.",
    )


def _as_predicted(model: Model, item: Item) -> list[Descriptors]:
    return [describe_with_scale(model, item)[0]]


def _score(
    model: Model, test: DatasetIndex, related: tuple[Array, str], protocol: str
) -> Evaluation:
    """Without the relatives of training items, and then with them."""
    model.recipe.check_weights()
    is_related, how = related
    (store,) = extract_to_stores(
        [model.describer], test.items, lambda _: None, partial(_as_predicted, model)
    )
    answers = Answers.joined([model.head.answers(batch) for batch in store.batches()])

    def over(rows: Ints) -> Evaluation:
        rules, folds = [model.summary.inspection], np.zeros(len(rows), int)
        return _evaluation(protocol, model, rules, test[rows], answers[rows], folds, store[rows])

    rows = np.flatnonzero(~is_related)
    cautions = _runs_shared_with_training(model, test[rows], store[rows])
    if not is_related.any():
        return replace(over(rows), cautions=cautions)
    left_out = f"Left out: {counted(is_related.sum(), 'test item')}, being {how} training items."
    whole = over(np.arange(len(test)))
    return replace(over(rows), cautions=(left_out, *cautions), with_copies=whole)


def score_model(model: Model, data: Dataset, skip_bad: bool) -> Evaluation:
    test = _in_type_of(model.classes, index_dataset(data, model.recipe.reader, skip_bad))
    provenance = Provenance.from_arrays(model.arrays["data"])
    scores = _score(model, test, provenance.related(test), "a saved model on a test set")
    if provenance.signatures or model.recipe.reader.kind == "clip":
        return scores
    caution = (
        "This model, of format 1, recognises only exact copies of its training pictures. The score "
        "cannot be trusted if the test set holds others."
    )
    return replace(scores, cautions=(*scores.cautions, caution))


def train_and_test(
    recipe: Recipe, data: Dataset, test: Dataset, seed: int, skip_bad: bool, request: Request | None
) -> Evaluation:
    training = index_dataset(data, recipe.reader, skip_bad)
    testing = _in_type_of(np.unique(training.labels), index_dataset(test, recipe.reader, skip_bad))
    related = Provenance.of(training).related(testing)
    return _score(train(recipe, training, seed, request), testing, related, "a separate test set")
