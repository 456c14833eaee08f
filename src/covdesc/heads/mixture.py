"""A mixture of full-covariance Gaussians, and the Mahalanobis distance to its nearest component."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Self

import numpy as np

from covdesc._errors import InputError
from covdesc._simd.compiler import kernel
from covdesc._simd.lanes import FLOATS, filled, where
from covdesc._simd.memory import aligned
from covdesc._simd.pointers import pointer, store_first
from covdesc._stage import setting, stored
from covdesc._types import Arrays, Floats, Ints
from covdesc.heads.base import Head

_RUN, _ROWS = 2 * FLOATS, 4
"""The kernel's register tile: so many samples, by so many whitened coordinates."""
_KMEANS_ROUNDS, _EM_ROUNDS = 4, 2
_RIDGE, _FLOOR = 0.05, 2e-3
"""Added to each covariance: a share of the overall one, and of the identity."""
_SAMPLES_PER_DIMENSION = 16
"""For each component."""


@kernel
def _nearest(
    rows: Floats, factors: Floats, offsets: Floats, costs: Floats, room: Floats, out: Floats
) -> None:
    """`out` gets each row's least cost plus squared distance, and that component's number."""
    count, (_, padded, dim) = len(rows), factors.shape
    block, cells = pointer(room, _RUN), pointer(room, 1)
    for first in range(0, count, _RUN):
        for n in range(min(_RUN, count - first)):
            row = pointer(rows[first + n], 1)
            for j in range(dim):
                cells[j * _RUN + n] = row[j]
        best, owner = filled(block, np.inf), filled(block, 0.0)
        for k in range(len(factors)):
            squares = filled(block, costs[k])
            for i in range(0, padded, _ROWS):
                a, b = filled(block, offsets[k, i]), filled(block, offsets[k, i + 1])
                c, d = filled(block, offsets[k, i + 2]), filled(block, offsets[k, i + 3])
                weights = pointer(factors[k, i], 1)
                for j in range(min(i + _ROWS, dim)):
                    x = block[j]
                    a, b = a + x * weights[j], b + x * weights[dim + j]
                    c, d = c + x * weights[2 * dim + j], d + x * weights[3 * dim + j]
                squares += (a * a + b * b) + (c * c + d * d)
            owner, best = where(squares < best, np.float32(k), owner), min(best, squares)
        store_first(pointer(pointer(out[0], 1) + first, _RUN), count - first, best)
        store_first(pointer(pointer(out[1], 1) + first, _RUN), count - first, owner)


class Gaussians(Head, frozen=True):
    """A mixture of Gaussians for each octave of the good pictures."""

    dense: ClassVar[bool] = True
    one_class: ClassVar[bool] = True

    components: Annotated[int, setting("Gaussians in each mixture", 1, 64)] = 6


@dataclass(frozen=True)
class Mixture:
    factors: Floats
    """Inverse Cholesky factors, of shape (components, dim rounded up to 4, dim)."""
    offsets: Floats
    """Minus each whitened mean."""

    @classmethod
    def of(cls, means: Floats, covariances: Floats) -> Self:
        factors = np.tril(np.linalg.inv(np.linalg.cholesky(covariances)))
        factors = np.pad(factors, ((0, 0), (0, -means.shape[1] % _ROWS), (0, 0)))
        offsets = -np.einsum("kij,kj->ki", factors, means)
        return cls(factors.astype(np.float32), offsets.astype(np.float32))

    @classmethod
    def from_arrays(cls, arrays: Arrays, prefix: str, dim: int) -> Self:
        padded = dim + -dim % _ROWS
        factors = stored(arrays, f"{prefix}factors", np.float32, None, padded, dim)
        if not len(factors):
            raise InputError("its mixture has no components")
        return cls(factors, stored(arrays, f"{prefix}offsets", np.float32, len(factors), padded))

    def as_arrays(self, prefix: str) -> Arrays:
        return {prefix + name: array for name, array in vars(self).items()}

    def nearest(self, rows: Floats, costs: Floats | None = None) -> Floats:
        """Squared distances and component numbers. Columns beyond the dimension are ignored."""
        rows, out = np.ascontiguousarray(rows, np.float32), aligned((2, len(rows)), np.float32)
        costs = np.zeros(len(self.factors), np.float32) if costs is None else costs
        room = np.zeros((self.factors.shape[2], _RUN), np.float32)
        _nearest(rows, self.factors, self.offsets, costs, room, out)
        return out


def _scatter(rows: Floats) -> Floats:
    """The moments of (row, 1), which add up over sets of rows."""
    extended = np.hstack([rows, np.ones((len(rows), 1), np.float32)])
    return np.asarray(extended.T @ extended, float)


def _gaussians(scatters: Floats) -> tuple[Floats, Floats]:
    """Means and covariances. A few samples of the overall covariance regularise each."""
    dim, total = scatters.shape[1] - 1, scatters.sum(axis=0, keepdims=True)
    enough = scatters[:, -1, -1] >= min(dim, scatters[:, -1, -1].max())
    counts = (moments := np.vstack([total, scatters[enough]]))[:, -1:, -1:]
    means = moments[:, -1, :-1] / counts[:, 0]
    covariances = moments[:, :-1, :-1] / counts - means[:, :, None] * means[:, None]
    floor = (_FLOOR + 0.1 * dim / counts[0]) * np.eye(dim)
    return means[1:], covariances[1:] + (_RIDGE + dim / counts[1:]) * covariances[0] + floor


def overall_gaussian(rows: Floats) -> tuple[Floats, Floats]:
    """The regularised mean and covariance of standardised rows."""
    means, covariances = _gaussians(_scatter(rows)[None])
    return means[0], covariances[0]


def _clusters(rows: Floats, count: int, seed: int) -> Ints:
    """k-means on whitened rows, and then hard EM."""
    mean, covariance = overall_gaussian(rows)
    white = (rows - mean.astype("f4")) @ np.linalg.inv(np.linalg.cholesky(covariance)).T.astype(
        "f4"
    )
    centres = white[np.random.default_rng(seed).choice(len(rows), count, replace=False)]
    for _ in range(_KMEANS_ROUNDS):
        owners = (np.square(centres).sum(axis=1) - 2 * white @ centres.T).argmin(axis=1)
        members = (np.unique(owners)[:, None] == owners).astype(np.float32)
        centres = members @ white / members.sum(axis=1, keepdims=True)
    for _ in range(_EM_ROUNDS):
        means, covariances = _gaussians(
            np.array([_scatter(rows[owners == k]) for k in np.unique(owners)])
        )
        costs = np.linalg.slogdet(covariances)[1].astype(np.float32)
        owners = Mixture.of(means, covariances).nearest(rows, costs)[1].astype(np.intp)
    return np.asarray(owners)


def fit_mixtures(
    rows: Floats, folds: Ints, count: int, components: int, seed: int
) -> list[Mixture]:
    """A mixture without each of `count` folds of standardised rows, and then one of them all."""
    components = min(components, 1 + len(rows) // (_SAMPLES_PER_DIMENSION * rows.shape[1]))
    owners = _clusters(rows, components, seed)
    scatters = np.array(
        [
            [_scatter(rows[(owners == k) & (folds == fold)]) for k in np.unique(owners)]
            for fold in range(count)
        ]
    )
    total = scatters.sum(axis=0)
    return [Mixture.of(*_gaussians(kept)) for kept in (*(total - scatters), total)]
