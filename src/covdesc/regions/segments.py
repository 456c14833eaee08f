"""Superpixels whose borders follow changes of texture or colour.

Segments start as a grid. Each round fits a mean and a covariance to each, and assigns every sample
to the nearby segment under which it and its neighbours are most likely.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from covdesc._runtime.pool import imap
from covdesc._types import Floats, Ints
from covdesc.features.filters import blurred
from covdesc.features.local import Local

_ROUNDS, _SEARCH_RADIUS = 6, 3
_FLOOR = 0.003
_DEGREES_OF_FREEDOM = 10
"""Of Student's t-distribution, whose heavy tails limit the influence of an outlier."""
_DATA_TERM_BLUR, _COHESION_BLUR, _COHESION = 0.8, 3.0, 2.0

Window = tuple[slice, ...]


@dataclass(frozen=True)
class Segments:
    numbers: Ints
    """Each sample's segment."""
    moments: Floats
    """Each segment's sum of (f, 1)(f, 1)' over its samples f."""
    windows: list[Window]
    """The bounding box of each segment."""

    @property
    def sizes(self) -> Floats:
        return self.moments[:, -1, -1]


def gaussian_of(moments: Floats) -> tuple[Floats, Floats]:
    """The mean and the covariance, with a floor."""
    means = moments[-1, :-1] / moments[-1, -1]
    covariance = moments[:-1, :-1] / moments[-1, -1] - np.outer(means, means)
    return means, covariance + _FLOOR * np.eye(len(means))


def _segments_of(channels: Floats, numbers: Ints) -> Segments:
    from scipy.ndimage import find_objects

    numbers = (np.cumsum(np.bincount(numbers.ravel()) > 0) - 1)[numbers]
    windows = find_objects(numbers + 1)
    members = (channels[w][numbers[w] == k].astype(np.float64) for k, w in enumerate(windows))
    return Segments(numbers, np.array([samples.T @ samples for samples in members]), windows)


def _assignment_costs(channels: Floats, segments: Segments, number: int) -> tuple[Window, Floats]:
    """A window around a segment, and the cost of assigning each sample there to the segment."""
    near = tuple(
        slice(max(0, s.start - _SEARCH_RADIUS), s.stop + _SEARCH_RADIUS)
        for s in segments.windows[number]
    )
    means, covariance = gaussian_of(segments.moments[number])
    root = np.linalg.cholesky(covariance)
    white = (channels[near][..., :-1] - means) @ np.linalg.inv(root).T
    squares = np.einsum("yxc,yxc->yx", white, white)
    energy = (_DEGREES_OF_FREEDOM + len(root)) / 2 * np.log1p(squares / _DEGREES_OF_FREEDOM)
    membership = blurred((segments.numbers[near] == number).astype(np.float32), _COHESION_BLUR)
    cost = blurred(energy, _DATA_TERM_BLUR) + np.log(root.diagonal()).sum() - _COHESION * membership
    return near, cost


def segment(picture: Floats, side: float) -> Segments:
    """Segments of about `side` samples across."""
    values = next(Local().feature_maps(picture)).dense()
    channels = np.dstack([values, np.ones_like(values[..., 0])])
    down, across = (np.arange(n) * max(1, round(n / side)) // n for n in channels.shape[:2])
    segments = _segments_of(channels, down[:, None] * (across[-1] + 1) + across)
    for _ in range(_ROUNDS):
        numbers, least = segments.numbers.copy(), np.full(segments.numbers.shape, np.inf)
        candidates = np.flatnonzero(segments.sizes >= side**2 / 4)
        costs = imap(partial(_assignment_costs, channels, segments), candidates)
        for number, (near, cost) in zip(candidates, costs, strict=True):
            won = cost < least[near]
            least[near][won], numbers[near][won] = cost[won], number
        segments = _segments_of(channels, numbers)
    return segments
