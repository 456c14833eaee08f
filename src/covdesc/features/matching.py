"""Channels for template matching. The last two are each pixel's x and y, which keep the layout."""

from collections.abc import Callable, Iterator

import numpy as np

from covdesc._types import Floats
from covdesc.features import basic
from covdesc.features.base import FeatureMap, Features, LazyRows
from covdesc.features.colour import OPPONENTS, planes
from covdesc.features.filters import correlate, differences, gaussian

_BLACK_OFFSET, _SATURATING_GRADIENT = 0.2, 0.03
_COLOURS = OPPONENTS * np.array([[0.2], [0.4], [0.4]], np.float32)


def _with_positions(
    picture: Floats, write: Callable[[Floats, slice, Floats], None], count: int
) -> FeatureMap:
    height, width, _ = picture.shape

    def write_all(rows: slice, out: Floats) -> None:
        write(picture, rows, out)
        out[..., -2], out[..., -1] = np.arange(width), np.arange(height)[rows, None]

    return FeatureMap(LazyRows(write_all, (height, width, count + 2)), count + 2, height)


def _write_robust(picture: Floats, rows: slice, out: Floats) -> None:
    taps = gaussian(1.0)
    rgb = planes(picture, np.eye(3, dtype=np.float32), rows, 1 + len(taps) // 2)
    logs = np.log(correlate(correlate(rgb, taps, 1), taps, 2).clip(0) + np.float32(_BLACK_OFFSET))
    colours = np.einsum("kc,cyx->kyx", _COLOURS, logs)
    dx, dy, dxx, dyy = differences(colours[0] / _COLOURS[0].sum())
    gain = _SATURATING_GRADIENT / (np.sqrt(dx * dx + dy * dy) + _SATURATING_GRADIENT)
    sizes = (abs(d) * (3 * gain) for d in (dx, dy, dxx, dyy))
    for k, plane in enumerate([*colours[:, 1:-1, 1:-1], *sizes, 5 * gain * dx, 5 * gain * dy]):
        out[..., k] = plane


class Tuzel(Features, frozen=True):
    """The channels of Tuzel et al. (2006): those of `Basic`, x and y."""

    def feature_maps(self, media: Floats) -> Iterator[FeatureMap]:
        yield _with_positions(media, basic.write_basic_rows, basic.DIM)


class Robust(Features, frozen=True):
    """Tuzel's channels of the blurred log picture, with the signed Ix and Iy.

    Logarithms turn a change of exposure into a shift. Derivatives saturate, so that an outline
    counts the same against any background.
    """

    def feature_maps(self, media: Floats) -> Iterator[FeatureMap]:
        yield _with_positions(media, _write_robust, 9)
