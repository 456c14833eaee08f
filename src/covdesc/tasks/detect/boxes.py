"""Overlap between boxes of (x, y, width, height)."""

import numpy as np
from numpy.typing import ArrayLike

from covdesc._types import Floats, Ints


def _shared_area(a: Ints, b: Ints) -> Floats:
    ends = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    sides = ends - np.maximum(a[..., :2], b[..., :2])
    return np.asarray(sides.clip(0).prod(axis=-1), float)


def intersection_over_union(one: ArrayLike, other: ArrayLike) -> Floats:
    a, b = np.asarray(one), np.asarray(other)
    shared = _shared_area(a, b)
    return np.asarray(shared / (a[..., 2:].prod(axis=-1) + b[..., 2:].prod(axis=-1) - shared))


def suppress(boxes: Ints, distances: Floats, overlap: float, most: int | None) -> Ints:
    """The rows to keep, best first.

    A box goes if it shares with a better one more than `overlap` of the smaller one's area.
    """
    waiting = np.argsort(distances, kind="stable")
    kept: list[int] = []
    areas = boxes[:, 2] * boxes[:, 3]
    while len(waiting) and len(kept) != most:
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        shared = _shared_area(boxes[best], boxes[waiting])
        waiting = waiting[shared <= overlap * np.minimum(areas[best], areas[waiting])]
    return np.array(kept, np.intp)
