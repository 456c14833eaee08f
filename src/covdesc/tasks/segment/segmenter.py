"""`Segmenter`: segmentation as an estimator."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from covdesc._errors import InputError
from covdesc._runtime.files import PathLike
from covdesc._seeds import seed_of
from covdesc._types import Array
from covdesc.data.items import Dataset, as_items, listed_items
from covdesc.io.sources import is_path
from covdesc.tasks.base import Data, Options
from covdesc.tasks.estimator import TaskEstimator
from covdesc.tasks.maps.label_map import LabelMap
from covdesc.tasks.segment.model import AreaFractions, Model
from covdesc.tasks.segment.protocols import score_pictures
from covdesc.tasks.segment.task import Segmentation
from covdesc.tasks.segment.training import LabelledPictures


def _as_data(pictures: Any, masks: Iterable[Any] | None) -> Data:
    if masks is not None:
        return Dataset.of_masks(listed_items(pictures), listed_items(masks))
    if not (is_path(pictures) or isinstance(pictures, Dataset)):
        raise InputError("give a mask for each picture, or a folder, a manifest or a COCO file")
    data: Data = pictures
    return data


class Segmenter(TaskEstimator[Model]):
    """Label every pixel, after learning from brush strokes, masks or boxes.

    Parameters
    ----------
    recipe : {"auto", "deep"}, default "auto"
        "deep" adds a pretrained network's patch features, and needs the extra of that name.
    settings : dict, optional
        Changes to the settings that ``covdesc recipes pixels`` lists.
    skip_bad : bool, default False
        Whether `fit` leaves out unreadable pictures and masks, instead of listing them in an error.
    n_jobs : int, optional
        The most threads to use. By default, all usable cores.
    cache : path, optional
        A folder that keeps the checks of the training pictures between runs.
    scheduler : str or distributed.Client, optional
        A Dask cluster that checks the training pictures.
    random_state : int or None, default 0
        The seed of sampling and training.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The masks' numbers, their colours as "#rrggbb", or the names of boxes and polygons.
    class_pixels_ : list of int
        The number of labelled pixels of each class.
    settings_ : dict
        Every setting, with the values that training chose.

    Examples
    --------
    >>> import covdesc
    >>> import numpy as np
    >>> from skimage import data
    >>> picture = np.hstack([data.brick()[:128, :128], data.grass()[:128, :128]])
    >>> strokes = np.zeros(picture.shape, np.uint8)
    >>> strokes[30::60, 20:100], strokes[30::60, 156:236] = 1, 2
    >>> model = covdesc.Segmenter().fit([picture], [strokes], unlabelled=0)
    >>> model.predict([picture])[0][64, [50, 200]].tolist()
    [1, 2]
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

    def _adopt(self, model: Model) -> Self:
        self.model_, self.classes_, self.settings_ = model, model.classes, model.recipe.settings()
        self.class_pixels_ = model.summary.class_pixels
        return self

    def _options(self, unlabelled: Any) -> Options:
        seed = seed_of(self.random_state)
        return Options(
            self.recipe, self.settings, skip_bad=self.skip_bad, seed=seed, unlabelled=unlabelled
        )

    def fit(
        self, pictures: Any, masks: Iterable[Any] | None = None, *, unlabelled: Any = None
    ) -> Self:
        """Train on pictures with labelled pixels.

        Parameters
        ----------
        pictures : iterable or path
            Paths, Pillow images, or arrays with any channels last. Without `masks`, a folder of
            pictures and masks, a manifest or a COCO file.
        masks : iterable, optional
            For each picture an integer array, or an index, palette or colour image.
        unlabelled : int, str or tuple, optional
            The value or colour of the pixels that teach nothing, as around strokes. With None,
            0 is a class.

        Returns
        -------
        self

        Raises
        ------
        MediaError
            If pictures or masks cannot be read or differ in size, unless `skip_bad` is set.
        InputError
            If a setting is invalid, or there are fewer than two classes.
        """
        data, options = _as_data(pictures, masks), self._options(unlabelled)
        with self._resources().in_use():
            return self._adopt(Segmentation().train(data, options, lambda _: None))

    def map(self, picture: Any) -> LabelMap:
        """Label each pixel of one picture, with its confidence.

        Parameters
        ----------
        picture : path, PIL.Image.Image or ndarray
            At the magnification of training, and of any size up to 178 megapixels.

        Returns
        -------
        LabelMap

        Raises
        ------
        MediaError
            If the picture cannot be read, or has other channels than those of training.
        """
        check_is_fitted(self)
        with self._resources().in_use():
            return Segmentation().label_map(self.model_, listed_items([picture])[0], None, None)

    def predict(self, pictures: Iterable[Any]) -> list[Array]:
        """Predict a mask for each picture.

        Parameters
        ----------
        pictures : iterable
            Paths, Pillow images or arrays.

        Returns
        -------
        list of ndarray
            With the training masks' own values: numbers of shape (height, width), or colours of
            shape (height, width, 3). For named classes, indices into `classes_`.

        Raises
        ------
        MediaError
            At the first picture that cannot be read.
        """
        check_is_fitted(self)
        values = self.model_.mask_values
        return [values[self.map(item).labels] for item in as_items(pictures, copy=False)]

    def iter_predict(self, pictures: Iterable[Any]) -> Iterator[AreaFractions]:
        """Stream each picture's area fractions, in order and in bounded memory.

        Parameters
        ----------
        pictures : iterable
            Paths, Pillow images or arrays.

        Returns
        -------
        iterator of AreaFractions
            A picture that cannot be read gets one with its `error` set.
        """
        check_is_fitted(self)
        return self._resources().behind(self.model_.predictions(as_items(pictures, copy=False)))

    def score(
        self, pictures: Any, masks: Iterable[Any] | None = None, *, unlabelled: Any = None
    ) -> float:
        """Compute the mean IoU over the classes, with all pictures pooled.

        Unlike `evaluate`, this does not leave out the pictures of training.

        Parameters
        ----------
        pictures, masks, unlabelled
            As for `fit`.

        Returns
        -------
        float
        """
        check_is_fitted(self)
        with self._resources().in_use():
            test = LabelledPictures.for_testing(
                _as_data(pictures, masks), self.model_, self._options(unlabelled)
            )
            return score_pictures(self.model_, test).mean_iou
