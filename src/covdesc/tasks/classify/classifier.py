"""`Classifier`: a whole recipe as a scikit-learn estimator."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from covdesc._runtime.files import PathLike
from covdesc._seeds import seed_of
from covdesc._types import Array, Floats
from covdesc.data.items import Dataset, as_items, listed_items
from covdesc.tasks.base import Options
from covdesc.tasks.classify.mapping import map_picture
from covdesc.tasks.classify.model import Model, Prediction
from covdesc.tasks.classify.task import Classification
from covdesc.tasks.estimator import TaskEstimator
from covdesc.tasks.maps.label_map import LabelMap


class Classifier(ClassifierMixin, TaskEstimator[Model]):  # type: ignore[misc]
    """Classify pictures or clips by their covariance descriptors.

    Parameters
    ----------
    recipe : str, default "auto"
        One of ``covdesc recipes``. "auto" is "texture" for pictures and "video" for clips.
    settings : dict, optional
        Changes to the recipe's settings.
    skip_bad : bool, default False
        Whether `fit` leaves out unreadable items, instead of listing them in an error.
    good : label, optional
        The class that passes inspection. Novel, blank and unreadable items always fail.
    miss_rate : float, default 0.05
        With `good`, the share of defective specimens that may pass.
    n_jobs : int, optional
        The most threads to use. By default, all usable cores.
    cache : path, optional
        A folder that keeps descriptors between runs.
    scheduler : str or distributed.Client, optional
        A Dask cluster that reads and describes the items.
    random_state : int or None, default 0
        The seed of sampling and of the folds.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    settings_ : dict
        Every setting, with the values that training chose.

    Examples
    --------
    >>> import covdesc
    >>> from skimage import data
    >>> photographs = data.brick(), data.grass()
    >>> tiles = [p[:96, x : x + 96] for p in photographs for x in range(0, 480, 96)]
    >>> labels = ["brick"] * 5 + ["grass"] * 5
    >>> model = covdesc.Classifier().fit(tiles, labels)
    >>> model.predict([data.grass()[300:396, :96]]).tolist()
    ['grass']
    """

    def __init__(
        self,
        recipe: str = "auto",
        *,
        settings: Mapping[str, Any] | None = None,
        skip_bad: bool = False,
        good: Any = None,
        miss_rate: float = 0.05,
        n_jobs: int | None = None,
        cache: PathLike | None = None,
        scheduler: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.recipe = recipe
        self.settings = settings
        self.skip_bad = skip_bad
        self.good = good
        self.miss_rate = miss_rate
        self.n_jobs = n_jobs
        self.cache = cache
        self.scheduler = scheduler
        self.random_state = random_state

    def _adopt(self, model: Model) -> Self:
        self.model_, self.classes_, self.settings_ = model, model.classes, model.recipe.settings()
        return self

    def fit(self, X: Iterable[Any], y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train on labelled items.

        Parameters
        ----------
        X : iterable
            Paths, Pillow images or arrays.
        y : array_like of shape (n,)
            A class for each item.
        groups : array_like of shape (n,), optional
            The specimen that each item shows. The folds that tune and calibrate keep each whole.

        Returns
        -------
        self

        Raises
        ------
        MediaError
            If items cannot be read, unless `skip_bad` is set. It lists them all.
        InputError
            If a setting is invalid, or the labels are missing, continuous or all alike.
        """
        data = Dataset.of(listed_items(X), y, groups)
        options = Options(
            self.recipe,
            self.settings,
            self.good,
            None if self.good is None else self.miss_rate,
            skip_bad=self.skip_bad,
            seed=seed_of(self.random_state),
        )
        with self._resources().in_use():
            return self._adopt(Classification().train(data, options, lambda _: None))

    def iter_predict(self, X: Iterable[Any], *, every: float | None = None) -> Iterator[Prediction]:
        """Stream predictions, in order and in bounded memory.

        Parameters
        ----------
        X : iterable
            Paths, Pillow images or arrays.
        every : float, optional
            Split each clip into segments of so many seconds, and predict each.

        Returns
        -------
        iterator of Prediction
            An item that cannot be read gets one with its `error` set.
        """
        check_is_fitted(self)
        return self._resources().behind(self.model_.predictions(as_items(X), every, in_rounds=True))

    def predict_proba(self, X: Iterable[Any]) -> Floats:
        """Estimate class probabilities, calibrated as if all classes were equally common.

        Parameters
        ----------
        X : iterable
            Paths, Pillow images or arrays.

        Returns
        -------
        ndarray of shape (n, n_classes)
            In the order of `classes_`.

        Raises
        ------
        MediaError
            At the first item that cannot be read.
        """
        check_is_fitted(self)
        with self._resources().in_use():
            return self.model_.probabilities(listed_items(X))

    def predict(self, X: Iterable[Any]) -> Array:
        """Predict the most probable label of each item.

        Parameters
        ----------
        X : iterable
            Paths, Pillow images or arrays.

        Returns
        -------
        ndarray of shape (n,)

        Raises
        ------
        MediaError
            At the first item that cannot be read.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def transform(self, X: Iterable[Any]) -> Floats:
        """Extract the descriptor of each item, before the head's scaling and weighting.

        For vectors to compare by Euclidean distance, use `Extractor`.

        Parameters
        ----------
        X : iterable
            Paths, Pillow images or arrays.

        Returns
        -------
        ndarray of shape (n, n_features)

        Raises
        ------
        MediaError
            At the first item that cannot be read.
        """
        check_is_fitted(self)
        with self._resources().in_use():
            return self.model_.describer.all(listed_items(X)).values

    def map(
        self, picture: Any, *, window: int | None = None, scale: float | None = None
    ) -> LabelMap:
        """Label each pixel of a picture that shows several materials.

        Parameters
        ----------
        picture : path, PIL.Image.Image or ndarray
            The picture to label.
        window : int, optional
            In the picture's pixels. A larger one gives surer labels and rounder borders.
        scale : float, optional
            The factor by which to resize the picture. By default, that of the training pictures.

        Returns
        -------
        LabelMap

        Raises
        ------
        InputError
            If the model is not one of pictures.
        """
        check_is_fitted(self)
        with self._resources().in_use():
            return map_picture(self.model_, listed_items([picture])[0], window, scale)
