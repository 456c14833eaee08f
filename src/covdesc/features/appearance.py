"""Fifteen channels for whole objects.

R, G and B; the roots of |Ix|, |Iy|, |Ixx| and |Iyy|; the roots of both opponent colours' gradients
and of their positive and negative parts; the height in the picture; and the distance from its
vertical axis, which a mirror image shares. Roots keep a few strong edges from ruling the rest.
"""

import math
from collections.abc import Iterator

import numpy as np

from covdesc._simd.compiler import helper, kernel
from covdesc._simd.groups import deinterleave, neighbouring_rows
from covdesc._simd.lanes import WIDTH, Lanes, where
from covdesc._simd.pointers import Pointer, pointer
from covdesc._types import Floats
from covdesc.features.base import FeatureMap, Features, LazyRows
from covdesc.features.colour import OPPONENTS, planes

DIM = 15
_PADDED = 16
_POSITION_GAIN = 0.3
_TO_RGB = np.linalg.inv(OPPONENTS).astype(np.float32)
_ROUNDING = 1e-6


@helper
def _root(size: Lanes) -> Lanes:
    """The root, made straight near 0, where it would magnify rounding error."""
    return size / math.sqrt(size + _ROUNDING)


@helper
def _cross(at: Pointer, down: int) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """Values, with their left, right, upper and lower neighbours."""
    left, right = pointer(at + -1, WIDTH)[0], pointer(at + 1, WIDTH)[0]
    return (
        pointer(at, WIDTH)[0],
        left,
        right,
        pointer(at + -down, WIDTH)[0],
        pointer(at + down, WIDTH)[0],
    )


@kernel
def _write(
    source: Floats, to_rgb: Floats, ys: Floats, xs: Floats, room: Floats, out: Floats
) -> None:
    (height, width, _), down, group = out.shape, source.shape[2], pointer(room, WIDTH)
    for y in range(height):
        for x in range(0, width, WIDTH):
            here, left, right, above, below = _cross(pointer(source[0, y + 1], 1) + (x + 1), down)
            group[0] = here * to_rgb[0, 0]
            group[1] = here * to_rgb[1, 0]
            group[2] = here * to_rgb[2, 0]
            group[3], group[4] = _root(0.5 * abs(right - left)), _root(0.5 * abs(below - above))
            group[5] = _root(abs(right + left - 2.0 * here))
            group[6] = _root(abs(below + above - 2.0 * here))
            for k in range(1, 3):
                here, left, right, above, below = _cross(
                    pointer(source[k, y + 1], 1) + (x + 1), down
                )
                for c in range(3):
                    group[c] += here * to_rgb[c, k]
                dx, dy, strength = right - left, below - above, 0.5 * _root(abs(here))
                group[6 + k] = _root(0.5 * math.sqrt(dx * dx + dy * dy))
                group[8 + k] = where(here > 0.0, strength, 0.0)
                group[10 + k] = where(here < 0.0, strength, 0.0)
            group[13], group[14], group[15] = ys[y], pointer(pointer(xs, 1) + x, WIDTH)[0], 0.0
            deinterleave(group, _PADDED, neighbouring_rows(out[y], x))


class Appearance(Features, frozen=True):
    """Colour, edges and rough position at every pixel."""

    def feature_maps(self, media: Floats) -> Iterator[FeatureMap]:
        height, width, _ = media.shape

        def positions(count: int, length: int) -> Floats:
            centred = np.arange(count, dtype=np.float32) - (length - 1) / 2
            return centred * (2 * _POSITION_GAIN / length)

        ys, xs = positions(height, height), abs(positions(width + WIDTH, width))

        def write(rows: slice, out: Floats) -> None:
            room = np.empty(_PADDED * WIDTH, np.float32)
            _write(planes(media, OPPONENTS, rows, margin=1), _TO_RGB, ys[rows], xs, room, out)

        yield FeatureMap(LazyRows(write, (height, width, _PADDED)), DIM, height)
