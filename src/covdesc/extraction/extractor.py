"""`Extractor`: a recipe without its labels, as a scikit-learn transformer."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from covdesc._errors import InputError, MediaError
from covdesc._runtime.files import PathLike
from covdesc._runtime.memory import check_fits
from covdesc._seeds import seed_of
from covdesc._types import Floats
from covdesc.data.index import DatasetIndex, inspect_items
from covdesc.data.items import Dataset, Item, listed_items
from covdesc.encoding.descriptors import Descriptors, View
from covdesc.encoding.store import DescriptorStore
from covdesc.extraction.describing import extract_to_stores, learn_describer
from covdesc.extraction.estimator import MediaEstimator
from covdesc.extraction.recipe import recipe_and_data
from covdesc.extraction.weightings import weightings_for

_SCALING_SAMPLE = 1000


class Extractor(TransformerMixin, MediaEstimator):  # type: ignore[misc]
    """Turn pictures or clips into vectors whose Euclidean distance says how alike they look.

    Fitting needs no labels. It learns the scale of each entry, and the codebook if the recipe has
    one. The vectors of the recipe "texture" do not change when a picture is rotated or mirrored.

    Parameters
    ----------
    recipe : str, default "auto"
        One of ``covdesc recipes``. "auto" is "texture" for pictures and "video" for clips.
    settings : dict, optional
        Changes to the recipe's settings.
    skip_bad : bool, default False
        Whether `fit` leaves out unreadable items, instead of listing them in an error.
    n_jobs : int, optional
        The most threads to use. By default, all usable cores.
    cache : path, optional
        A folder that keeps descriptors between runs.
    scheduler : str or distributed.Client, optional
        A Dask cluster that reads and describes the items.
    random_state : int or None, default 0
        The seed of sampling.

    Attributes
    ----------
    settings_ : dict
        Every setting, with the values that fitting chose.

    Examples
    --------
    >>> from skimage import data
    >>> tiles = [data.brick()[:128, :128], data.grass()[:128, :128], data.gravel()[:128, :128]]
    >>> extractor = Extractor().fit(tiles)
    >>> query = extractor.transform([np.rot90(data.brick()[300:428, 300:428])])
    >>> int(np.linalg.norm(extractor.transform(tiles) - query, axis=1).argmin())
    0
    """

    def __init__(
        self,
        recipe: str = "auto",
        *,
        settings: Mapping[str, Any] | None = None,
        skip_bad: bool = False,
        n_jobs: int | None = None,
        cache: PathLike | None = None,
        scheduler: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.recipe = recipe
        self.settings = settings
        self.skip_bad = skip_bad
        self.n_jobs = n_jobs
        self.cache = cache
        self.scheduler = scheduler
        self.random_state = random_state

    def _learn_describer(self, items: list[Item]) -> DatasetIndex:
        unlabelled = Dataset(items, np.zeros(len(items), int))
        recipe, _ = recipe_and_data(self.recipe, self.settings, unlabelled)
        index = inspect_items(unlabelled, recipe.reader, self.skip_bad)
        if len(np.unique(index.keys())) < 2:
            raise InputError("fitting needs at least two different items, to see how they vary")
        describer = learn_describer(recipe, index, seed_of(self.random_state))
        preferred = next(iter(weightings_for(describer.all(index.items[:1]).parts)), {})
        self._weighting = {part: w for part, w in preferred.items() if part.view != View.UPRIGHT}
        self._describer = describer.limited_to(self._weighting)
        return index

    def _learn_scaling(self, sample: Descriptors) -> None:
        recipe = self._describer.recipe
        self._embed, self._parts = recipe.head.embedding(sample, self._weighting), sample.parts
        self.settings_ = recipe.settings()

    def _describe(self, items: list[Item]) -> DescriptorStore:
        def check(size: int) -> None:
            check_fits(len(items) * size, f"{len(items):,} vectors", "take them in batches")

        return extract_to_stores([self._describer], items, check)[0]

    def _vectors(self, store: DescriptorStore) -> Floats:
        if len(store) and store.parts != self._parts:
            raise MediaError("the items have other channels or regions than those in fitting")
        blank = Descriptors(np.empty((0, sum(self._parts.values())), np.float32), self._parts)
        out = np.empty((len(store), self._embed(blank).shape[1]), np.float32)
        for rows, batch in store.numbered_batches():
            out[rows] = self._embed(batch)
        return out

    def fit(self, X: Iterable[Any], y: object = None) -> Self:
        """Learn from unlabelled items.

        Parameters
        ----------
        X : iterable
            Paths, Pillow images or arrays. The scaling is learnt from at most 1,000 of them.
        y : None
            Ignored.

        Returns
        -------
        self

        Raises
        ------
        MediaError
            If items cannot be read, unless `skip_bad` is set. It lists them all.
        InputError
            If a setting is invalid, or there are not two different items.
        """
        with self._resources().in_use():
            # The index is ordered by a digest of the content, so its start is a random sample.
            sample = self._learn_describer(listed_items(X)).items[:_SCALING_SAMPLE]
            self._learn_scaling(self._describe(sample).loaded())
        return self

    def transform(self, X: Iterable[Any]) -> Floats:
        """Compute the vector of each item.

        Parameters
        ----------
        X : iterable
            Paths, Pillow images or arrays.

        Returns
        -------
        ndarray of shape (n, n_features)
            In float32.

        Raises
        ------
        MediaError
            At the first item that cannot be read.
        """
        check_is_fitted(self)
        with self._resources().in_use():
            return self._vectors(self._describe(listed_items(X)))

    def fit_transform(self, X: Iterable[Any], y: object = None) -> Floats:
        """Do `fit` and then `transform`, but describe each item only once."""
        items = listed_items(X)
        with self._resources().in_use():
            index, store = self._learn_describer(items), self._describe(items)
            self._learn_scaling(store[index.positions[:_SCALING_SAMPLE]].loaded())
            return self._vectors(store)
