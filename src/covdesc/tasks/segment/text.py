"""What the commands print about segmentation."""

from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import wrap
from typing import Any

from covdesc._words import counted, percent
from covdesc.tasks.base import Table
from covdesc.tasks.segment.model import AreaFractions, Model
from covdesc.tasks.segment.scores import SegmentationScores


@dataclass(frozen=True)
class AreaFormatter:
    classes: list[Any]

    @property
    def columns(self) -> list[str]:
        return ["path", *(f"fraction_{label}" for label in self.classes), "confidence", "error"]

    def row(self, found: AreaFractions) -> list[object]:
        return [found.path, *map(found.fractions.get, self.classes), found.confidence, found.error]

    def record(self, found: AreaFractions) -> dict[str, Any]:
        fractions = {str(label): share for label, share in found.fractions.items()}
        record = {"path": found.path, "fractions": fractions, "confidence": found.confidence}
        return record | ({"error": found.error} if found.error else {})

    def line(self, found: AreaFractions) -> str:
        cells = [f"{label}: {percent(share):>6}" for label, share in found.fractions.items()]
        return "  ".join([*(cells or ["ERROR"]), found.path])


def of_model(model: Model) -> Iterator[str | Table]:
    summary = model.summary
    labels = "masks or boxes" if summary.complete else "strokes"
    yield f"It learnt from {labels}, and gives {summary.context:.0%} of its weight to texture."
    rows = [
        (c, f"{n:,}") for c, n in zip(summary.legend.classes, summary.class_pixels, strict=True)
    ]
    yield from ("", Table([("Class", "Labelled pixels"), *rows], [1]))


def of_training(model: Model, seconds: float) -> Iterator[str | Table]:
    pictures, classes = counted(model.summary.pictures, "picture"), len(model.classes)
    yield f"Trained {model.recipe.name} on {pictures} with {classes} classes in {seconds:.1f} s."
    yield from (*of_model(model), "")


def of_scores(scores: SegmentationScores) -> Iterator[str | Table]:
    summary, folds = scores.summary(), scores.fold_ious
    pictures = counted(len(scores.names), "picture")
    yield from (f"Recipe {summary['recipe']}, {scores.protocol}, {pictures} scored", "")
    for caution in scores.cautions:
        yield from (*wrap(caution, 100), "")
    spread = f"folds from {percent(min(folds))} to {percent(max(folds))}" if folds[1:] else ""
    rows = [
        ("Mean IoU", percent(scores.mean_iou), spread),
        ("Pixel accuracy", percent(summary["accuracy"]), ""),
    ]
    if scores.complete:
        rows.append(("Area error", percent(summary["area_error"]), "of a picture, for each class"))
    yield from (Table(rows, [1]), "")
    titles = {"iou": "IoU", "recall": "Recall", "precision": "Precision"}
    titles |= {"area_error": "Area error", "area_bias": "Area bias"} if scores.complete else {}
    table = [
        (row["label"], f"{row['pixels']:,}", *(percent(row[key]) for key in titles))
        for row in summary["classes"]
    ]
    yield Table([("Class", "Pixels", *titles.values()), *table], range(1, 2 + len(titles)))
