"""Held-out answers, and the scores that follow from them."""

import io
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from covdesc._runtime.files import PathLike
from covdesc._types import Array, Floats, Ints
from covdesc.data.items import Item
from covdesc.data.tables import save_table, write_row
from covdesc.encoding.shelf import Shelf
from covdesc.evaluation.intervals import interval
from covdesc.evaluation.layout import lay_out
from covdesc.evaluation.tradeoff import Tradeoff
from covdesc.heads.calibration import balancing_weights
from covdesc.models.inspection import class_number
from covdesc.models.model import Model


@dataclass(frozen=True)
class Evaluation:
    """What a model said of each held-out item. Scores run from 0 to 1."""

    protocol: str
    model: Model
    """The one that was scored, or the first fold's."""
    items: list[Item]
    truth: Ints
    """Each item's label, as an index into `classes`."""
    probabilities: Floats
    folds: Ints
    groups: Ints
    good: Any = None
    """The class that passes inspection, if one was named or the model has one."""
    _shelf: Shelf | None = field(default=None, repr=False)

    @property
    def recipe(self) -> str:
        return self.model.recipe.name

    @property
    def settings(self) -> dict[str, Any]:
        return self.model.recipe.settings()

    @property
    def classes(self) -> Array:
        return self.model.classes

    @cached_property
    def predicted(self) -> Ints:
        return np.asarray(self.probabilities.argmax(axis=1))

    @cached_property
    def correct(self) -> Array:
        return np.asarray(self.predicted == self.truth)

    @property
    def accuracy(self) -> float:
        return float(self.correct.mean())

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that were tested."""
        return float(np.average(self.correct, weights=balancing_weights(self.truth)))

    @property
    def fold_accuracies(self) -> list[float]:
        return [float(self.correct[self.folds == fold].mean()) for fold in np.unique(self.folds)]

    @cached_property
    def confusion(self) -> Ints:
        """Counts by true class (rows) and predicted class (columns)."""
        counts = np.zeros((len(self.classes),) * 2, np.int64)
        np.add.at(counts, (self.truth, self.predicted), 1)
        return counts

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        """At 95%, allowing for groups."""
        return interval(self.correct, np.zeros_like(self.truth), self.groups)

    @property
    def balanced_interval(self) -> tuple[float, float]:
        return interval(self.correct, self.truth, self.groups)

    def mistakes(self) -> list[int]:
        """The items that were mistaken, starting with the least probability for the true class."""
        wrong = np.flatnonzero(~self.correct)
        return list(wrong[np.argsort(self.probabilities[wrong, self.truth[wrong]])].tolist())

    def suspects(self) -> list[int]:
        """Mistakes as sure as a usual right answer, and at least 90%: the label may be wrong."""
        sureness = self.probabilities.max(axis=1)
        usual = np.quantile(sureness[self.correct], 0.25) if self.correct.any() else 0.0
        bar = np.clip(usual, 0.9, 0.99)
        return [row for row in self.mistakes() if sureness[row] >= bar]

    def tradeoff(self, good: Any = None) -> Tradeoff:
        """Missed defects and false rejects at every threshold on the probability of `good`."""
        number = class_number(self.classes, self.good if good is None else good)
        return Tradeoff.of(
            self.classes.item(number), self.probabilities[:, number], self.truth == number
        )

    @cached_property
    def layout(self) -> tuple[Ints, Floats]:
        """Some or all of the items, and places in the plane where alike ones lie together."""
        return lay_out(self.model, self.items, self._shelf)

    def result(self, row: int) -> dict[str, Any]:
        """What was said of one item."""
        chances, rule = self.probabilities[row], self.model.summary.inspection
        result = {
            "path": self.items[row].name,
            "label": self.classes.item(self.truth[row]),
            "predicted": self.classes.item(self.predicted[row]),
            "probability": float(chances.max()),
            "correct": bool(self.correct[row]),
        }
        if self.good is not None:
            result["probability_good"] = float(chances[class_number(self.classes, self.good)])
        if rule:
            result["passed"] = bool(chances[class_number(self.classes, rule.good)] > rule.threshold)
        return result

    def write_results(self, path: PathLike) -> None:
        """Write each item's `result` as CSV."""
        results, text = [self.result(row) for row in range(len(self.items))], io.StringIO()
        for cells in (results[0], *(result.values() for result in results)):
            write_row(text, cells)
        save_table(text.getvalue(), path)

    def _inspection(self) -> dict[str, Any]:
        curve, rule = self.tradeoff(), self.model.summary.inspection
        rates = {
            f"Missing at most {rate:.0%}": (rate, curve.false_rejects_for(rate))
            for rate in (0.01, 0.05, 0.2)
        }
        if rule and rule.good == curve.good:
            rates = {"The model's threshold": curve.at(rule.threshold)} | rates
        points = [{"name": name, "missed": a, "false_rejects": b} for name, (a, b) in rates.items()]
        return {"good": curve.good, "points": points}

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
        } | ({} if self.good is None else {"inspection": self._inspection()})
