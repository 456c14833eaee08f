"""Merging neighbouring segments, the most alike first, and finding a window inside each result."""

import heapq
import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covdesc._types import Floats, Ints
from covdesc.regions.segments import Segments, Window, gaussian_of

_OUTSIDE_PENALTY = 4
"""A window takes in one sample from outside its region only to gain this many from inside."""


def _logdet(moments: Floats) -> float:
    return float(np.linalg.slogdet(gaussian_of(moments)[1])[1])


@dataclass(frozen=True)
class _Region:
    members: list[int]
    moments: Floats
    borders: Counter[int]
    """The length that it shares with each neighbour."""

    @property
    def size(self) -> float:
        return float(self.moments[-1, -1])

    @cached_property
    def logdet(self) -> float:
        return _logdet(self.moments)


def _borders(numbers: Ints) -> list[Counter[int]]:
    borders: list[Counter[int]] = [Counter() for _ in range(numbers.max() + 1)]
    for grid in numbers, numbers.T:
        differs = grid[1:] != grid[:-1]
        for one, other in zip(grid[1:][differs].tolist(), grid[:-1][differs].tolist(), strict=True):
            borders[one][other] += 1
            borders[other][one] += 1
    return borders


def _merge_cost(one: _Region, other: _Region, border: int) -> float:
    """The log-likelihood lost by one Gaussian for both, scaled to favour small, adjacent ones."""
    loss = _logdet(one.moments / one.size + other.moments / other.size)
    loss -= (one.logdet + other.logdet) / 2
    return loss * math.pow(min(one.size, other.size), 0.75) / math.sqrt(border)


def merged(segments: Segments, largest: float) -> list[list[int]]:
    """The segments in every region that arises, of at most `largest` samples or one segment."""
    borders = _borders(segments.numbers)
    regions = [_Region([k], moments, borders[k]) for k, moments in enumerate(segments.moments)]
    queue: list[tuple[float, int, int]] = []

    def enqueue(number: int) -> None:
        for other, length in regions[number].borders.items():
            if other < number:
                cost = _merge_cost(regions[number], regions[other], length)
                heapq.heappush(queue, (cost, number, other))

    for number in range(len(regions)):
        enqueue(number)
    while queue:
        _, first, second = heapq.heappop(queue)
        one, other = regions[first], regions[second]
        if second not in one.borders or one.size + other.size > largest:
            continue
        outline = one.borders + other.borders
        del outline[first], outline[second]
        for neighbour, length in outline.items():
            theirs = regions[neighbour].borders
            del theirs[first], theirs[second]
            theirs[len(regions)] = length
        one.borders.clear()
        other.borders.clear()
        regions.append(_Region(one.members + other.members, one.moments + other.moments, outline))
        enqueue(len(regions) - 1)
    return [region.members for region in regions]


def inner_window(segments: Segments, members: list[int]) -> Window:
    """The rectangle that holds most of a region and little else."""
    edges = np.array([[(s.start, s.stop) for s in segments.windows[k]] for k in members])
    (y, x), (y_end, x_end) = edges[..., 0].min(axis=0), edges[..., 1].max(axis=0)
    gains = np.where(np.isin(segments.numbers[y:y_end, x:x_end], members), 1, -_OUTSIDE_PENALTY)
    sums = np.pad(gains.cumsum(axis=0).cumsum(axis=1), (1, 0))

    def best_from(top: int) -> tuple[int, int, int, int, int]:
        strips = sums[top + 1 :] - sums[top]
        totals = strips - np.minimum.accumulate(strips, axis=1)
        row, right = divmod(int(totals.argmax()), totals.shape[1])
        left = int(strips[row, : right + 1].argmin())
        return totals[row, right], top, top + 1 + row, left, right

    _, top, bottom, left, right = max(map(best_from, range(len(gains))))
    return slice(y + top, y + bottom), slice(x + left, x + right)
