"""From each released format of the model file to the next. Stages migrate their own settings."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from covdesc._types import Arrays


def _stages_of_format_1(header: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for role, stage in header["stages"].items():
        settings = stage["settings"]
        if (
            stage["kind"] == "svm"
            and sum(header["summary"]["class_sizes"]) > 2 * settings["landmarks"]
        ):
            stage["kind"] = "kernel-ridge"
            del settings["pairwise"]
        yield stage | {"role": role}
        if stage["kind"] == "pretrained":  # It included the texture branch.
            own = {key: settings.pop(key) for key in ("colour_gain", "least_side")}
            yield {"role": role, "kind": "texture", "version": 1, "settings": own}


def _from_format_1(header: dict[str, Any], tensors: Arrays) -> None:
    """Format 2 has a task and branches, records the items' groups, and fails inspections closed."""
    header.update(task="classify", stages=list(_stages_of_format_1(header)))
    tensors["data/group_keys"] = np.empty(0, "<u8")
    tensors["data/fully_grouped"] = np.zeros(1, bool)
    if rule := header["summary"].get("inspection"):
        rule["threshold"] = max(rule["threshold"], 0.5)
        # The stored rate counted only the items that failed by their probability.
        rule.update(least_contrast=1e-4, defective_specimens=None, false_reject_rate=None)


_STEPS: list[Callable[[dict[str, Any], Arrays], None]] = [_from_format_1]
FORMAT = 1 + len(_STEPS)


def migrate(header: dict[str, Any], tensors: Arrays) -> None:
    """Bring a file's header and arrays up to `FORMAT`, in place."""
    for step in _STEPS[header["format"] - 1 :]:
        step(header, tensors)
