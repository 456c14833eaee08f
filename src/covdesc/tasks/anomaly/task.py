"""Anomaly detection as an entry in the table of tasks."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from covdesc._errors import InputError
from covdesc._runtime.progress import log
from covdesc._stage import AUTO
from covdesc.data.annotated import Part, has_test_part
from covdesc.data.defects import has_only_good, read_inspected
from covdesc.data.provenance import Provenance
from covdesc.extraction.catalogue import ANOMALY_PRESETS
from covdesc.extraction.recipe import check_anomaly_recipe, make_anomaly_recipe
from covdesc.io.reader import Reader
from covdesc.store.model_file import SavedModel
from covdesc.tasks.anomaly import text
from covdesc.tasks.anomaly.model import Model, Summary
from covdesc.tasks.anomaly.pictures import Pictures
from covdesc.tasks.anomaly.protocols import cross_validate, score_model
from covdesc.tasks.anomaly.scores import AnomalyScores
from covdesc.tasks.anomaly.threshold import checked_rate
from covdesc.tasks.anomaly.training import train
from covdesc.tasks.anomaly.updating import accept
from covdesc.tasks.base import Data, Options, Task, Text


def _read(
    data: Data,
    part: Part,
    reader: Reader,
    options: Options,
    check: Callable[[list[Path]], None] = lambda _: None,
) -> Pictures:
    if options.miss_rate is not None or options.unlabelled is not None:
        raise InputError(
            "anomaly detection takes a false-reject rate, and no miss rate or unlabelled value"
        )
    found, defective = read_inspected(data, part, options.good, options.include, options.exclude)
    check(found.paths())
    return Pictures.read(found, defective, reader, options.skip_bad)


class AnomalyDetection(Task[Model]):
    def suits(self, data: Data, options: Options) -> bool:
        if options.recipe in tuple(ANOMALY_PRESETS) or options.false_reject_rate is not None:
            return True
        is_open = options.recipe in (AUTO, "deep") and options.miss_rate is None
        return is_open and has_only_good(data)

    def _train(self, data: Data, options: Options, check: Callable[[list[Path]], None]) -> Model:
        recipe = make_anomaly_recipe(options.recipe, options.settings)
        rate = checked_rate(options.false_reject_rate)
        return train(
            recipe, _read(data, "train", recipe.reader, options, check), rate, options.seed
        )

    def train(self, data: Data, options: Options, check: Callable[[list[Path]], None]) -> Model:
        model = self._train(data, options, check)
        if caution := model.summary.rule.caution:
            log.warning("%s", caution)
        return model

    def update(
        self, model: Model, data: Data, options: Options, check: Callable[[list[Path]], None]
    ) -> Model:
        model.recipe.check_weights()
        return accept(model, _read(data, "train", model.recipe.reader, options, check))

    def restore(self, saved: SavedModel) -> Model:
        summary = msgspec.convert(saved.summary, Summary)
        rule = summary.rule
        if not (
            math.isfinite(rule.threshold + rule.typical + rule.tail)
            and min(rule.largest, rule.tail) > 0
        ):
            raise InputError("its threshold is malformed")
        checked_rate(rule.false_reject_rate)
        check_anomaly_recipe(saved.recipe)
        Provenance.from_arrays(saved.arrays["data"])
        return Model(saved.recipe, saved.arrays, summary)

    def estimator(self, model: Model) -> Any:
        # The commands never come here, and so start without importing scikit-learn.
        from covdesc.tasks.anomaly.detector import AnomalyDetector

        rate, seed = model.summary.rule.false_reject_rate, model.summary.seed
        return AnomalyDetector(
            model.recipe.name,
            false_reject_rate=rate,
            settings=model.recipe.settings(),
            random_state=seed,
        )._adopt(model)

    def evaluate(
        self, data: Data, test: Data | None, folds: int, options: Options
    ) -> AnomalyScores:
        if test is not None or has_test_part(data):
            model = self._train(data, options, lambda _: None)
            return self.score(model, data if test is None else test, options)
        recipe = make_anomaly_recipe(options.recipe, options.settings)
        rate = checked_rate(options.false_reject_rate)
        return cross_validate(
            recipe, _read(data, "train", recipe.reader, options), folds, rate, options.seed
        )

    def score(self, model: Model, data: Data, options: Options) -> AnomalyScores:
        return score_model(model, _read(data, "test", model.recipe.reader, options))

    def formatter(self, model: Model, top: int, timed: bool) -> text.VerdictFormatter:
        return text.VerdictFormatter(model.summary.rule.threshold)

    def training_text(self, model: Model, seconds: float) -> Text:
        return text.of_training(model, seconds)

    def model_text(self, model: Model) -> Text:
        caution = model.summary.rule.caution
        return [*text.of_model(model), *([f"{caution}."] if caution else [])]

    def scores_text(self, scores: AnomalyScores) -> Text:
        return text.of_scores(scores)
