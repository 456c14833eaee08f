"""A second layer of channels: local means and deviations of the first layer's invariants.

The first layer has 16 oriented responses at each of 3 sizes, and then 12 plain channels. Each size
has 3 families of 4 angles: edges, dark lines and bright lines. The largest, the least and the mean
of a family do not change under rotation.
"""

import math

import numpy as np

from covdesc._simd.compiler import helper, kernel
from covdesc._simd.lanes import FLOATS, Lanes, exchanged, filled, split, where
from covdesc._simd.memory import aligned, zeros
from covdesc._simd.pointers import Pointer, load_first, pointer
from covdesc._types import Floats

_FAMILIES, _PLAIN = 9, 12
_INVARIANTS = 3 * _FAMILIES + _PLAIN
_PARTS = 3
_PADDED = _PARTS * FLOATS
CHANNELS = 2 * _INVARIANTS

_TAPS = np.array([1, 3, 3, 1], np.float32) / 8
_PLACES = np.array([np.arange(FLOATS) % 4, np.arange(FLOATS) < 8], np.float32)
"""Each lane's place in its family, and whether it is an edge, whose two signs are averaged."""
_GAIN = 3.0
"""Local statistics vary less than the first layer, and must stay above the same floor."""
_ROOT_OFFSET = 1e-6


@helper
def _write_invariants(sample: Pointer, places: Pointer, out: Pointer) -> None:
    """Each store spills over into the place of the next, so their order matters."""
    for size in range(3):
        angles = sample[size]
        angles = where(places[1] > 0.0, (angles + exchanged(angles, 4)) * 0.5, angles)
        other = exchanged(angles, 1)
        high, low, total = max(angles, other), min(angles, other), angles + other
        high, low = max(high, exchanged(high, 2)), min(low, exchanged(low, 2))
        mean = (total + exchanged(total, 2)) * 0.25
        edges, _, dark, bright = split(
            where(places[0] < 1.0, high, where(places[0] < 2.0, low, mean)), 4
        )
        at = out + 9 * size
        pointer(at, 4)[0], pointer(at + 3, 4)[0], pointer(at + 6, 4)[0] = edges, dark, bright
    pointer(out + 3 * _FAMILIES, FLOATS)[0] = load_first(sample + 3, _PLAIN)


@helper
def _local_statistics(rows: Floats, y: int, x: int, part: int) -> tuple[Lanes, Lanes]:
    """The mean and the deviation of 16 channels over the 4 x 4 samples around (2 y, 2 x)."""
    width, values = rows.shape[1], pointer(rows, FLOATS) + part
    mean = square = filled(values, 0.0)
    for down in range(4):
        row = values + _PARTS * width * (2 * y + down & 3)
        for across in range(4):
            value = row[_PARTS * min(max(2 * x - 1 + across, 0), width - 1)]
            weighted = value * (_TAPS[down] * _TAPS[across])
            mean, square = mean + weighted, square + weighted * value
    return mean * _GAIN, math.sqrt(max(square - mean * mean, 0.0) + _ROOT_OFFSET) * _GAIN


@kernel
def _write_second_layer(first: Floats, places: Floats, rows: Floats, out: Floats) -> None:
    """`rows` is a ring buffer of the invariants of 4 rows."""
    height, width = first.shape[:2]
    for y in range(len(out)):
        for row in range(2 * y + 2 if y else 0, 2 * y + 4):
            for x in range(width):
                sample = pointer(first[min(max(row - 1, 0), height - 1), x], FLOATS)
                _write_invariants(sample, pointer(places, FLOATS), pointer(rows[row & 3, x], 1))
        for x in range(out.shape[1]):
            means = pointer(out[y, x], 1)
            # The last part of the means spills over into the deviations, so it goes first.
            for part in range(_PARTS - 1, -1, -1):
                mean, deviation = _local_statistics(rows, y, x, part)
                pointer(means, FLOATS)[part] = mean
                pointer(means + _INVARIANTS, FLOATS)[part] = deviation


def second_layer(first: Floats) -> Floats:
    """`CHANNELS` channels and then padding, on a grid half as fine as the first layer's."""
    height, width, _ = first.shape
    out = aligned((-(-height // 2), -(-width // 2), _INVARIANTS + _PADDED), np.float32)
    _write_second_layer(first, _PLACES, zeros((4, width, _PADDED), np.float32), out)
    return out
