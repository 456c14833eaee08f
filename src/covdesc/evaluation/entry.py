"""`covdesc.evaluate`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from covdesc._errors import InputError
from covdesc._runtime.files import PathLike
from covdesc._runtime.pool import limit_threads
from covdesc._seeds import seed_of
from covdesc.data.folders import split_folders
from covdesc.data.items import Dataset
from covdesc.data.loading import as_dataset
from covdesc.evaluation.protocols import cross_validate, score_model, train_and_test
from covdesc.evaluation.scores import Evaluation
from covdesc.models.recipe import AUTO, recipe_and_data
from covdesc.models.storage import load_model

if TYPE_CHECKING:
    from covdesc.models.classifier import Classifier


def evaluate(
    data: Dataset | PathLike,
    *,
    test: Dataset | PathLike | None = None,
    model: "Classifier | PathLike | None" = None,
    recipe: str = AUTO,
    settings: Mapping[str, Any] | None = None,
    folds: int = 5,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    skip_bad: bool = False,
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> Evaluation:
    """Score a recipe or a model on `data`: a folder of classes, a manifest or a `Dataset`.

    By default this cross-validates, keeping groups or near-duplicates together. With `test`, or a
    folder that has `train/` and `test/` inside, it trains on the one and scores the other. With
    `model`, it scores that model on `data`. A test set that holds training items is refused.
    """
    with limit_threads(n_jobs):
        if model is not None:
            if test is not None or recipe != AUTO or settings:
                raise InputError("a model is scored as it is, with no test set, recipe or settings")
            trained = model.model_ if hasattr(model, "model_") else load_model(model)
            tested = as_dataset(data, trained.recipe.reader.kind, "test", include, exclude)
            return score_model(trained, tested, skip_bad)
        seed = seed_of(random_state)
        chosen, training = recipe_and_data(recipe, settings, data, include, exclude)
        if test is None and not isinstance(data, Dataset) and Path(data).is_dir():
            test = data if split_folders(Path(data)) else None
        if test is None:
            return cross_validate(chosen, training, folds, seed, skip_bad)
        tested = as_dataset(test, chosen.reader.kind, "test", include, exclude)
        return train_and_test(chosen, training, tested, seed, skip_bad)
