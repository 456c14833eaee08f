"""Segmentation as an entry in the table of tasks."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from covdesc._errors import InputError
from covdesc._stage import AUTO
from covdesc.data.annotated import has_annotations, has_test_part, read_annotated
from covdesc.data.flat_colours import MAX_CLASSES
from covdesc.data.items import Dataset, Item
from covdesc.data.provenance import Provenance
from covdesc.extraction.catalogue import DENSE_PRESETS
from covdesc.extraction.recipe import Recipe, make_dense_recipe
from covdesc.store.model_file import SavedModel
from covdesc.tasks.base import Data, Options, Task, Text
from covdesc.tasks.maps.label_map import LabelMap
from covdesc.tasks.segment import text
from covdesc.tasks.segment.model import Model, Summary
from covdesc.tasks.segment.protocols import cross_validate, score_model
from covdesc.tasks.segment.scores import SegmentationScores
from covdesc.tasks.segment.training import LabelledPictures, train


def _refuse_inspection(options: Options) -> None:
    if options.good is not None or options.miss_rate is not None:
        raise InputError("a good class and a miss rate are for classification, not segmentation")


def _read(
    data: Data, options: Options, check: Callable[[list[Path]], None]
) -> tuple[Recipe, LabelledPictures]:
    _refuse_inspection(options)
    recipe = make_dense_recipe(options.recipe, options.settings)
    found = read_annotated(data, "train", options.include, options.exclude)
    check(found.paths())
    return recipe, LabelledPictures.read(found, recipe.reader, options)


class Segmentation(Task[Model]):
    def suits(self, data: Data, options: Options) -> bool:
        if isinstance(data, Dataset):
            return data.annotations is not None
        # A manifest may label both pictures and pixels, and then the options decide.
        classifies = options.good is not None or options.recipe not in (
            AUTO,
            "deep",
            *DENSE_PRESETS,
        )
        return options.recipe in tuple(DENSE_PRESETS) or (not classifies and has_annotations(data))

    def train(self, data: Data, options: Options, check: Callable[[list[Path]], None]) -> Model:
        return train(*_read(data, options, check), options.seed)

    def restore(self, saved: SavedModel) -> Model:
        summary = msgspec.convert(saved.summary, Summary)
        classes, colours = summary.legend.classes, summary.legend.colours
        lengths = {
            len(classes),
            len(set(classes)),
            len(summary.class_pixels),
            len(colours or classes),
        }
        if (
            len(lengths) > 1
            or not 2 <= len(classes) <= MAX_CLASSES
            or np.array(classes).tolist() != classes
            or not all(0 <= level < 256 for colour in colours or () for level in colour)
        ):
            raise InputError("its classes are malformed")
        if "jets" not in saved.recipe.branches:
            raise InputError("its recipe does not label pixels")
        Provenance.from_arrays(saved.arrays["data"])
        return Model(saved.recipe, saved.arrays, summary)

    def estimator(self, model: Model) -> Any:
        # The commands never come here, and so start without importing scikit-learn.
        from covdesc.tasks.segment.segmenter import Segmenter

        settings, seed = model.recipe.settings(), model.summary.seed
        return Segmenter(model.recipe.name, settings=settings, random_state=seed)._adopt(model)

    def evaluate(
        self, data: Data, test: Data | None, folds: int, options: Options
    ) -> SegmentationScores:
        recipe, training = _read(data, options, lambda _: None)
        if test is None and not has_test_part(data):
            return cross_validate(recipe, training, folds, options.seed)
        return self.score(
            train(recipe, training, options.seed), data if test is None else test, options
        )

    def score(self, model: Model, data: Data, options: Options) -> SegmentationScores:
        _refuse_inspection(options)
        return score_model(model, LabelledPictures.for_testing(data, model, options))

    def label_map(
        self, model: Model, item: Item, window: int | None, scale: float | None
    ) -> LabelMap:
        if window is not None or scale is not None:
            raise InputError("a segmentation model takes no window or scale")
        model.recipe.check_weights()
        return model.label_map(item)

    def formatter(self, model: Model, top: int, timed: bool) -> text.AreaFormatter:
        return text.AreaFormatter(model.classes.tolist())

    def training_text(self, model: Model, seconds: float) -> Text:
        return text.of_training(model, seconds)

    def model_text(self, model: Model) -> Text:
        return text.of_model(model)

    def scores_text(self, scores: SegmentationScores) -> Text:
        return text.of_scores(scores)
