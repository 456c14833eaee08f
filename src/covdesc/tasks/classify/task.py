"""Classification as an entry in the table of tasks."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from covdesc._errors import InputError
from covdesc.data.folders import split_folders
from covdesc.data.index import index_dataset
from covdesc.data.items import Dataset, Item
from covdesc.data.loading import as_dataset
from covdesc.data.provenance import Provenance
from covdesc.extraction.recipe import Recipe, recipe_and_data
from covdesc.store.model_file import SavedModel
from covdesc.tasks.base import Data, Options, Task, Text
from covdesc.tasks.classify import text
from covdesc.tasks.classify.inspection import class_number, request_for
from covdesc.tasks.classify.mapping import map_picture
from covdesc.tasks.classify.model import Model, Summary
from covdesc.tasks.classify.protocols import cross_validate, score_model, train_and_test
from covdesc.tasks.classify.scores import Evaluation
from covdesc.tasks.classify.training import train
from covdesc.tasks.maps.label_map import LabelMap


def _check_labels(data: Data, options: Options) -> None:
    if options.unlabelled is not None or getattr(data, "annotations", None):
        raise InputError("masks, strokes and unlabelled pixels are for segmentation")


def _read(data: Data, options: Options) -> tuple[Recipe, Dataset]:
    _check_labels(data, options)
    return recipe_and_data(options.recipe, options.settings, data, options.include, options.exclude)


def _read_test(data: Data, recipe: Recipe, options: Options) -> Dataset:
    _check_labels(data, options)
    return as_dataset(data, recipe.reader.kind, "test", options.include, options.exclude)


class Classification(Task[Model]):
    def train(self, data: Data, options: Options, check: Callable[[list[Path]], None]) -> Model:
        request = request_for(options.good, options.miss_rate)
        recipe, labelled = _read(data, options)
        check(labelled.paths())
        index = index_dataset(labelled, recipe.reader, options.skip_bad)
        return train(recipe, index, options.seed, request)

    def restore(self, saved: SavedModel) -> Model:
        summary = msgspec.convert(saved.summary, Summary)
        classes, sizes, rule = summary.classes, summary.class_sizes, summary.inspection
        if len(set(classes)) != len(sizes) or len(classes) != len(sizes) or len(classes) < 2:
            raise InputError("its classes are malformed")
        if (
            np.array(classes).tolist() != classes
            or (rule and rule.good not in classes)
            or min(*summary.typical_shape, *(summary.usual_lengths or ())) < 1
        ):
            raise InputError("its summary is malformed")
        if saved.recipe.reader.dense:
            raise InputError("its recipe labels pixels")
        Provenance.from_arrays(saved.arrays["data"])
        model = Model(saved.recipe, saved.arrays, summary)
        model.describer.coder  # noqa: B018 (building it checks the encoder's arrays)
        return model

    def estimator(self, model: Model) -> Any:
        # The commands never come here, and so start without importing scikit-learn.
        from covdesc.tasks.classify.classifier import Classifier

        recipe, summary = model.recipe, model.summary
        classifier = Classifier(recipe.name, settings=recipe.settings(), random_state=summary.seed)
        if rule := summary.inspection:
            classifier.set_params(good=rule.good, miss_rate=rule.miss_rate)
        return classifier._adopt(model)

    def evaluate(self, data: Data, test: Data | None, folds: int, options: Options) -> Evaluation:
        request = request_for(options.good, options.miss_rate)
        recipe, training = _read(data, options)
        if request:
            request.check(np.unique(training.labels))
        if test is None and not isinstance(data, Dataset) and Path(data).is_dir():
            test = data if split_folders(Path(data)) else None
        shared = options.seed, options.skip_bad, request
        if test is None:
            scores = cross_validate(recipe, training, folds, *shared)
        else:
            scores = train_and_test(recipe, training, _read_test(test, recipe, options), *shared)
        return scores.inspecting(options.good)

    def score(self, model: Model, data: Data, options: Options) -> Evaluation:
        if (good := options.good) is not None:
            class_number(model.classes, good)
        elif rule := model.summary.inspection:
            good = rule.good
        test = _read_test(data, model.recipe, options)
        return score_model(model, test, options.skip_bad).inspecting(good)

    def label_map(
        self, model: Model, item: Item, window: int | None, scale: float | None
    ) -> LabelMap:
        return map_picture(model, item, window, scale)

    def formatter(self, model: Model, top: int, timed: bool) -> text.PredictionFormatter:
        return text.PredictionFormatter(model.summary, min(top, len(model.classes)), timed)

    def training_text(self, model: Model, seconds: float) -> Text:
        return text.of_training(model, seconds)

    def model_text(self, model: Model) -> Text:
        return text.of_model(model)

    def scores_text(self, scores: Evaluation) -> Text:
        return text.of_scores(scores)
