"""The scores of a segmentation model on pixels that it has not seen."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from covdesc._runtime.files import PathLike
from covdesc._types import Array, Floats, Ints
from covdesc.data.pixel_labels import UNLABELLED, histogram
from covdesc.data.tables import save_table
from covdesc.tasks.base import RESULTS
from covdesc.tasks.segment.model import Model

_STRIP_PIXELS = 1 << 22


class Example(NamedTuple):
    """A reduced picture with its true and predicted classes, for the report."""

    name: str
    mean_iou: float
    picture: Floats
    truth: Array
    answer: Array


def confusion_of(truth: Array, answer: Array, count: int) -> Ints:
    """Labelled pixels by their true and their predicted class."""
    pieces, total = 1 + truth.size // _STRIP_PIXELS, np.zeros((UNLABELLED + 1) * count, np.int64)
    for own, other in zip(
        np.array_split(truth, pieces), np.array_split(answer, pieces), strict=True
    ):
        total += histogram(own.astype(np.uint16) * np.uint16(count) + other, len(total))
    return total.reshape(-1, count)[:count]


def iou_of(confusion: Ints) -> Floats:
    """Of each class; NaN for one that no pixel truly has."""
    right, true = confusion.diagonal(), confusion.sum(axis=1)
    return np.where(true > 0, right / np.maximum(true + confusion.sum(axis=0) - right, 1), np.nan)


def mean_iou_of(confusion: Ints) -> float:
    return float(np.nanmean(iou_of(confusion)))


def _number(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)


@dataclass(frozen=True, eq=False)
class SegmentationScores:
    """The result of `evaluate` for segmentation. Only labelled pixels count.

    Attributes
    ----------
    protocol : str
        How the pixels were held out.
    names : list of str
        The pictures that were scored.
    confusions : ndarray of shape (n_pictures, n_classes, n_classes)
        Each picture's pixels, by their true and their predicted class.
    fold_ious : list of float
        The mean IoU of each fold.
    complete : bool
        Whether the labels are masks that cover most pixels, and so give true area fractions.
    cautions : tuple of str
        Reasons to doubt the scores.

    Examples
    --------
    >>> import covdesc
    >>> from skimage import data
    >>> pair = np.hstack([data.brick(), data.grass()])
    >>> pictures = pair[:96], pair[96:192]
    >>> masks = [np.indices((96, 1024))[1] // 512] * 2
    >>> covdesc.evaluate(covdesc.Dataset.of_masks(pictures, masks)).mean_iou > 0.95
    True
    """

    protocol: str
    model: Model = field(repr=False)
    names: list[str] = field(repr=False)
    confusions: Ints = field(repr=False)
    fold_ious: list[float]
    complete: bool
    examples: list[Example] = field(repr=False)
    cautions: tuple[str, ...] = ()

    @property
    def classes(self) -> Array:
        """The labels, in the order of every array's class axis."""
        return self.model.classes

    @property
    def confusion(self) -> Ints:
        """The confusion matrix of all pictures together."""
        return np.asarray(self.confusions.sum(axis=0))

    @property
    def iou(self) -> Floats:
        """The intersection over union of each class, with all pictures pooled."""
        return iou_of(self.confusion)

    @property
    def mean_iou(self) -> float:
        """The mean of `iou` over the classes that the labels hold."""
        return mean_iou_of(self.confusion)

    @property
    def area_errors(self) -> Floats:
        """Predicted minus true area fraction, by picture and class; NaN unless `complete`."""
        errors = self.confusions.sum(axis=1) - self.confusions.sum(axis=2)
        totals = self.confusions.sum(axis=(1, 2))[:, None]
        return np.asarray(errors / totals * (1 if self.complete else np.nan))

    def by_class(self) -> list[dict[str, Any]]:
        """List each class's scores.

        Returns
        -------
        list of dict
            With "label", "pixels", "iou", "recall", "precision", and the mean absolute "area_error"
            and the mean "area_bias" of a picture's area fraction. What is undefined is None.
        """
        confusion, errors = self.confusion, self.area_errors
        with np.errstate(invalid="ignore"):
            recall, precision = (confusion.diagonal() / confusion.sum(axis) for axis in (1, 0))
        columns = {"iou": self.iou, "recall": recall, "precision": precision}
        columns |= {"area_error": abs(errors).mean(axis=0), "area_bias": errors.mean(axis=0)}
        return [
            {"label": label, "pixels": int(confusion[k].sum())}
            | {name: _number(column[k]) for name, column in columns.items()}
            for k, label in enumerate(self.classes.tolist())
        ]

    def summary(self) -> dict[str, Any]:
        """The scores as plain data, as `covdesc evaluate --json` prints them."""
        return {
            "task": self.model.task,
            "mean_iou": self.mean_iou,
            "accuracy": float(self.confusion.trace() / self.confusion.sum()),
            "area_error": _number(abs(self.area_errors).mean()),
            "fold_ious": self.fold_ious,
            "count": len(self.names),
            "protocol": self.protocol,
            "recipe": self.model.recipe.name,
            "classes": self.by_class(),
            "confusion": self.confusion.tolist(),
            "cautions": list(self.cautions),
        }

    def write_results(self, path: PathLike, *, force: bool = False) -> None:
        """Write a row for each picture and class, with its IoU and its pixels.

        Parameters
        ----------
        path : path
            A .csv or .tsv file.
        force : bool, default False
            Whether to replace a file that is not an earlier output of this kind.

        Raises
        ------
        OutputError
            If the file cannot be written, or would replace another kind of file.
        """
        rows: list[tuple[object, ...]] = [
            ("path", "label", "iou", "true_pixels", "predicted_pixels")
        ]
        for name, confusion in zip(self.names, self.confusions, strict=True):
            counts = confusion.sum(axis=1).tolist(), confusion.sum(axis=0).tolist()
            columns = self.classes.tolist(), map(_number, iou_of(confusion)), *counts
            rows += [(name, *cells) for cells in zip(*columns, strict=True)]
        save_table(rows, path, RESULTS, force)
