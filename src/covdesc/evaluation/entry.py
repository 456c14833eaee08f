"""`covdesc.evaluate`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.files import PathLike
from covdesc._runtime.resources import Resources
from covdesc._seeds import seed_of
from covdesc._stage import AUTO
from covdesc.data.folders import split_folders
from covdesc.data.items import Dataset
from covdesc.data.loading import as_dataset
from covdesc.evaluation.protocols import cross_validate, score_model, train_and_test
from covdesc.evaluation.scores import Evaluation
from covdesc.extraction.recipe import recipe_and_data
from covdesc.tasks.classify.inspection import class_number, request_for
from covdesc.tasks.classify.storage import load_model

if TYPE_CHECKING:
    from covdesc.tasks.classify.classifier import Classifier


def evaluate(
    data: Dataset | PathLike,
    *,
    test: Dataset | PathLike | None = None,
    model: "Classifier | PathLike | None" = None,
    recipe: str = AUTO,
    settings: Mapping[str, Any] | None = None,
    folds: int = 5,
    good: Any = None,
    miss_rate: float | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    skip_bad: bool = False,
    n_jobs: int | None = None,
    cache: PathLike | None = None,
    scheduler: Any = None,
    random_state: int | None = 0,
) -> Evaluation:
    """Score a recipe or a model on `data`: a folder of classes, a manifest or a `Dataset`.

    By default this cross-validates, keeping groups or near-duplicates together. With `test`, or a
    folder that has `train/` and `test/` inside, it trains on the one and scores the other. With
    `model`, it scores that model on `data`. Test items that duplicate training items are left out,
    and `Evaluation.with_copies` has the scores with them. `good` names the class that passes
    inspection, at a `miss_rate` of 0.05 by default. The other options are those of `Classifier`.
    """
    request = request_for(good, miss_rate)
    with Resources(n_jobs, cache, scheduler).in_use():
        if model is not None:
            if test is not None or recipe != AUTO or miss_rate is not None:
                raise InputError(
                    "a model is scored as it is, with no test set, recipe or miss rate"
                )
            trained = model.model_ if hasattr(model, "model_") else load_model(model)
            trained = trained.with_portable(settings) if settings else trained
            if good is not None:
                class_number(trained.classes, good)
            tested = as_dataset(data, trained.recipe.reader.kind, "test", include, exclude)
            if good is None and (rule := trained.summary.inspection):
                good = rule.good
            return score_model(trained, tested, skip_bad).inspecting(good)
        seed = seed_of(random_state)
        chosen, training = recipe_and_data(recipe, settings, data, include, exclude)
        if request:
            request.check(np.unique(training.labels))
        if test is None and not isinstance(data, Dataset) and Path(data).is_dir():
            test = data if split_folders(Path(data)) else None
        if test is None:
            return cross_validate(chosen, training, folds, seed, skip_bad, request).inspecting(good)
        tested = as_dataset(test, chosen.reader.kind, "test", include, exclude)
        return train_and_test(chosen, training, tested, seed, skip_bad, request).inspecting(good)
