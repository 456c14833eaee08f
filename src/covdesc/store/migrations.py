"""From each released format of the model file to the next. Stages migrate their own settings."""

from collections.abc import Callable
from typing import Any

import numpy as np

from covdesc._types import Arrays


def _from_format_1(header: dict[str, Any], tensors: Arrays) -> None:
    """Format 2 records the training items' groups, and its inspections fail closed."""
    tensors["data/group_keys"], tensors["data/fully_grouped"] = (
        np.empty(0, "<u8"),
        np.zeros(1, bool),
    )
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
