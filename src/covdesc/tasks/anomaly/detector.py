"""`AnomalyDetector`: anomaly detection as an estimator."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from covdesc._errors import InputError, MediaError
from covdesc._runtime.files import PathLike
from covdesc._seeds import seed_of
from covdesc._types import Floats, Ints
from covdesc.data.annotations import Annotation
from covdesc.data.defects import UNSTATED
from covdesc.data.items import Dataset, as_items, listed_items
from covdesc.data.labels import checked_groups, checked_labels
from covdesc.data.mask_images import MaskImage
from covdesc.data.shapes import NO_SHAPES, Box, Shapes
from covdesc.io.sources import is_path
from covdesc.tasks.anomaly.heat_map import HeatMap, Verdict
from covdesc.tasks.anomaly.model import Model
from covdesc.tasks.anomaly.task import AnomalyDetection
from covdesc.tasks.base import Data, Options
from covdesc.tasks.estimator import TaskEstimator


def _annotation(mask: Any, boxes: Any) -> Annotation:
    if mask is not None:
        return MaskImage(listed_items([mask])[0].source, "full")
    if boxes is None or not len(boxes):
        return NO_SHAPES
    try:
        rows = np.array(boxes, float, ndmin=2)
    except TypeError, ValueError:
        rows = np.empty(0)
    if rows.shape[1:] != (4,) or not np.isfinite(rows).all():
        raise InputError("a picture's boxes are rows of x, y, width and height")
    return Shapes(None, [("defect", Box(*row)) for row in rows.tolist()])


def _as_data(
    pictures: Any, y: ArrayLike | None, masks: Any, boxes: Any, groups: ArrayLike | None
) -> Data:
    if is_path(pictures) or isinstance(pictures, Dataset):
        if any(given is not None for given in (y, masks, boxes, groups)):
            raise InputError("a folder, manifest or Dataset brings its own labels and groups")
        data: Data = pictures
        return data
    items = listed_items(pictures)
    labels = np.full(len(items), UNSTATED)
    if y is not None:
        if not np.isin(labels := checked_labels(y, len(items)), [0, 1]).all():
            raise InputError("y must be 0 for a good picture and 1 for a defective one")
        labels = np.where(labels == 1, "defective", "good")
    columns = [[None] * len(items) if given is None else list(given) for given in (masks, boxes)]
    if any(len(column) != len(items) for column in columns):
        raise InputError(
            f"there are {len(items)} pictures, so masks and boxes need as many entries"
        )
    found = Dataset(items, labels, checked_groups(groups, len(items)))
    return replace(found, annotations=list(map(_annotation, *columns, strict=True)))


class AnomalyDetector(TaskEstimator[Model]):
    """Find defects, after learning from good pictures alone.

    Parameters
    ----------
    recipe : {"auto", "deep"}, default "auto"
        "deep" adds a pretrained network's patch features, and needs the extra of that name.
    false_reject_rate : float, default 0.05
        The share of good parts that may fail. It takes 1 / rate - 1 good specimens to vouch for it.
    settings : dict, optional
        Changes to the settings that ``covdesc recipes anomaly`` lists.
    skip_bad : bool, default False
        Whether `fit` leaves out unreadable pictures and masks, instead of listing them in an error.
    n_jobs : int, optional
        The most threads to use. By default, all usable cores.
    cache : path, optional
        A folder that keeps the checks of the training pictures between runs.
    scheduler : str or distributed.Client, optional
        A Dask cluster that checks the training pictures, and inspects new ones.
    random_state : int or None, default 0
        The seed of sampling and of the folds.

    Attributes
    ----------
    threshold_ : float
        A picture fails if its score is above this.
    suspects_ : list of str
        The good pictures that were left out as probably defective, by file name or position.
    settings_ : dict
        Every setting, with the values that training chose.

    Examples
    --------
    >>> import covdesc
    >>> from skimage import data
    >>> tiles = [data.gravel()[y : y + 128, x : x + 128] for y in (0, 128) for x in (0, 128, 256)]
    >>> detector = covdesc.AnomalyDetector().fit(tiles)
    >>> good = data.gravel()[256:384, :128]
    >>> scratched = good.copy()
    >>> scratched[60:63, 20:110] = 0
    >>> detector.predict([good, scratched]).tolist()
    [0, 1]
    """

    def __init__(
        self,
        recipe: str = "auto",
        *,
        false_reject_rate: float = 0.05,
        settings: Mapping[str, Any] | None = None,
        skip_bad: bool = False,
        n_jobs: int | None = None,
        cache: PathLike | None = None,
        scheduler: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.recipe = recipe
        self.false_reject_rate = false_reject_rate
        self.settings = settings
        self.skip_bad = skip_bad
        self.n_jobs = n_jobs
        self.cache = cache
        self.scheduler = scheduler
        self.random_state = random_state

    def _adopt(self, model: Model) -> Self:
        self.model_, self.settings_ = model, model.recipe.settings()
        self.threshold_, self.suspects_ = model.summary.rule.threshold, model.summary.suspects
        return self

    def _options(self) -> Options:
        seed, rate = seed_of(self.random_state), self.false_reject_rate
        return Options(
            self.recipe, self.settings, skip_bad=self.skip_bad, seed=seed, false_reject_rate=rate
        )

    def fit(
        self,
        pictures: Any,
        y: ArrayLike | None = None,
        *,
        masks: Iterable[Any] | None = None,
        boxes: Iterable[Any] | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn what good pictures are like, and set the threshold on held-out ones.

        Parameters
        ----------
        pictures : iterable or path
            Paths, Pillow images or arrays; or a folder, a manifest or a COCO file. One good
            picture is enough.
        y : array_like of shape (n,), optional
            1 for each defective picture, and 0 for each good one. By default, a picture is good
            unless it has a mask or boxes that show a defect.
        masks : iterable, optional
            For each picture None, or an array or image that is not 0 on its defects.
        boxes : iterable, optional
            For each picture None, or a list of (x, y, width, height) around its defects.
        groups : array_like of shape (n,), optional
            The specimen that each picture shows.

        Returns
        -------
        self

        Raises
        ------
        MediaError
            If pictures or masks cannot be read, unless `skip_bad` is set.
        InputError
            If a setting is invalid, or no picture is good.
        """
        data = _as_data(pictures, y, masks, boxes, groups)
        with self._resources().in_use():
            return self._adopt(AnomalyDetection().train(data, self._options(), lambda _: None))

    def partial_fit(self, pictures: Any) -> Self:
        """Accept the marks on more good pictures, such as false rejects, without the earlier ones.

        The threshold stays, and no score rises. An unfitted detector is fitted instead.

        Parameters
        ----------
        pictures : iterable or path
            Good pictures, or a folder of them.

        Returns
        -------
        self

        Raises
        ------
        MediaError
            If pictures cannot be read, unless `skip_bad` is set.
        """
        if not hasattr(self, "model_"):
            return self.fit(pictures)
        data = _as_data(pictures, None, None, None, None)
        with self._resources().in_use():
            return self._adopt(
                AnomalyDetection().update(self.model_, data, self._options(), lambda _: None)
            )

    def iter_predict(self, pictures: Iterable[Any]) -> Iterator[Verdict]:
        """Stream each picture's verdict, score and boxes, in order and in bounded memory.

        Parameters
        ----------
        pictures : iterable
            Paths, Pillow images or arrays.

        Returns
        -------
        iterator of Verdict
            A picture that cannot be read fails, and has its `error` set.
        """
        check_is_fitted(self)
        items = as_items(pictures, copy=not isinstance(pictures, list | tuple | np.ndarray))
        return self._resources().behind(self.model_.predictions(items))

    def decision_function(self, pictures: Iterable[Any]) -> Floats:
        """Score pictures. Higher is more anomalous, and a picture fails above `threshold_`.

        Parameters
        ----------
        pictures : iterable
            Paths, Pillow images or arrays.

        Returns
        -------
        ndarray of shape (n,)

        Raises
        ------
        MediaError
            At the first picture that cannot be read.
        """
        scores = []
        for verdict in self.iter_predict(pictures):
            if verdict.error:
                raise MediaError(verdict.error)
            scores.append(verdict.score)
        return np.array(scores, float)

    def predict(self, pictures: Iterable[Any]) -> Ints:
        """Give 1 for each picture that fails, and 0 for each that passes.

        Parameters
        ----------
        pictures : iterable
            Paths, Pillow images or arrays.

        Returns
        -------
        ndarray of shape (n,)

        Raises
        ------
        MediaError
            At the first picture that cannot be read.
        """
        return np.asarray(~(self.decision_function(pictures) <= self.threshold_), np.intp)

    def explain(self, picture: Any) -> HeatMap:
        """Inspect one picture, and keep what is needed to draw the result.

        Parameters
        ----------
        picture : path, PIL.Image.Image or ndarray
            At the magnification of training, and of any size up to 178 megapixels.

        Returns
        -------
        HeatMap

        Raises
        ------
        MediaError
            If the picture cannot be read, or has other channels than those of training.
        """
        check_is_fitted(self)
        with self._resources().in_use():
            self.model_.recipe.check_weights()
            return self.model_.heat_map(listed_items([picture])[0])

    def map(self, picture: Any) -> Floats:
        """Score each pixel of one picture.

        Parameters
        ----------
        picture : path, PIL.Image.Image or ndarray
            As for `explain`.

        Returns
        -------
        ndarray of shape (height, width)
            In float32, on the scale of `threshold_`.

        Raises
        ------
        MediaError
            If the picture cannot be read, or has other channels than those of training.
        """
        found = self.explain(picture)
        with self._resources().in_use():
            return found.scores()
