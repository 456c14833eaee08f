"""The part of a report that shows pictures beside their true and predicted classes."""

from typing import Any

import numpy as np

from covdesc._types import Array
from covdesc.data.pixel_labels import UNLABELLED
from covdesc.io.pictures import LUMA
from covdesc.plot._canvas import jpeg_url
from covdesc.tasks.maps.images import tinted
from covdesc.tasks.maps.palette import palette
from covdesc.tasks.segment.scores import Example, SegmentationScores

_ERROR = (255, 0, 80)


def _panels(example: Example, colours: Array) -> list[str]:
    grey = np.rint(example.picture.clip(0, 1) @ LUMA * 255).astype(np.uint8)
    table = np.zeros((UNLABELLED + 1, 3), np.uint8)
    table[: len(colours)] = colours
    truth, answer = (tinted(grey, labels, table) for labels in (example.truth, example.answer))
    labelled = example.truth != UNLABELLED
    if labelled.mean() < 0.5:  # Strokes are too thin for a tint to show.
        truth[labelled] = table[example.truth[labelled]]
    errors = (grey[..., None] // 2 + 32).repeat(3, axis=2)
    errors[labelled & (example.truth != example.answer)] = _ERROR
    return [
        jpeg_url(example.picture),
        *(jpeg_url(panel / 255) for panel in (truth, answer, errors)),
    ]


def segmentation_content(scores: SegmentationScores) -> dict[str, Any]:
    painted = scores.model.painted
    colours = palette(len(scores.classes)) if painted is None else painted
    return {
        "summary": scores.summary(),
        "colours": [f"#{colour.tobytes().hex()}" for colour in colours],
        "examples": [(found, _panels(found, colours)) for found in scores.examples],
    }
