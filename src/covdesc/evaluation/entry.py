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
    """Score a recipe or a model on items that it has not seen.

    By default this cross-validates, and keeps groups, duplicates and runs of frames together.

    Parameters
    ----------
    data : Dataset or path
        A folder of classes or a manifest. A folder with train and test inside gives both sets.
    test : Dataset or path, optional
        Train on all of `data`, and score this set.
    model : Classifier or path, optional
        Score this model on `data`.
    recipe : str, default "auto"
        One of ``covdesc recipes``.
    settings : dict, optional
        Changes to the recipe's settings or, with `model`, those that `load` takes.
    folds : int, default 5
        The number of folds.
    good : label, optional
        The class that passes inspection. By default, the model's.
    miss_rate : float, optional
        With `good` and no model, the share of defective specimens that may pass; 0.05 by default.
    include, exclude : sequence of str
        Wildcard patterns for the names of files or folders.
    skip_bad : bool, default False
        Whether to leave out unreadable items, instead of listing them in an error.
    n_jobs : int, optional
        The most threads to use. By default, all usable cores.
    cache : path, optional
        A folder that keeps descriptors between runs.
    scheduler : str or distributed.Client, optional
        A Dask cluster that reads and describes the items.
    random_state : int or None, default 0
        The seed of sampling and of the folds.

    Returns
    -------
    Evaluation
        Test items that duplicate training items count only in its `with_copies`.

    Raises
    ------
    InputError
        If nothing can be held out, or every test item duplicates a training item.
    MediaError
        If items cannot be read, unless `skip_bad` is set.

    Examples
    --------
    >>> import covdesc
    >>> from skimage import data
    >>> photographs = data.brick(), data.grass()
    >>> tiles = [p[:96, x : x + 96] for p in photographs for x in range(0, 480, 96)]
    >>> labels = ["brick"] * 5 + ["grass"] * 5
    >>> covdesc.evaluate(covdesc.Dataset.of(tiles, labels)).accuracy
    1.0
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
