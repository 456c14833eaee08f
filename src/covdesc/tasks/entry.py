"""The public functions that serve every task: `load` and `evaluate`."""

from collections.abc import Mapping, Sequence
from typing import Any

from covdesc._errors import InputError
from covdesc._runtime.files import PathLike
from covdesc._runtime.resources import Resources
from covdesc._seeds import seed_of
from covdesc._stage import AUTO
from covdesc.data.items import Dataset
from covdesc.tasks.base import Options
from covdesc.tasks.table import load_model, task_for, task_named
lazy from covdesc.tasks.estimator import TaskEstimator


def load(path: PathLike, *, settings: Mapping[str, Any] | None = None) -> Any:
    """Load a saved model. This runs no code from the file.

    Parameters
    ----------
    path : path
        A file from an estimator's `save` or ``covdesc train``, of this or any earlier release.
    settings : dict, optional
        How to read items ("page", "bits", "black", "white"), the model's feature "function", or
        another place for its "backbone" or "device".

    Returns
    -------
    Classifier, Segmenter or AnomalyDetector
        The estimator of the task that the model was trained for.

    Raises
    ------
    ModelFileError
        If the file is missing, damaged, not a model, or from a newer release.

    Examples
    --------
    >>> import covdesc
    >>> from skimage import data
    >>> photographs = data.brick(), data.grass()
    >>> tiles = [p[:96, x : x + 96] for p in photographs for x in range(0, 480, 96)]
    >>> labels = ["brick"] * 5 + ["grass"] * 5
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     covdesc.Classifier().fit(tiles, labels).save(f"{folder}/a.covdesc")
    ...     covdesc.load(f"{folder}/a.covdesc").classes_.tolist()
    ['brick', 'grass']
    """
    model = load_model(path, settings)
    return task_named(model.task).estimator(model)


def evaluate(
    data: Dataset | PathLike,
    *,
    test: Dataset | PathLike | None = None,
    model: TaskEstimator[Any] | PathLike | None = None,
    task: str = AUTO,
    recipe: str = AUTO,
    settings: Mapping[str, Any] | None = None,
    folds: int = 5,
    good: Any = None,
    miss_rate: float | None = None,
    false_reject_rate: float | None = None,
    unlabelled: Any = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    skip_bad: bool = False,
    n_jobs: int | None = None,
    cache: PathLike | None = None,
    scheduler: Any = None,
    random_state: int | None = 0,
) -> Any:
    """Score a recipe or a model on items that it has not seen.

    By default this cross-validates, and keeps groups, duplicates and runs of frames together.

    Parameters
    ----------
    data : Dataset or path
        A folder of classes, of good pictures or of pictures and masks, a manifest or a COCO file. A
        folder with train and test inside gives both sets.
    test : Dataset or path, optional
        Train on all of `data`, and score this set.
    model : Classifier, Segmenter, AnomalyDetector or path, optional
        Score this model on `data`.
    task : {"auto", "classify", "segment", "anomaly"}, default "auto"
        By default, the model's, or the one that the data call for.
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
    false_reject_rate : float, optional
        For anomaly detection with no model, the share of good parts that may fail; 0.05 by default.
    unlabelled : int, str or tuple, optional
        The value or colour that stands for no label in masks.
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
    Evaluation, SegmentationScores or AnomalyScores
        Test items that duplicate training items count only in an evaluation's `with_copies`.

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
    seed = seed_of(random_state)
    options = Options(
        recipe,
        settings,
        good,
        miss_rate,
        include,
        exclude,
        skip_bad,
        seed,
        unlabelled,
        false_reject_rate,
    )
    with Resources(n_jobs, cache, scheduler).in_use():
        if model is None:
            return task_for(task, data, options).evaluate(data, test, folds, options)
        if (
            test is not None
            or task != AUTO
            or recipe != AUTO
            or (miss_rate, false_reject_rate) != (None, None)
        ):
            raise InputError(
                "a model is scored as it is, with no test set, task, recipe or miss rate, and no "
                "false-reject rate"
            )
        trained = model.model_ if hasattr(model, "model_") else load_model(model)
        trained = trained.with_portable(settings) if settings else trained
        return task_named(trained.task).score(trained, data, options)
