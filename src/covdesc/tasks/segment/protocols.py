"""Scoring segmentation by cross-validation, or on a test set."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.progress import track
from covdesc._types import Array, Ints
from covdesc._words import counted, some_of
from covdesc.data.pixel_labels import UNLABELLED
from covdesc.data.provenance import Provenance
from covdesc.data.splits import numbered
from covdesc.extraction.recipe import Recipe
from covdesc.io.rasters import Raster
from covdesc.io.resizing import nearest
from covdesc.tasks.segment.holding_out import GAP, NEVER, InnerFolds, deal
from covdesc.tasks.segment.model import Model
from covdesc.tasks.segment.scores import Example, SegmentationScores, confusion_of, mean_iou_of
from covdesc.tasks.segment.training import LabelledPictures, train

_EXAMPLES, _EXAMPLE_SIDE = 12, 520
_MAX_FOLDS = 250


@dataclass
class _Tally:
    """The confusion of each picture so far, and the worst pictures."""

    data: LabelledPictures
    confusions: dict[int, Ints] = field(default_factory=dict)
    examples: list[Example] = field(default_factory=list)

    def add(self, row: int, raster: Raster, truth: Array, answer: Array) -> Ints:
        confusion = confusion_of(truth, answer, len(self.data.legend.classes))
        if confusion.any():
            self.confusions[row], small = confusion, raster.preview(_EXAMPLE_SIDE)
            reduced = (nearest(labels, *small.shape[:2]) for labels in (truth, answer))
            self.examples.append(
                Example(self.data.index.items[row].name, mean_iou_of(confusion), small, *reduced)
            )
            self.examples = sorted(self.examples, key=lambda found: found.mean_iou)[:_EXAMPLES]
        return confusion

    def score(self, model: Model, rows: Ints) -> Ints:
        def confusion(row: int) -> Ints:
            found = model.label_map(self.data.index.items[row])
            return self.add(row, found.raster, self.data.labels[row].indices(), found.labels)

        return np.asarray(sum(map(confusion, track(rows.tolist(), "Scoring", len(rows)))))

    def scores(
        self, protocol: str, model: Model, folds: Sequence[Ints], *cautions: str
    ) -> SegmentationScores:
        data, items = self.data, self.data.index.items
        rows = sorted(self.confusions, key=lambda row: items[row].name)
        confusions = np.array([self.confusions[row] for row in rows])
        boxed = any(labels.boxed for labels in data.labels)
        if boxed:
            cautions += ("The labels are boxes, so outlines that are tighter count as errors.",)
        elif not data.complete:
            cautions += (
                "Only labelled pixels are scored. Strokes avoid borders and doubtful places, so "
                "the IoU over whole pictures will be lower, and area fractions cannot be checked.",
            )
        if unscored := model.classes[~confusions.sum(axis=(0, 2)).astype(bool)].tolist():
            cautions += (f"Not scored, for lack of held-out labels: {some_of(unscored, 10)}.",)
        names, ious = [items[row].name for row in rows], [mean_iou_of(c) for c in folds if c.any()]
        complete = data.complete and not boxed
        return SegmentationScores(
            protocol, model, names, confusions, ious, complete, self.examples, cautions
        )


def _within_pictures(
    recipe: Recipe, data: LabelledPictures, count: int, seed: int
) -> SegmentationScores:
    rng, unit = np.random.default_rng(seed), "tiles" if data.complete else "strokes"
    split = InnerFolds.of_tiles if data.complete else InnerFolds.of_strokes
    inner, classes = [split(own, count, rng) for own in data.labels], len(data.legend.classes)
    answers, folds, model = [np.zeros(own.shape, np.uint8) for own in data.labels], [], None
    for fold in track(range(count), "Folds", count):
        if not any((own.folds == fold).any() for own in inner):
            continue
        rest = replace(data, labels=[own.training_labels(fold) for own in inner])
        if not rest.counts().any():
            raise InputError(
                f"nothing is left to train on beyond {GAP} pixels from the held-out {unit}"
            )
        model = train(recipe, rest, seed, data.complete)
        confusion = np.zeros((classes, classes), np.int64)
        for item, own, answer in zip(data.index.items, inner, answers, strict=True):
            found, held = model.label_map(item).labels, own.folds == fold
            # What is never held out is not scored, but the report shows it.
            np.copyto(answer, found, where=held | (own.folds == NEVER))
            confusion += confusion_of(own.labels.indices()[held], found[held], classes)
        folds.append(confusion)
    if model is None:
        raise InputError("nothing can be held out: paint at least two separate strokes of a class")
    tally = _Tally(data)
    for row, (own, answer) in enumerate(zip(inner, answers, strict=True)):
        truth = np.where(own.folds == NEVER, UNLABELLED, own.labels.indices())
        tally.add(row, model.recipe.reader.read(data.index.items[row].source), truth, answer)
    caution = f"Training and test {unit} come from the same specimen, so another may score lower."
    return tally.scores(
        f"{len(folds)}-fold cross-validation over whole {unit}", model, folds, caution
    )


def cross_validate(
    recipe: Recipe, data: LabelledPictures, count: int, seed: int
) -> SegmentationScores:
    if count < 2:
        raise InputError(f"cross-validation needs at least 2 folds, not {count}")
    groups = numbered(data.index.groups)
    counts = np.zeros((groups.max() + 1, len(data.legend.classes)), np.int64)
    np.add.at(counts, groups, data.counts())
    # Holding out whole groups says little unless two classes each occur in several.
    if np.sum(np.count_nonzero(counts, axis=0) > 1) < 2:
        return _within_pictures(recipe, data, min(count, _MAX_FOLDS), seed)
    count, tally, confusions = min(count, len(counts)), _Tally(data), []
    folds = deal(counts, count, np.random.default_rng(seed))[groups]
    for fold in track(range(count), "Folds", count):
        model = train(recipe, data[np.flatnonzero(folds != fold)], seed)
        confusions.append(tally.score(model, np.flatnonzero(folds == fold)))
    unit = "group" if len(counts) < len(groups) else "picture"
    lone = model.classes[np.count_nonzero(counts, axis=0) == 1].tolist()
    cautions = [
        f"In one {unit} only, and so unknown when it is held out: {some_of(lone, 10)}."
    ] * bool(lone)
    return tally.scores(f"{count}-fold cross-validation by {unit}", model, confusions, *cautions)


def score_pictures(model: Model, test: LabelledPictures, *cautions: str) -> SegmentationScores:
    tally = _Tally(test)
    return tally.scores(
        "test set", model, [tally.score(model, np.arange(len(test.labels)))], *cautions
    )


def score_model(model: Model, test: LabelledPictures) -> SegmentationScores:
    """Training pictures are left out, unless only strokes on them were learnt from."""
    provenance = Provenance.from_arrays(model.arrays["data"])
    related = np.any(list(provenance.relatives(test.index).values()), axis=0)
    if not (pictures := int(related.sum())):
        return score_pictures(model, test)
    if test.complete and not model.summary.complete:
        caution = f"The model learnt from strokes on {counted(pictures, 'test picture')}."
        return score_pictures(model, test, caution)
    _, how = provenance.related(test.index, "Left out")
    caution = f"Left out {counted(pictures, 'picture')}, being {how} training pictures."
    return score_pictures(model, test[np.flatnonzero(~related)], caution)
