"""The spatio-temporal Gabor bank of Faraki's eq. 13, and the 20 channels of eq. 14.

Each filter is a profile along its direction, which travels with time, times a Gaussian across it.
At multiples of 45 degrees both run along the pixel lattice, so the filter is exactly a short chain
of stencils. Parameters are those of Petkov and Subramanian (2007), with even phase.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice, product
from typing import ClassVar

import numpy as np

from covdesc._runtime.pool import for_each
from covdesc._types import Floats, Ints
from covdesc.features.base import FeatureMap, Features, channels_last
from covdesc.features.filters import Stencil

SPEEDS = (0, 1, 2, 3)
DIRECTIONS = ((1, 0), (1, 1), (0, 1), (-1, 1))
"""As (x, y): 0, 45, 90 and 135 degrees."""
DIM = 4 + len(SPEEDS) * len(DIRECTIONS)
DURATION = 10

_ASPECT, _DELAY, _TIME_SPREAD = 0.5, 1.75, 2.75
_REACH = 3.0
"""In standard deviations."""
_MARGIN = 43
_LEAST_SLAB, _SLAB_VOXELS = 4, 1 << 19

Chain = list[Stencil]


def _stencil(t: Ints | int, x: Ints | int, y: Ints | int, taps: Floats) -> Stencil:
    """Offsets are negated because filtering is a convolution."""
    t, y, x, taps = (part.ravel() for part in np.broadcast_arrays(t, y, x, taps))
    return Stencil(-np.column_stack([t, y, x])[taps != 0], taps[taps != 0].astype(np.float32))


@cache
def chains(speed: int, direction: tuple[int, int]) -> list[Chain]:
    """Chains of stencils whose results add up to one filter's."""
    (dx, dy), wavelength = direction, 2 * np.hypot(1, speed)
    sigma, pitch = 0.56 * wavelength, dx * dx + dy * dy
    # A lattice point is (a (dx, dy) + b (-dy, dx)) / pitch. On diagonals, a and b share a parity.
    steps, t = np.arange(-2 * _MARGIN, 2 * _MARGIN + 1), np.arange(DURATION)[:, None]
    across = steps / np.sqrt(pitch) * _ASPECT / sigma
    across = np.exp(-(across**2) / 2) * (abs(across) <= _REACH) * _ASPECT / (2 * np.pi * sigma**2)
    along = steps / np.sqrt(pitch) + speed * t
    along = (
        np.exp(-((along / sigma) ** 2) / 2)
        * np.cos(2 * np.pi * along / wavelength)
        * (abs(along) <= _REACH * sigma)
    )
    fading = np.exp(-(((t - _DELAY) / _TIME_SPREAD) ** 2) / 2) / (np.sqrt(2 * np.pi) * _TIME_SPREAD)
    parities = [steps % pitch == parity for parity in range(pitch)]
    masses = along * fading * sum(mask * across[mask].sum() for mask in parities)
    along[along < 0] *= masses[masses > 0].sum() / -masses[masses < 0].sum()
    found = []
    for parity, mask in enumerate(parities):
        n = steps[mask] // pitch
        x, y = n * dx + parity * (dx - dy) // 2, n * dy + parity * (dx + dy) // 2
        chain = [_stencil(0, -n * dy, n * dx, across[mask])]
        if speed and pitch > 1:  # Its travel is no whole number of pixels a frame.
            chain.append(_stencil(t, x, y, (along * fading)[:, mask]))
        else:
            chain += [
                _stencil(0, x, y, along[0, mask]),
                _stencil(t, -speed * t * dx, -speed * t * dy, fading),
            ]
        found.append(chain)
    return found


def _response(padded: Floats, chain: Chain, inside: tuple[slice, ...]) -> Floats:
    least = sum(stencil.offsets.min(axis=0) for stencil in chain)
    most = sum(stencil.offsets.max(axis=0) for stencil in chain)
    needed = tuple(
        slice(s.start + a, s.stop + b)
        for s, a, b in zip(inside, np.ravel(least), np.ravel(most), strict=True)
    )
    values = chain[0](padded, needed)
    for stencil in chain[1:]:
        values = stencil(values)
    return values


def channels(frames: Floats) -> Floats:
    """Planes of I, |Ix|, |Iy|, |It| and the 16 responses, by speed and then direction.

    They cover the frames that have DURATION - 1 before them and one after.
    """
    padded = np.pad(frames, [(0, 0), (_MARGIN, _MARGIN), (_MARGIN, _MARGIN)], "symmetric")
    starts, shape = (DURATION - 1, _MARGIN, _MARGIN), (len(frames) - DURATION, *frames.shape[1:])
    out = np.empty((DIM, *shape), np.float32)

    def inside(*shift: int) -> tuple[slice, ...]:
        return tuple(slice(s + k, s + k + n) for s, k, n in zip(starts, shift, shape, strict=True))

    out[0] = padded[inside(0, 0, 0)]
    for plane, step in zip(out[1:4], np.eye(3, dtype=int)[::-1], strict=True):
        plane[:] = abs(padded[inside(*step)] - padded[inside(*-step)]) / 2

    def respond(job: tuple[Floats, tuple[int, tuple[int, int]]]) -> None:
        first, *others = (_response(padded, chain, inside(0, 0, 0)) for chain in chains(*job[1]))
        np.abs(sum(others, first), out=job[0])

    for_each(respond, reversed(list(zip(out[4:], product(SPEEDS, DIRECTIONS), strict=True))))
    return out


def _slabs(frames: Iterable[Floats]) -> Iterator[Floats]:
    """Overlapping pieces of the stream, which give the channels that the whole clip would."""
    frames = iter(frames)
    held = list(islice(frames, DURATION + _LEAST_SLAB))
    held = held[:1] * (DURATION + _LEAST_SLAB - len(held)) + held
    length = DURATION + max(_LEAST_SLAB, _SLAB_VOXELS // held[0].size)
    while len(held := held + list(islice(frames, length - len(held)))) > DURATION:
        yield channels_last(channels(np.array(held)))
        held = held[-DURATION:]


class Gabor(Features, frozen=True):
    """Intensity, its three derivatives, and 4 speeds by 4 directions of moving Gabor filters."""

    takes: ClassVar[str] = "frames"

    def feature_maps(self, media: Iterable[Floats]) -> Iterator[FeatureMap]:
        yield FeatureMap(_slabs(media), DIM, None)
