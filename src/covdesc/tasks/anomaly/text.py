"""What the commands print about anomaly detection."""

from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import wrap
from typing import Any

from covdesc._words import counted, percent, some_of
from covdesc.tasks.anomaly.heat_map import Verdict
from covdesc.tasks.anomaly.model import Model
from covdesc.tasks.anomaly.scores import AnomalyScores
from covdesc.tasks.base import Table, interval_text, listing, rate_row

_POSITION_MATTERS = 0.3
BOX_COLUMNS = "x", "y", "width", "height"


@dataclass(frozen=True)
class VerdictFormatter:
    threshold: float

    @property
    def columns(self) -> list[str]:
        return ["path", "score", "threshold", "passed", "reason", "defects", *BOX_COLUMNS, "error"]

    def row(self, found: Verdict) -> list[object]:
        """With the box of the worst defect."""
        box = found.boxes[0] if found.boxes else [None] * 4
        return [
            found.path,
            found.score,
            self.threshold,
            found.passed,
            found.reason,
            len(found.boxes),
            *box,
            found.error,
        ]

    def record(self, found: Verdict) -> dict[str, Any]:
        boxes = [
            dict(zip(BOX_COLUMNS, box, strict=True), score=score)
            for box, score in zip(found.boxes, found.box_scores, strict=True)
        ]
        record = dict(zip(self.columns[:5], self.row(found), strict=False), boxes=boxes)
        return record | ({"error": found.error} if found.error else {})

    def line(self, found: Verdict) -> str:
        verdict = "pass" if found.passed else f"FAIL {found.reason}"
        cells = [
            f"{verdict:15}",
            " " * 5 if found.score is None else f"{found.score:5.1f}",
            found.path,
        ]
        if found.reason == "defect":
            cells.append(some_of((f"{w}x{h} at ({x}, {y})" for x, y, w, h in found.boxes), 2))
        return "  ".join(cells)


def of_model(model: Model) -> Iterator[str | Table]:
    summary, rule = model.summary, model.summary.rule
    matters = "matters" if summary.position_share > _POSITION_MATTERS else "hardly matters"
    lines = [
        f"A picture fails above a score of {rule.threshold:.1f}; good ones score about "
        f"{rule.typical:.1f}. That aims to reject at most {percent(rule.false_reject_rate)} of "
        f"good parts, going by {counted(rule.specimens, 'specimen')}.",
        f"Position {matters}: it explains {summary.position_share:.0%} of the variation.",
        summary.accepted and f"Updates added {counted(summary.accepted, 'good picture')}.",
        summary.suspects and f"Left out as probably defective: {some_of(summary.suspects, 10)}.",
    ]
    yield from (part for line in lines if line for part in wrap(str(line), 100))


def of_training(model: Model, seconds: float) -> Iterator[str | Table]:
    summary = model.summary
    defective = f" and {summary.defective:,} defective" * bool(summary.defective)
    pictures = counted(summary.good, "good picture") + defective
    done = "Updated the model of" if summary.accepted else f"Trained {model.recipe.name} on"
    yield from (f"{done} {pictures} in {seconds:.1f} s.", *of_model(model))


def of_scores(scores: AnomalyScores) -> Iterator[str | Table]:
    found = scores.summary()
    good = found["count"] - found["defective"]
    counts = f"{good:,} good and {found['defective']:,} defective"
    yield from (f"Recipe {found['recipe']}, {scores.protocol}, {counts} scored", "")
    for caution in scores.cautions:
        yield from (*wrap(caution, 100), "")
    rows = [
        (
            title,
            percent(own["value"]),
            interval_text(own["interval"]),
            "",
        )
        for key, title in {
            "auroc": "Picture AUROC",
            "pixel_auroc": "Pixel AUROC",
            "aupro": "AUPRO",
        }.items()
        if (own := found[key])
    ]
    titles = {"missed": "Missed defects", "false_rejects": "False rejects"}
    yield Table(
        [*rows, *(rate_row(title, found[key]) for key, title in titles.items() if found[key])], [1]
    )
    rate = percent(found["false_reject_rate"])
    yield f"The threshold, {scores.threshold:.1f}, aims at {rate} of false rejects."
    if len(kinds := found["missed_by_kind"]) > 1:
        table = [(name, f"{own['wrong']:,} of {own['items']:,}") for name, own in kinds.items()]
        yield from ("", Table([("Kind", "Missed"), *table], [1]))
    yield from listing("Defects that passed", found["passed_defects"])
    yield from listing("Good pictures that failed", found["rejected_good"])
    if found["points"]:
        table = [
            (f"{p['missed']:.0%} missed", percent(p["false_rejects"])) for p in found["points"]
        ]
        yield from ("", Table([("With hindsight", "False rejects"), *table], [1]))
