"""Overlap between boxes of (x, y, width, height)."""

import numpy as np
from numpy.typing import ArrayLike

from covdesc._types import Floats, Ints


def _intersection_area(a: Ints, b: Ints) -> Floats:
    ends = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    sides = ends - np.maximum(a[..., :2], b[..., :2])
    return np.asarray(sides.clip(0).prod(axis=-1), float)


def intersection_over_union(one: ArrayLike, other: ArrayLike) -> Floats:
    a, b = np.asarray(one), np.asarray(other)
    shared = _intersection_area(a, b)
    return np.asarray(shared / (a[..., 2:].prod(axis=-1) + b[..., 2:].prod(axis=-1) - shared))


def suppress(boxes: Ints, distances: Floats, overlap: float, most: int | None) -> Ints:
    """Non-maximum suppression: the rows to keep, best first, up to `most` of them.

    A box is dropped if its intersection with a better one exceeds `overlap` of the smaller one's
    area.
    """
    remaining = np.argsort(distances, kind="stable")
    kept: list[int] = []
    areas = boxes[:, 2] * boxes[:, 3]
    while len(remaining) and len(kept) != most:
        best, remaining = remaining[0], remaining[1:]
        kept.append(best)
        shared = _intersection_area(boxes[best], boxes[remaining])
        remaining = remaining[shared <= overlap * np.minimum(areas[best], areas[remaining])]
    return np.array(kept, np.intp)
