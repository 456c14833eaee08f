"""Held-out answers, and the scores that follow from them."""

from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from covdesc._runtime.files import PathLike
from covdesc._types import Array, Floats, Ints
from covdesc.data.items import Item
from covdesc.data.tables import save_table
from covdesc.encoding.store import DescriptorStore
from covdesc.evaluation.intervals import interval
from covdesc.evaluation.projection import project
from covdesc.evaluation.tradeoff import Rate, Tradeoff
from covdesc.heads.base import Answers
from covdesc.heads.calibration import balancing_weights
from covdesc.io.contrast import LEAST_CONTRAST
from covdesc.tasks.base import RESULTS
from covdesc.tasks.classify.inspection import EVEN_ODDS, Inspection, class_number
from covdesc.tasks.classify.model import Model

_MOST_PROJECTED = 1500


@dataclass(frozen=True)
class Evaluation:
    """Held-out predictions and their scores, from `evaluate`. Scores run from 0 to 1.

    Examples
    --------
    >>> import covdesc
    >>> from skimage import data
    >>> photographs = data.brick(), data.grass()
    >>> tiles = [p[:96, x : x + 96] for p in photographs for x in range(0, 480, 96)]
    >>> labels = ["brick"] * 5 + ["grass"] * 5
    >>> covdesc.evaluate(covdesc.Dataset.of(tiles, labels)).confusion.tolist()
    [[5, 0], [0, 5]]
    """

    protocol: str
    """How the items were held out, in words."""
    model: Model
    """The one that was scored, or the first fold's."""
    items: list[Item]
    """Those that were scored, in the order in which they were given."""
    truth: Ints
    """Each item's label, as an index into `classes`."""
    probabilities: Floats
    """Of shape (n, n_classes), in the order of `classes`."""
    folds: Ints
    """The fold in which each item was held out."""
    groups: Ints
    """A number for each item, shared by those that were kept together."""
    good: Any = None
    """The class that passes inspection, if one was named or the model has one."""
    cautions: tuple[str, ...] = ()
    """What must be said beside the scores."""
    with_copies: Evaluation | None = None
    """The scores of the whole test set, if it holds duplicates of training items."""
    _answers: Answers = field(kw_only=True, repr=False)
    _rules: list[Inspection | None] = field(kw_only=True, repr=False)
    """The rule for passing items in each fold."""
    _store: DescriptorStore | None = field(default=None, repr=False)

    def inspecting(self, good: Any) -> Self:
        """Copy this evaluation, with `good` as the class that passes inspection."""
        whole = self.with_copies and self.with_copies.inspecting(good)
        return replace(self, good=good, with_copies=whole)

    @property
    def recipe(self) -> str:
        """The name of the recipe."""
        return self.model.recipe.name

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting of the model that was scored, or of the first fold's."""
        return self.model.recipe.settings()

    @property
    def classes(self) -> Array:
        """The labels, sorted, of shape (n_classes,)."""
        return self.model.classes

    @cached_property
    def predicted(self) -> Ints:
        """Each item's most probable class, as an index into `classes`."""
        return np.asarray(self.probabilities.argmax(axis=1))

    @cached_property
    def correct(self) -> Array:
        """Whether each item was predicted correctly."""
        return np.asarray(self.predicted == self.truth)

    @property
    def accuracy(self) -> float:
        """The share of the items that were predicted correctly."""
        return float(self.correct.mean())

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that were tested."""
        return float(np.average(self.correct, weights=balancing_weights(self.truth)))

    @property
    def fold_accuracies(self) -> list[float]:
        """The accuracy of each fold."""
        return [float(self.correct[self.folds == fold].mean()) for fold in np.unique(self.folds)]

    @cached_property
    def confusion(self) -> Ints:
        """Counts by true class (rows) and predicted class (columns)."""
        counts = np.zeros((len(self.classes),) * 2, np.int64)
        np.add.at(counts, (self.truth, self.predicted), 1)
        return counts

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for `accuracy`, widened as far as items of a group err together."""
        return interval(self.correct, np.zeros_like(self.truth), self.groups)

    @property
    def balanced_interval(self) -> tuple[float, float]:
        """The same interval for `balanced_accuracy`."""
        return interval(self.correct, self.truth, self.groups)

    def mistakes(self) -> list[int]:
        """The items that were mistaken, starting with the least probability for the true class."""
        wrong = np.flatnonzero(~self.correct)
        return list(wrong[np.argsort(self.probabilities[wrong, self.truth[wrong]])].tolist())

    def suspects(self) -> list[int]:
        """List the rows of confident mistakes, whose labels may be wrong.

        Their probability is at least 90%, and as high as that of a usual correct prediction.
        """
        confidence = self.probabilities.max(axis=1)
        usual = np.quantile(confidence[self.correct], 0.25) if self.correct.any() else 0.0
        bar = np.clip(usual, 0.9, 0.99)
        return [row for row in self.mistakes() if confidence[row] >= bar]

    def _reasons(self, good: Any, any_threshold: bool) -> Array:
        """Where no model has a rule for this class, an item must be more likely good than not."""
        plain = Inspection(good, EVEN_ODDS, 0, None, LEAST_CONTRAST, None)
        reasons = np.empty(len(self.items), object)
        for fold, rule in enumerate(self._rules):
            rule = rule if rule and str(rule.good) == str(good) else plain
            rows = np.flatnonzero(self.folds == fold)
            reasons[rows] = rule.reasons(self._answers[rows], self.classes, any_threshold)
        return reasons

    @cached_property
    def reasons(self) -> Array:
        """Why each item failed inspection, as in `Prediction.reason`, or "" where it passed."""
        return self._reasons(self.good, any_threshold=False)

    @cached_property
    def _is_good(self) -> Array:
        return np.asarray(self.truth == class_number(self.classes, self.good))

    def _rate(self, rows: Array, wrong: Array) -> Rate | None:
        return Rate.of(wrong[rows], self.groups[rows]) if rows.any() else None

    @property
    def missed(self) -> Rate | None:
        """The `rate` at which defective specimens passed, and its `interval`, if any was tested."""
        return self._rate(~self._is_good, self.reasons == "")

    @property
    def false_rejects(self) -> Rate | None:
        """The `rate` and `interval` at which good specimens failed, for whatever reason."""
        return self._rate(self._is_good, self.reasons != "")

    def _by_probability_good(self, wanted: Array) -> list[int]:
        rows, column = np.flatnonzero(wanted), class_number(self.classes, self.good)
        return list(rows[np.argsort(-self.probabilities[rows, column])].tolist())

    def passed_defects(self) -> list[int]:
        """The defective items that passed, starting with the one that looked the most good."""
        return self._by_probability_good(~self._is_good & (self.reasons == ""))

    def failed_goods(self) -> list[int]:
        """The good items that failed, starting with the one that looked the least good."""
        return self._by_probability_good(self._is_good & (self.reasons != ""))[::-1]

    def tradeoff(self, good: Any = None) -> Tradeoff:
        """Compute missed defects and false rejects at every threshold.

        Items that are blank, novel or most probably defective fail at all thresholds.

        Parameters
        ----------
        good : label, optional
            The class that passes. By default, the evaluation's.

        Returns
        -------
        Tradeoff
            With the arrays `thresholds`, `misses` and `false_rejects`.

        Raises
        ------
        InputError
            Unless both good and defective items were scored.
        """
        number = class_number(self.classes, self.good if good is None else good)
        vetoed = self._reasons(label := self.classes.item(number), any_threshold=True) != ""
        probabilities = np.where(vetoed, -1, self.probabilities[:, number])
        return Tradeoff.of(label, probabilities, self.truth == number, self.groups)

    @cached_property
    def layout(self) -> tuple[Ints, Floats]:
        """The rows of up to 1,500 items, and their t-SNE coordinates, of shape (rows, 2)."""
        rows = np.sort(np.random.default_rng(0).permutation(len(self.items))[:_MOST_PROJECTED])
        if self._store:
            sample = self._store[rows].loaded()
        else:
            sample = self.model.describer.all([self.items[row] for row in rows])
        return rows, project(self.model.head.points(sample))

    def result(self, row: int) -> dict[str, Any]:
        """Describe the prediction for one item.

        Parameters
        ----------
        row : int
            An index into `items`.

        Returns
        -------
        dict
            "path", "label", "predicted", "probability" and "correct". With a good class, also
            "probability_good", "passed" and "reason".
        """
        probabilities = self.probabilities[row]
        result = {
            "path": self.items[row].name,
            "label": self.classes.item(self.truth[row]),
            "predicted": self.classes.item(self.predicted[row]),
            "probability": float(probabilities.max()),
            "correct": bool(self.correct[row]),
        }
        if self.good is not None:
            result["probability_good"] = float(probabilities[class_number(self.classes, self.good)])
            result |= {"passed": not self.reasons[row], "reason": self.reasons[row] or None}
        return result

    def write_results(self, path: PathLike, *, force: bool = False) -> None:
        """Write each item's `result` as a table.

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
        results = [self.result(row) for row in range(len(self.items))]
        save_table([results[0], *(result.values() for result in results)], path, RESULTS, force)

    def _inspection(self) -> dict[str, Any]:
        rates = {"missed": self.missed, "false_rejects": self.false_rejects}
        shares = {name: rate and rate.rate for name, rate in rates.items()}
        points = [{"name": "The model's threshold", **shares}]
        for share in (0.01, 0.05, 0.2) if all(rates.values()) else ():
            rejects = self.tradeoff().false_rejects_for(share)
            points.append(
                {"name": f"Missing at most {share:.0%}", "missed": share, "false_rejects": rejects}
            )
        return {
            "good": self.classes.item(class_number(self.classes, self.good)),
            **{
                name: rate and asdict(rate) | {"interval": list(rate.interval)}
                for name, rate in rates.items()
            },
            "reject_reasons": dict(Counter(self.reasons[self.failed_goods()]).most_common()),
            "passed_defects": [self.items[row].name for row in self.passed_defects()],
            "points": points,
        }

    def by_class(self) -> list[dict[str, Any]]:
        """Each class's count, recall, precision and commonest mistake; None where there is none."""
        rows, labels = [], self.classes.tolist()
        for k, label in enumerate(labels):
            hits = self.confusion[k, k]
            count = self.confusion[k].sum()
            claimed = self.confusion[:, k].sum()
            mistakes = self.confusion[k] * (np.arange(len(labels)) != k)
            rows.append(
                {
                    "label": label,
                    "count": int(count),
                    "recall": float(hits / count) if count else None,
                    "precision": float(hits / claimed) if claimed else None,
                    "mistaken_for": labels[mistakes.argmax()] if mistakes.any() else None,
                }
            )
        return rows

    def summary(self) -> dict[str, Any]:
        """The scores as plain data, as `covdesc evaluate --json` prints them."""
        extras = {} if self.good is None else {"inspection": self._inspection()}
        extras |= {"with_copies": self.with_copies.summary()} if self.with_copies else {}
        return {
            "accuracy": self.accuracy,
            "balanced_accuracy": self.balanced_accuracy,
            "accuracy_interval": list(self.accuracy_interval),
            "balanced_interval": list(self.balanced_interval),
            "fold_accuracies": self.fold_accuracies,
            "count": len(self.items),
            "protocol": self.protocol,
            "recipe": self.recipe,
            "classes": self.by_class(),
            "confusion": self.confusion.tolist(),
            "cautions": list(self.cautions),
        } | extras
