"""A data set with fixed splits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from covdesc._runtime.progress import track
from covdesc._stage import AUTO
from covdesc._types import Floats, Ints
from covdesc.data.index import index_dataset
from covdesc.data.items import Dataset
from covdesc.extraction.recipe import Recipe, recipe_and_data
from covdesc.heads.calibration import balancing_weights
from covdesc.tasks.classify.splitting import run_splits

Split = tuple[Ints, Ints]


@dataclass(frozen=True)
class PublicSet:
    """A data set with fixed splits.

    Attributes
    ----------
    data : Dataset
        All the items.
    splits : list of (ndarray, ndarray)
        The training and test rows of each split.

    Examples
    --------
    >>> import covdesc
    >>> from skimage import data
    >>> photographs = data.brick(), data.grass()
    >>> tiles = [p[:96, x : x + 96] for p in photographs for x in range(0, 480, 96)]
    >>> labels = ["brick"] * 5 + ["grass"] * 5
    >>> split = np.arange(0, 10, 2), np.arange(1, 10, 2)
    >>> PublicSet(covdesc.Dataset.of(tiles, labels), [split]).accuracies()
    array([1.])
    """

    data: Dataset
    splits: list[Split]

    def accuracies(
        self,
        recipe: str = AUTO,
        settings: Mapping[str, Any] | None = None,
        *,
        balanced: bool = False,
    ) -> Floats:
        """Score a recipe on each split, fitting everything on that split's training rows.

        Parameters
        ----------
        recipe : str, default "auto"
            One of ``covdesc recipes``.
        settings : dict, optional
            Changes to the recipe's settings.
        balanced : bool, default False
            Whether to give balanced accuracy, in which classes are weighted equally.

        Returns
        -------
        ndarray of shape (n_splits,)

        Raises
        ------
        InputError
            If the recipe or a setting is invalid, or items cannot be read.
        """
        chosen, _ = recipe_and_data(recipe, settings, self.data)
        return self.compare([chosen], balanced=balanced)[:, 0]

    def compare(self, recipes: Sequence[Recipe], *, balanced: bool = False) -> Floats:
        """Score several recipes on each split, indexing the files only once.

        Parameters
        ----------
        recipes : sequence of Recipe
            Recipe objects, not names, that share one reader. `accuracies` takes a name.
        balanced : bool, default False
            Whether to give balanced accuracy, in which classes are weighted equally.

        Returns
        -------
        ndarray of shape (n_splits, n_recipes)

        Raises
        ------
        MediaError
            If items cannot be read.
        """
        found = index_dataset(self.data, recipes[0].reader)
        rows = np.argsort(found.positions)
        splits = [(np.sort(rows[a]), np.sort(rows[b])) for a, b in self.splits]
        tests = [testing for _, testing in splits for _ in recipes]
        outcomes = zip(
            track(run_splits(recipes, found, splits, 0), "Splits", len(tests)),
            tests,
            strict=True,
        )
        scores = []
        for (model, answers, _), testing in outcomes:
            truth = found.labels[testing]
            correct = model.classes[answers.probabilities.argmax(axis=1)] == truth
            weights = (
                balancing_weights(np.unique(truth, return_inverse=True)[1]) if balanced else None
            )
            scores.append(np.average(correct, weights=weights))
        return np.reshape(scores, (len(splits), len(recipes)))


def split_at(training: ArrayLike) -> Split:
    """The split whose training rows are those of a mask."""
    return np.flatnonzero(training), np.flatnonzero(np.logical_not(training))


def random_halves(data: Dataset, repeats: int) -> PublicSet:
    """Half of each class for training, rounded down. Split i is drawn with the seed i."""

    def draw(seed: int) -> Split:
        rng, training = np.random.default_rng(seed), np.zeros(len(data), bool)
        for label in np.unique(data.labels):
            rows = rng.permutation(np.flatnonzero(data.labels == label))
            training[rows[: len(rows) // 2]] = True
        return split_at(training)

    return PublicSet(data, [draw(seed) for seed in range(repeats)])


def leave_one_part_out(data: Dataset, parts: Sequence[Any]) -> PublicSet:
    """Leave-one-out over `parts`: each distinct value is the test set of one split."""
    return PublicSet(data, [split_at(np.not_equal(parts, part)) for part in np.unique(parts)])
