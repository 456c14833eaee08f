"""`Classifier`: a whole recipe as a scikit-learn estimator."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from covdesc._runtime.files import PathLike
from covdesc._runtime.pool import limit_threads, with_threads
from covdesc._seeds import seed_of
from covdesc._types import Array, Floats
from covdesc.data.items import Dataset, as_items
from covdesc.data.survey import survey
from covdesc.models.model import Model, Prediction
from covdesc.models.recipe import recipe_and_data
from covdesc.models.storage import load_model, save_model
from covdesc.models.training import train


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Learns to label pictures or clips, given as paths, Pillow images or arrays.

    `recipe` names one of `covdesc recipes`; "auto" suits the kind of media. `settings` changes
    some of its settings. `n_jobs` bounds the threads, by default to the usable cores. With
    `skip_bad`, `fit` leaves out unreadable items instead of listing them in an error.

    After `fit` it has `classes_`, and in `settings_` every setting as it was resolved.
    """

    def __init__(
        self,
        recipe: str = "auto",
        *,
        settings: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: int | None = 0,
        skip_bad: bool = False,
    ) -> None:
        self.recipe = recipe
        self.settings = settings
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.skip_bad = skip_bad

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        return tags

    def _adopt(self, model: Model) -> Self:
        self.model_, self.classes_, self.settings_ = model, model.classes, model.recipe.settings()
        return self

    def fit(self, X: Iterable[Any], y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train. Items of one group stay together in the folds that choose C and calibrate."""
        recipe, data = recipe_and_data(self.recipe, self.settings, Dataset.of(X, y, groups))
        with limit_threads(self.n_jobs):
            found = survey(data, recipe.reader, self.skip_bad)
            return self._adopt(train(recipe, found, seed_of(self.random_state)))

    def iter_predict(self, X: Iterable[Any], *, every: float | None = None) -> Iterator[Prediction]:
        """Stream a `Prediction` for each item. One that cannot be read has its `error` set.

        With `every`, a clip gets one for each stretch of so many seconds.
        """
        check_is_fitted(self)
        return with_threads(self.n_jobs, self.model_.predictions(as_items(X), every))

    def predict_proba(self, X: Iterable[Any]) -> Floats:
        """Probabilities in the order of `classes_`, calibrated as if all were equally common."""
        check_is_fitted(self)
        with limit_threads(self.n_jobs):
            return self.model_.probabilities(list(as_items(X)))

    def predict(self, X: Iterable[Any]) -> Array:
        """The most probable label of each item."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def transform(self, X: Iterable[Any]) -> Floats:
        """The descriptor of each item, as a row."""
        check_is_fitted(self)
        with limit_threads(self.n_jobs):
            return self.model_.describer.all(list(as_items(X))).values

    def save(self, path: PathLike) -> None:
        """Write the model file. An older one at `path` stays whole until the new one is."""
        check_is_fitted(self)
        save_model(self.model_, path)


def load(path: PathLike, *, n_jobs: int | None = None) -> Classifier:
    """The `Classifier` in a model file. Loading runs no code from the file."""
    model = load_model(path)
    recipe, seed = model.recipe, model.summary.seed
    settings = recipe.settings()
    return Classifier(recipe.name, settings=settings, n_jobs=n_jobs, random_state=seed)._adopt(
        model
    )
