"""`Classifier`: a whole recipe as a scikit-learn estimator."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from covdesc._runtime.cluster import address_of
from covdesc._runtime.files import PathLike
from covdesc._runtime.resources import Resources
from covdesc._seeds import seed_of
from covdesc._types import Array, Floats
from covdesc.data.index import index_dataset
from covdesc.data.items import Dataset, as_items, listed_items
from covdesc.extraction.recipe import recipe_and_data
from covdesc.tasks.classify.inspection import request_for
from covdesc.tasks.classify.label_map import LabelMap, map_picture
from covdesc.tasks.classify.model import Model, Prediction
from covdesc.tasks.classify.storage import load_model, save_model
from covdesc.tasks.classify.training import train


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Learns to label pictures or clips, given as paths, Pillow images or arrays.

    - `recipe` names one of `covdesc recipes`; "auto" suits the kind of media.
    - `settings` changes some of the recipe's settings.
    - `skip_bad` has `fit` leave out unreadable items, instead of listing them in an error.
    - `good` names the class that passes inspection. The model then holds the threshold that lets
      at most `miss_rate` of the other specimens pass. Novel, blank and unreadable items fail.
    - `n_jobs` bounds the threads, `cache` is a folder that keeps descriptors, and `scheduler` is a
      Dask client or address. None of these changes a result.

    After `fit` it has `classes_`, and in `settings_` every setting as it was resolved.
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

    def _resources(self) -> Resources:
        return Resources(self.n_jobs, self.cache, self.scheduler)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        return tags

    def __sklearn_clone__(self) -> Self:
        """A Dask client cannot be copied, so clones share it."""
        twin: Self = BaseEstimator.__sklearn_clone__(copy.copy(self))
        twin.scheduler = self.scheduler
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "scheduler": address_of(self.scheduler)}

    def _adopt(self, model: Model) -> Self:
        self.model_, self.classes_, self.settings_ = model, model.classes, model.recipe.settings()
        return self

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A fitted model takes up new settings for reading items at once."""
        super().set_params(**params)
        if hasattr(self, "model_") and isinstance(given := params.get("settings"), Mapping):
            reading = set(self.model_.recipe.reader.portable) - {"function"}
            self._adopt(self.model_.with_portable({k: given[k] for k in reading & set(given)}))
        return self

    def fit(self, X: Iterable[Any], y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train. Items of one group stay together in the folds that choose C and calibrate."""
        recipe, data = recipe_and_data(
            self.recipe, self.settings, Dataset.of(listed_items(X), y, groups)
        )
        with self._resources().in_use():
            found = index_dataset(data, recipe.reader, self.skip_bad)
            return self._adopt(
                train(
                    recipe,
                    found,
                    seed_of(self.random_state),
                    request_for(self.good, self.miss_rate),
                )
            )

    def iter_predict(self, X: Iterable[Any], *, every: float | None = None) -> Iterator[Prediction]:
        """Stream a `Prediction` for each item. One that cannot be read has its `error` set.

        With `every`, a clip gets one for each stretch of so many seconds.
        """
        check_is_fitted(self)
        return self._resources().behind(self.model_.predictions(as_items(X), every, in_rounds=True))

    def predict_proba(self, X: Iterable[Any]) -> Floats:
        """Probabilities in the order of `classes_`, calibrated as if all were equally common."""
        check_is_fitted(self)
        with self._resources().in_use():
            return self.model_.probabilities(listed_items(X))

    def predict(self, X: Iterable[Any]) -> Array:
        """The most probable label of each item."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def transform(self, X: Iterable[Any]) -> Floats:
        """The descriptor of each item, as a row."""
        check_is_fitted(self)
        with self._resources().in_use():
            return self.model_.describer.all(listed_items(X)).values

    def map(
        self, picture: Any, *, window: int | None = None, scale: float | None = None
    ) -> LabelMap:
        """Which class is where in a picture that holds several.

        The picture is first resized by `scale`, by default as the training pictures were. A larger
        `window`, in the picture's own pixels, gives surer answers and rounder borders.
        """
        check_is_fitted(self)
        with self._resources().in_use():
            return map_picture(self.model_, listed_items([picture])[0], window, scale)

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write the model file. An older one at `path` stays whole until the new one is.

        Any other file at `path` is replaced only with `force`.
        """
        check_is_fitted(self)
        save_model(self.model_, path, force)


def load(path: PathLike, *, settings: Mapping[str, Any] | None = None) -> Classifier:
    """The `Classifier` in a model file. Loading runs no code from the file.

    `settings` says how to read items ("page", "bits", "black", "white"), gives a model's feature
    "function" again, or moves its "backbone" or "device".
    """
    model = load_model(path, settings)
    recipe, rule = model.recipe, model.summary.inspection
    classifier = Classifier(
        recipe.name, settings=recipe.settings(), random_state=model.summary.seed
    )
    if rule:
        classifier.set_params(good=rule.good, miss_rate=rule.miss_rate)
    return classifier._adopt(model)
