"""Validating class labels and groups."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from covdesc._errors import InputError
from covdesc._types import Array
from covdesc._words import some_of

_UNGROUPED = "\n"
"""The prefix of the placeholder group of an ungrouped item. No real name starts with it."""
_MISSING = {"", "nan", "nat", "<na>", "#n/a"}
"""How NumPy, pandas and spreadsheets spell an empty cell. "NA" and "None" may be real classes."""
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_MAX_FRACTIONAL_CLASSES = 20


def is_missing(value: object) -> bool:
    return value is None or str(value).strip().casefold() in _MISSING


def _cells(values: ArrayLike, name: str, length: int) -> list[Any]:
    # As objects, since NumPy would turn a NaN among text into the class "nan".
    cells = np.asarray(values, object)
    if cells.shape != (length,):
        raise InputError(f"there are {length} items, but {name} has the shape {cells.shape}")
    return list(cells.tolist())


def _uniform(cells: list[Any], name: str) -> Array:
    if (array := np.array(cells)).dtype.kind not in "Uiubf" or array.ndim != 1:
        raise InputError(f"{name} must be all text or all numbers")
    return array


def check_discrete(labels: Sequence[Any]) -> None:
    """Refuse continuous labels: fractional numbers that seldom repeat, or take many values."""
    sizes = Counter(labels)
    if len(sizes) < 3 or not all(_NUMBER.fullmatch(str(label)) for label in sizes):
        return
    fractional = any(float(str(label).replace(",", ".")) % 1 for label in sizes)
    seldom_repeat = 3 * list(sizes.values()).count(1) > len(sizes)
    if fractional and (seldom_repeat or len(sizes) > _MAX_FRACTIONAL_CLASSES):
        raise InputError(
            f"the labels look like measurements, not classes: {len(sizes):,} values such as "
            f"{some_of(sizes)}. Sort them into bins or, if they are classes, give them names"
        )


def checked_labels(labels: ArrayLike, length: int) -> Array:
    """Validate the class labels of `length` items."""
    cells = _cells(labels, "labels", length)
    if missing := [i for i, c in enumerate(cells) if is_missing(c) or c in (math.inf, -math.inf)]:
        raise InputError(f"labels are missing at the positions {some_of(missing, 5)}")
    array = _uniform(cells, "labels")
    if array.dtype.kind == "f":
        check_discrete(array.tolist())
    return array


def checked_groups(groups: ArrayLike | None, length: int) -> Array | None:
    """Validate groups, giving each ungrouped item its own. None if no item has a group."""
    cells = [] if groups is None else _cells(groups, "groups", length)
    if all(missing := list(map(is_missing, cells))):
        return None
    if any(missing):
        cells = [f"{_UNGROUPED}{i}" if missing[i] else _name(c) for i, c in enumerate(cells)]
    return _uniform(cells, "groups")


def _name(group: Any) -> str:
    """One name for 7, "7" and the 7.0 that pandas makes of it beside an empty cell."""
    return str(int(group) if isinstance(group, float) and group.is_integer() else group)


def group_names(groups: Array | None, length: int) -> Array:
    """The name of each item's group, which is empty where it was given none."""
    names = [""] * length if groups is None else map(_name, groups.tolist())
    return np.array(["" if name.startswith(_UNGROUPED) else name for name in names], str)
