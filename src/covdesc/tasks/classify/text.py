"""What the commands print about classification."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import stdev
from textwrap import wrap
from typing import Any

from covdesc._words import counted, percent
from covdesc.tasks.base import Table, interval_text, listing, rate_row
from covdesc.tasks.classify.model import Model, Prediction, Summary
from covdesc.tasks.classify.scores import Evaluation

_MOST_LISTED = 10


@dataclass(frozen=True)
class PredictionFormatter:
    summary: Summary
    top: int
    timed: bool

    @cached_property
    def _extras(self) -> list[str]:
        inspects = bool(self.summary.inspection)
        times = ["start", "end"] * self.timed
        return ["novelty", "novel", *["passed"] * inspects, *times, *["reason"] * inspects]

    @cached_property
    def _label_width(self) -> int:
        return max(len(str(label)) for label in self.summary.classes)

    def _ranked(self, prediction: Prediction) -> list[tuple[Any, float]]:
        return list(prediction.probabilities.items())[: self.top]

    @property
    def columns(self) -> list[str]:
        endings = ["", *(f"_{rank}" for rank in range(2, self.top + 1))]
        ranks = [name + ending for ending in endings for name in ("label", "probability")]
        return ["path", *ranks, *self._extras, "error"]

    def row(self, prediction: Prediction) -> list[object]:
        ranked = [cell for pair in self._ranked(prediction) for cell in pair]
        extras = [getattr(prediction, name) for name in self._extras]
        return [prediction.path, *(ranked or [None] * 2 * self.top), *extras, prediction.error]

    def record(self, prediction: Prediction) -> dict[str, Any]:
        names = "path", "label", "probability", *self._extras
        record = {name: getattr(prediction, name) for name in names}
        if prediction.scale:
            record["scale"] = prediction.scale
        if self.top > 1:
            record["top"] = [
                {"label": label, "probability": probability}
                for label, probability in self._ranked(prediction)
            ]
        return record | ({"error": prediction.error} if prediction.error else {})

    def line(self, prediction: Prediction) -> str:
        rule, width = self.summary.inspection, self._label_width
        cells = [f"{label!s:{width}} {percent(p):>6}" for label, p in self._ranked(prediction)]
        cells = cells or ["ERROR".ljust(width + 7)]
        if rule:
            cells.insert(0, f"{'pass' if prediction.passed else f'FAIL {prediction.reason}':15}")
        cells.append(prediction.path)
        if prediction.start is not None:
            cells.append(f"{prediction.start:g} to {prediction.end:g} s")
        if rule and prediction.reason == "uncertain":
            cells.append(f"(needs over {percent(rule.threshold)} to pass)")
        if prediction.novel:
            cells.append(f"(perhaps none of these: novelty {prediction.novelty:.2f})")
        return "  ".join(cells)


def of_training(model: Model, seconds: float) -> Iterator[str]:
    summary, name = model.summary, model.recipe.name
    items = counted(sum(summary.class_sizes), model.recipe.reader.kind)
    yield f"Trained {name} on {items} of {len(summary.classes)} classes in {seconds:.1f} s."
    if (accuracy := summary.held_out_balanced_accuracy) is not None:
        yield (
            f"Balanced accuracy while tuning: {percent(accuracy)}. "
            "`covdesc evaluate` gives a cross-validated score."
        )
    if changes := [c for c in model.recipe.settings().get("ignore", ()) if c != "none"]:
        yield f"It ignores changes of {', '.join(changes)}."
    if summary.inspection:
        yield summary.inspection.in_words()


def of_model(model: Model) -> Iterator[str | Table]:
    summary = model.summary
    accuracy = percent(summary.held_out_balanced_accuracy)
    yield f"Seed {summary.seed}. Balanced accuracy while tuning: {accuracy}."
    if summary.inspection:
        yield summary.inspection.in_words()
    yield ""
    yield Table([("Class", "Items"), *zip(summary.classes, summary.class_sizes, strict=True)], [1])


def _accuracy(scores: Evaluation) -> Iterator[str | Table]:
    rows = [
        ("Accuracy", percent(scores.accuracy), interval_text(scores.accuracy_interval)),
        (
            "Balanced accuracy",
            percent(scores.balanced_accuracy),
            interval_text(scores.balanced_interval),
        ),
    ]
    if len(folds := scores.fold_accuracies) > 1:
        extremes = f"standard deviation; from {percent(min(folds))} to {percent(max(folds))}"
        rows.append(("Spread over folds", percent(stdev(folds)), extremes))
    if whole := scores.with_copies:
        rows += [
            ("Accuracy with the copies", percent(whole.accuracy), f"{len(whole.items):,} scored"),
            ("Balanced with the copies", percent(whole.balanced_accuracy), ""),
        ]
    yield from (Table(rows, [1]), "")
    table = [("Class", "Count", "Recall", "Precision", "Most often taken for")]
    for row in scores.by_class():
        mistake = "" if row["mistaken_for"] is None else row["mistaken_for"]
        table.append(
            (row["label"], row["count"], percent(row["recall"]), percent(row["precision"]), mistake)
        )
    yield Table(table, [1, 2, 3])


def _inspection(summary: dict[str, Any]) -> Iterator[str | Table]:
    found = summary["inspection"]
    titles = {"missed": "Missed defects", "false_rejects": "False rejects"}
    rows = [rate_row(title, found[key]) for key, title in titles.items()]
    if whole := summary.get("with_copies"):
        rows += [
            rate_row(f"{title} with the copies", whole["inspection"][key])
            for key, title in titles.items()
        ]
    yield Table(rows, [1])
    if reasons := found["reject_reasons"]:
        yield "Good items failed as: " + ", ".join(f"{why} ({n:,})" for why, n in reasons.items())
    yield from listing("Defects that passed", found["passed_defects"])
    if others := found["points"][1:]:
        table = [(point["name"], percent(point["false_rejects"])) for point in others]
        yield from ("", Table([("With hindsight", "False rejects"), *table], [1]))
    yield ""


def of_scores(scores: Evaluation) -> Iterator[str | Table]:
    yield from (f"Recipe {scores.recipe}, {scores.protocol}, {len(scores.items):,} scored", "")
    for caution in scores.cautions:
        yield from (*wrap(caution, 100), "")
    if scores.good is not None:
        yield from _inspection(scores.summary())
    yield from _accuracy(scores)
