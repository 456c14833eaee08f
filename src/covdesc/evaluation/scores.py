"""Held-out answers, and the scores that follow from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from covdesc._types import Array, Floats, Ints
from covdesc.data.items import Item
from covdesc.heads.calibration import balancing_weights


@dataclass(frozen=True)
class Evaluation:
    """What a model said of each held-out item. Scores run from 0 to 1."""

    protocol: str
    recipe: str
    settings: dict[str, Any]
    classes: Array
    items: list[Item]
    truth: Ints
    """Each item's label, as an index into `classes`."""
    probabilities: Floats
    folds: Ints
    groups: Ints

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

    @cached_property
    def accuracy_interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, widened as far as items of one group err together."""
        share, count = self.accuracy, float(len(self.truth))
        clustered = np.sum(np.bincount(self.groups, self.correct - share) ** 2)
        independent = count * share * (1 - share)
        count = count / max(1, clustered / independent) if independent else len(set(self.groups))
        pull = 1.96**2 / count
        middle = (share + pull / 2) / (1 + pull)
        reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
        return max(0.0, float(middle - reach)), min(1.0, float(middle + reach))

    def by_class(self) -> list[dict[str, Any]]:
        """Each class's count, recall, precision and commonest mistake; None where there is none."""
        rows, labels = [], self.classes.tolist()
        for k, label in enumerate(labels):
            hits, count, claimed = (
                self.confusion[k, k],
                self.confusion[k].sum(),
                self.confusion[:, k].sum(),
            )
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
            "fold_accuracies": self.fold_accuracies,
            "count": len(self.items),
            "protocol": self.protocol,
            "recipe": self.recipe,
            "classes": self.by_class(),
            "confusion": self.confusion.tolist(),
        }
