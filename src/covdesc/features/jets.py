"""Gaussian jets: each pixel's intensity, gradient and curvatures at three scales.

They are taken of the leading principal components of a picture's channels. Derivatives pass through
a signed square root, since a few strong edges would otherwise dominate every covariance.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from covdesc._errors import InputError, MediaError
from covdesc._simd.compiler import helper, kernel
from covdesc._simd.lanes import FLOATS, Lanes
from covdesc._simd.memory import aligned
from covdesc._simd.pointers import Pointer, pointer
from covdesc._stage import stored
from covdesc._types import Arrays, Floats, Ints
from covdesc._words import counted
from covdesc.features.base import Features
from covdesc.features.filters import correlate, gaussian

MARGIN = 24
"""Pixels around a region that its jets depend on."""
ORIENTED = 8
"""Channels that change when the picture rotates."""

_SIGMAS = (0.7, 1.6, 3.5)
_LOCAL_SIGMA, _LOCAL_STEP = 2.0, 3
"""The window of local contrast normalisation, in steps of so many pixels."""
_MAX_COMPONENTS, _WITH_DERIVATIVES = 12, 4
_DEVIATION, _LEAST_VARIANCE = 0.15, 1e-5
"""The first component's standard deviation, and the share of its variance that another needs."""
_LIMIT = 3.0
"""Components saturate here, so that float32 moments keep their precision beside an outlier."""
_PER_COMPONENT = 15
_NORMALISED = 3
FIRST_END = _NORMALISED + _PER_COMPONENT
"""Where the first component's channels end."""


class Jets(Features, frozen=True):
    """Gaussian derivatives of every pixel, for dense covariances."""

    dense: ClassVar[bool] = True
    takes: ClassVar[str] = "raster"


@dataclass(frozen=True)
class Components:
    """An affine map from a picture's channels to their principal components."""

    centre: Floats
    axes: Floats
    """Of shape (components, channels)."""

    @classmethod
    def learn(cls, samples: Iterable[Floats]) -> Self:
        """From arrays with the channels last. Grey ones may stand beside RGB."""
        rows = [sample.reshape(-1, sample.shape[-1]) for sample in samples]
        channels = max(part.shape[1] for part in rows)
        values = np.vstack([np.broadcast_to(part, (len(part), channels)) for part in rows])
        centre = values.mean(axis=0, dtype=np.float64)
        values = values - centre
        spreads = values.std(axis=0)
        # Colours share a unit, but other channels need not.
        spreads = np.full(3, spreads.max()) if channels == 3 and _alike(spreads) else spreads
        values /= (spreads := np.where(spreads > 0, spreads, 1))
        covariance = values.T @ values / len(values)
        # Among many channels, those that hold structure matter, and not those that hold noise.
        lagged = values[1:].T @ values[:-1] / len(values) * (channels > 3)
        vectors = np.linalg.eigh(lagged + lagged.T + 0.1 * covariance)[1].T[::-1]
        variances = np.einsum("ki,ij,kj->k", vectors, covariance, vectors)
        useful = np.flatnonzero(variances >= _LEAST_VARIANCE * variances.max())[:_MAX_COMPONENTS]
        axes = vectors[useful if variances.any() else [0]]
        axes *= np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
        axes = axes / spreads * (_DEVIATION / math.sqrt(variances.max() or 1))
        return cls(centre.astype(np.float32), axes.astype(np.float32))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        centre = stored(arrays, "centre", np.float32, None)
        axes = stored(arrays, "axes", np.float32, None, len(centre))
        if not axes.size or len(axes) > _MAX_COMPONENTS:
            raise InputError("its principal components are malformed")
        return cls(centre, axes)

    def as_arrays(self) -> Arrays:
        return {"centre": self.centre, "axes": self.axes}

    def __len__(self) -> int:
        return len(self.axes)

    def planes(self, values: Floats) -> Floats:
        """From (height, width, channels) to (components, height, width)."""
        axes, given, wanted = self.axes, values.shape[2], len(self.centre)
        if (given, wanted) == (1, 3):
            axes = axes.sum(axis=1, keepdims=True)
        elif (given, wanted) == (3, 1):
            axes = axes.repeat(3, axis=1) / np.float32(3)
        elif given != wanted:
            raise MediaError(f"has {counted(given, 'channel')}, but training had {wanted}")
        out = aligned((len(axes), *values.shape[:2]), np.float32)
        flat = np.ascontiguousarray(values).reshape(-1, given)
        _project(flat, axes, self.axes @ self.centre, out.reshape(len(axes), -1))
        return out


def _alike(spreads: Floats) -> bool:
    return bool(spreads.min() > 0.1 * spreads.max())


@kernel
def _project(values: Floats, axes: Floats, offsets: Floats, out: Floats) -> None:
    count, channels = values.shape
    source = pointer(values, 1)
    for k in range(len(axes)):
        target, weight, offset = pointer(out[k], 1), axes[k, 0], offsets[k]
        for n in range(count):
            target[n] = source[n * channels] * weight - offset
        for c in range(1, channels):
            weight = axes[k, c]
            for n in range(count):
                target[n] += source[n * channels + c] * weight
        for n in range(count):
            ratio = min(max(target[n] * np.float32(1 / _LIMIT), np.float32(-1e6)), np.float32(1e6))
            target[n] = np.float32(_LIMIT) * ratio / math.sqrt(np.float32(1) + ratio * ratio)


@helper
def _at(plane: Floats, raw: Floats, y: int, x: int) -> Pointer:
    """A pixel of the region in a plane, from which filters have taken some of the margin."""
    margin = MARGIN - (len(raw) - len(plane)) // 2
    return pointer(plane, 1) + ((y + margin) * plane.shape[1] + x + margin)


@helper
def _load(at: Pointer) -> Lanes:
    return pointer(at, FLOATS)[0]


@helper
def _signed_root(value: Lanes) -> Lanes:
    return value * 0.3 / math.sqrt(abs(value) + 0.01)


@helper
def _write_jet(
    at: Pointer, down: int, sigma: float, step: int, out: Pointer, oriented: Pointer, turn: bool
) -> None:
    """The gradient magnitude and the Hessian's eigenvalues, after the intensity's place."""
    here, left, right = _load(at), _load(at + -1), _load(at + 1)
    above, below = _load(at + -down), _load(at + down)
    corners = _load(at + (down + 1)) + _load(at + (-down - 1))
    corners -= _load(at + (down - 1)) + _load(at + (1 - down))
    gain = 1.5 * sigma * sigma
    x, y = (right - left) * sigma, (below - above) * sigma
    mean = (left + right + above + below - here * 4.0) * gain
    plus, cross = (left + right - above - below) * gain, corners * (0.5 * gain)
    spread = math.sqrt(plus * plus + cross * cross)
    out[step] = _signed_root(math.sqrt(x * x + y * y))
    out[2 * step], out[3 * step] = _signed_root(mean + spread), _signed_root(mean - spread)
    if turn:
        oriented[0], oriented[step], oriented[2 * step], oriented[3 * step] = x, y, plus, cross


@kernel
def _write_component(
    planes: tuple[Floats, ...], top: int, left: int, first: int, turn: bool, out: Floats
) -> None:
    """Per scale an intensity or band-pass and 3 derivatives; then 3 more intensities."""
    raw, fine, middle, coarse = planes
    step = out.shape[1] * out.shape[2] // FLOATS
    for row in range(out.shape[1]):
        for column in range(0, out.shape[2], FLOATS):
            y, x, place = top + row, left + column, row * out.shape[2] + column
            to = pointer(pointer(out[first], 1) + place, FLOATS)
            oriented = pointer(pointer(out[len(out) - ORIENTED], 1) + place, FLOATS)
            a, b, c = _at(fine, raw, y, x), _at(middle, raw, y, x), _at(coarse, raw, y, x)
            _write_jet(a, fine.shape[1], _SIGMAS[0], step, to, oriented, turn)
            _write_jet(
                b, middle.shape[1], _SIGMAS[1], step, to + 4 * step, oriented + 4 * step, turn
            )
            _write_jet(c, coarse.shape[1], _SIGMAS[2], step, to + 8 * step, oriented, False)
            to[0], to[4 * step] = _load(a), (_load(a) - _load(b)) * 3.0
            to[8 * step], to[12 * step] = (_load(b) - _load(c)) * 3.0, _load(b)
            to[13 * step], to[14 * step] = _load(c), _load(_at(raw, raw, y, x))


@kernel
def _write_normalised(
    planes: tuple[Floats, ...], mean: Floats, square: Floats, top: int, left: int, out: Floats
) -> None:
    raw = planes[0]
    for row in range(out.shape[1]):
        for column in range(0, out.shape[2], FLOATS):
            y, x = top + row, left + column
            centre = _load(_at(mean, raw, y, x))
            variance = max(_load(_at(square, raw, y, x)) - centre * centre, 0.0)
            gain = 1.0 / math.sqrt(variance + 1e-4)
            for k in range(_NORMALISED):
                value = (_load(_at(planes[k + 1], raw, y, x)) - centre) * gain
                pointer(pointer(out[k, row], 1) + column, FLOATS)[0] = value


def _smoothed(plane: Floats, sigma: float, step: int = 1) -> Floats:
    return correlate(correlate(plane, gaussian(sigma), 0, step), gaussian(sigma), 1, step)


def intensity_channels(components: int) -> list[bool]:
    """For each rotation-invariant channel of a pixel, whether it is a plain or smoothed value."""
    derived = min(components, _WITH_DERIVATIVES)
    own = [k == 0 or k >= 12 for k in range(_PER_COMPONENT)]
    return [False] * _NORMALISED + own * derived + [True] * 2 * (components - derived)


def invariant_channels(components: int) -> Ints:
    """Those for covariances: the first component's jets, and others' intensity and gradient."""
    others = _PER_COMPONENT * np.arange(1, min(components, _WITH_DERIVATIVES))[:, None] + (0, 1)
    return np.asarray(_NORMALISED + np.r_[:12, others.ravel()])


class RegionJets:
    """The channels of a region, computed on demand from its smoothed planes.

    In order: 3 contrast-normalised intensities, each component's channels, and the oriented ones.
    """

    def __init__(self, planes: Floats) -> None:
        """`planes` are the region's components, with `MARGIN` all round."""
        self._stacks = [
            (plane, *(_smoothed(plane, sigma) for sigma in _SIGMAS))
            for plane in planes[:_WITH_DERIVATIVES]
        ]
        self._plain = [_smoothed(p, s) for p in planes[_WITH_DERIVATIVES:] for s in _SIGMAS[:2]]
        middle = self._stacks[0][2]
        self._mean, self._square = (
            _smoothed(p, _LOCAL_SIGMA, _LOCAL_STEP) for p in (middle, middle * middle)
        )
        self.count = len(intensity_channels(len(planes)))

    def write(self, top: int, left: int, out: Floats, normalised: bool = True) -> None:
        """Fill (count + ORIENTED, rows, columns), where the columns are a multiple of 16."""
        if normalised:
            _write_normalised(self._stacks[0], self._mean, self._square, top, left, out)
        for k, stack in enumerate(self._stacks):
            _write_component(stack, top, left, _NORMALISED + k * _PER_COMPONENT, k == 0, out)
        for k, plane in enumerate(self._plain, self.count - len(self._plain)):
            margin = MARGIN - (len(self._stacks[0][0]) - len(plane)) // 2
            out[k] = plane[top + margin :, left + margin :][: out.shape[1], : out.shape[2]]
