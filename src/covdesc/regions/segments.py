"""Cutting a picture into small segments whose borders follow changes of texture or colour.

Segments start as a grid. Each round fits a mean and a covariance to each, and hands every sample to
the nearby segment that explains it and its neighbours best. The channels look only a few pixels
far, so that one surface does not bleed into the next.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from covdesc._runtime.pool import imap
from covdesc._types import Floats, Ints
from covdesc.features.colour import OPPONENTS
from covdesc.features.filters import blurred
from covdesc.features.oriented import pooled_responses
from covdesc.io.resizing import resize

STRIDE = 4
"""Pixels between samples."""

_ROUNDS, _REACH = 6, 3
_FAINT, _SHADOW, _COLOUR_GAIN, _FLOOR = 0.003, 0.1, 3, 0.003
_FREEDOM = 10
"""Of Student's distribution, whose tails keep one odd sample from outvoting its neighbours."""
_EVIDENCE_BLUR, _COHESION_BLUR, _COHESION = 0.8, 3.0, 2.0

Window = tuple[slice, ...]


@dataclass(frozen=True)
class Segments:
    numbers: Ints
    """Each sample's segment."""
    moments: Floats
    """Each segment's sum of (f, 1)(f, 1)' over its samples f."""
    windows: list[Window]
    """The least around each."""

    @property
    def sizes(self) -> Floats:
        return self.moments[:, -1, -1]


def gaussian_of(moments: Floats) -> tuple[Floats, Floats]:
    """The mean and the covariance, with a floor."""
    means = moments[-1, :-1] / moments[-1, -1]
    spread = moments[:-1, :-1] / moments[-1, -1] - np.outer(means, means)
    return means, spread + _FLOOR * np.eye(len(means))


def _channels(picture: Floats) -> Floats:
    """Logarithms of edges, lines and colours, and a last channel of ones."""
    # Stretched to whole samples, so that they cover it exactly.
    picture = resize(picture, *(-(-side // STRIDE) * STRIDE for side in picture.shape[:2]))
    ((responses, gradients),) = pooled_responses(picture, (STRIDE,))
    slopes = responses[..., :4] + responses[..., 4:8]
    edges = np.log(np.dstack([slopes, responses[..., 8:], gradients]) + _FAINT)
    colours = np.log(resize(picture, *edges.shape[:2]).clip(0) + _SHADOW) @ OPPONENTS.T
    return np.dstack([edges, _COLOUR_GAIN * colours, np.ones_like(edges[..., 0])])


def _measured(channels: Floats, numbers: Ints) -> Segments:
    from scipy.ndimage import find_objects

    numbers = (np.cumsum(np.bincount(numbers.ravel()) > 0) - 1)[numbers]
    windows = find_objects(numbers + 1)
    members = (channels[w][numbers[w] == k].astype(np.float64) for k, w in enumerate(windows))
    return Segments(numbers, np.array([samples.T @ samples for samples in members]), windows)


def _bid(channels: Floats, segments: Segments, number: int) -> tuple[Window, Floats]:
    """A window around a segment, and how badly each sample there would suit the segment."""
    near = tuple(slice(max(0, s.start - _REACH), s.stop + _REACH) for s in segments.windows[number])
    means, spread = gaussian_of(segments.moments[number])
    root = np.linalg.cholesky(spread)
    white = (channels[near][..., :-1] - means) @ np.linalg.inv(root).T
    squares = np.einsum("yxc,yxc->yx", white, white)
    surprise = (_FREEDOM + len(root)) / 2 * np.log1p(squares / _FREEDOM)
    held = blurred((segments.numbers[near] == number).astype(np.float32), _COHESION_BLUR)
    cost = blurred(surprise, _EVIDENCE_BLUR) + np.log(root.diagonal()).sum() - _COHESION * held
    return near, cost


def segment(picture: Floats, side: float) -> Segments:
    """Segments of about `side` samples across."""
    channels = _channels(picture)
    down, across = (np.arange(n) * max(1, round(n / side)) // n for n in channels.shape[:2])
    segments = _measured(channels, down[:, None] * (across[-1] + 1) + across)
    for _ in range(_ROUNDS):
        numbers, least = segments.numbers.copy(), np.full(segments.numbers.shape, np.inf)
        bidders = np.flatnonzero(segments.sizes >= side**2 / 4)
        bids = imap(partial(_bid, channels, segments), bidders)
        for number, (near, cost) in zip(bidders, bids, strict=True):
            won = cost < least[near]
            least[near][won], numbers[near][won] = cost[won], number
        segments = _measured(channels, numbers)
    return segments
