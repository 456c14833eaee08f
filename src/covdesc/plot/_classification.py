"""The plots and picture cards in the report of a classification."""

from collections.abc import Callable
from typing import Any

import numpy as np

from covdesc._errors import MediaError
from covdesc.io.resizing import rescale
from covdesc.plot import _scores
from covdesc.plot._canvas import data_url, jpeg_url, new_figure, rendered
from covdesc.tasks.classify.scores import Evaluation

_CARDS, _MISS_CARDS = 12, 60
_THUMBNAIL = 300


def _thumbnail(scores: Evaluation, row: int) -> str | None:
    try:
        picture = scores.model.recipe.reader.preview(scores.items[row].source)
    except MediaError:
        return None
    return jpeg_url(rescale(picture, min(1, _THUMBNAIL / max(picture.shape))))


def _card(scores: Evaluation, row: int) -> dict[str, Any]:
    return scores.result(row) | {
        "name": scores.items[row].name,
        "thumbnail": _thumbnail(scores, row),
    }


def classification_content(evaluation: Evaluation) -> dict[str, Any]:
    def drawn(draw: Callable[..., object], width: float, height: float) -> str:
        figure = new_figure(width, height)
        draw(evaluation, ax=figure.add_subplot())
        return data_url("svg+xml", rendered(figure, "svg"))

    count, suspects = len(evaluation.classes), evaluation.suspects()[:_CARDS]
    side = float(np.clip(4 + count / 8, 4, 14))
    plots = {
        "confusion": drawn(_scores.confusion_matrix, side, side),
        "calibration": drawn(_scores.calibration, 4.6, 4.4),
        "embedding": drawn(_scores.data_map, *((6, 4.4) if count <= 20 else (11, 8))),
    }
    verdicts: dict[str, Any] = {}
    if evaluation.good is not None:
        verdicts = {
            "inspection": evaluation.summary()["inspection"],
            "passed": [_card(evaluation, row) for row in evaluation.passed_defects()[:_MISS_CARDS]],
            "failed": [_card(evaluation, row) for row in evaluation.failed_goods()[:_CARDS]],
        }
        if evaluation.missed and evaluation.false_rejects:
            plots["tradeoff"] = drawn(_scores.tradeoff, 6, 4)
    mistakes = [row for row in evaluation.mistakes() if row not in suspects][:_CARDS]
    return verdicts | {
        "plots": plots,
        "by_class": sorted(
            evaluation.by_class(), key=lambda row: (row["recall"] is None, row["recall"])
        ),
        "suspects": [_card(evaluation, row) for row in suspects],
        "mistakes": [_card(evaluation, row) for row in mistakes],
    }
