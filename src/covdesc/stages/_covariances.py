"""From media to sets of covariances, as an estimator."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from covdesc._errors import InputError
from covdesc._runtime.pool import imap, limit_threads, serial_blas
from covdesc._runtime.progress import track
from covdesc._types import Floats
from covdesc.data.items import Item, listed_items
from covdesc.extraction.recipe import make_recipe
from covdesc.io.sources import naming
from covdesc.regions.grids import RegionCovariances
from covdesc.spd.packed import Stack
from covdesc.stages._base import NonTabularEstimator


class Covariances(TransformerMixin, NonTabularEstimator):  # type: ignore[misc]
    """Extract the region covariances of a recipe from pictures or clips.

    It learns nothing. Unlike `covdesc.Classifier`, it holds all the covariances in memory.

    Parameters
    ----------
    recipe : str, default "evlad"
        One of ``covdesc recipes`` whose covariances are all of one size.
    settings : dict, optional
        Changes to the recipe's settings.
    n_jobs : int, optional
        The maximum number of threads.

    Examples
    --------
    >>> from skimage import data
    >>> Covariances("tsai").transform([data.brick()])[0].shape
    (1, 7, 7)
    """

    def __init__(
        self,
        recipe: str = "evlad",
        *,
        settings: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.recipe = recipe
        self.settings = settings
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def fit(self, X: Iterable[Any], y: object = None) -> Self:
        """Check the recipe and its settings. Nothing is learnt.

        Parameters
        ----------
        X : iterable
            Ignored.
        y : None
            Ignored.

        Returns
        -------
        self

        Raises
        ------
        InputError
            If the recipe or a setting is invalid.
        """
        make_recipe(self.recipe, self.settings)
        return self

    def transform(self, X: Iterable[Any]) -> list[Floats]:
        """Extract each item's covariances.

        Parameters
        ----------
        X : iterable
            Paths, Pillow images or arrays.

        Returns
        -------
        list of ndarray of shape (n_regions, d, d)

        Raises
        ------
        MediaError
            At the first item that cannot be read.
        """
        return self._each(X, lambda batches, _: Stack.joined([b.stack for b in batches]).matrices())

    def boxes(self, X: Iterable[Any]) -> list[Floats]:
        """Locate the regions whose covariances `transform` gives.

        Parameters
        ----------
        X : iterable
            Paths, Pillow images or arrays.

        Returns
        -------
        list of ndarray of shape (n_regions, 4)
            Each row is x, y, width and height, in the picture's own pixels. For a clip, they are
            in pixels of the downscaled frames.

        Raises
        ------
        MediaError
            At the first item that cannot be read.

        Examples
        --------
        >>> from skimage import data
        >>> Covariances("tsai", settings={"levels": 2}).boxes([data.brick()])[0][:2]
        array([[  0.,   0., 512., 512.],
               [  0.,   0., 256., 256.]])
        """
        reader = make_recipe(self.recipe, self.settings).reader

        def located(batches: Iterable[RegionCovariances], item: Item) -> Floats:
            boxes = np.concatenate([batch.boxes for batch in batches])
            return boxes / reader.reduction(reader.inspect(item.source).shape)

        return self._each(X, located)

    def _each(
        self, X: Iterable[Any], collect: Callable[[Iterable[RegionCovariances], Item], Floats]
    ) -> list[Floats]:
        recipe, items = make_recipe(self.recipe, self.settings), listed_items(X)
        if recipe.mixes_sizes:
            raise InputError(
                f"the covariances of {recipe.name} differ in size; use `covdesc.Extractor`"
            )

        def of_item(item: Item) -> Floats:
            with naming(item.name), serial_blas:
                return collect(recipe.all_covariances(item.source), item)

        with limit_threads(self.n_jobs):
            return list(track(imap(of_item, items), "Finding covariances", len(items)))
