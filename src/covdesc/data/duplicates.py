"""Finding near-duplicates: one picture at another exposure, size, crop, rotation or compression.

Each picture gets a compact signature (a perceptual hash), and a pair must pass three tests. Their
tints (mean chromaticities) must agree. The low frequencies of their thumbnails ("shading") must
correlate, which accepts another exposure but not another lighting, and makes for a cheap search.
The high frequencies ("detail") must align under some shift, by phase correlation, which tells
different objects apart under the same lighting.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Self

import numpy as np

from covdesc._runtime.pool import imap, serial_blas, spans
from covdesc._stage import stored
from covdesc._types import Array, Arrays, Floats, Ints
from covdesc.data.splits import merged
from covdesc.io.pictures import THUMBNAIL
from covdesc.io.reader import ItemInfo

_SAME_SHADING, _SAME_DETAIL, _SAME_TINT = 0.945, 0.3, 0.08
_NEIGHBOURS = 6
_MAX_ITEMS_TO_ROTATE = 10_000
"""Larger sets skip the 8 rotations and reflections, which make the search 8 times as long."""
_BATCH = 256
_MAX_CHAIN = 24
"""The largest group that chained matches may form, or a slow pan would join a whole class."""
MAX_CLASS_FRACTION = 0.8
"""The largest fraction of a class in one group. More would leave too little to learn from."""

_INWARD = np.minimum(np.arange(THUMBNAIL), np.arange(THUMBNAIL)[::-1]) + 0.5
_TAPER = np.minimum(1, _INWARD * 6 / THUMBNAIL).astype(np.float32)
_AXIS = np.fft.fftfreq(THUMBNAIL, 1 / THUMBNAIL)
_CYCLES = np.hypot(_AXIS[:, None], _AXIS[: THUMBNAIL // 2 + 1]).astype(np.float32)
"""The frequency of each Fourier coefficient, in cycles per picture."""
_SHADING, _DETAIL = (_CYCLES >= 1) & (_CYCLES <= 9), (_CYCLES >= 3) & (_CYCLES <= 28)
_DETAIL_WEIGHTS = np.exp(-2 * (_CYCLES / 24) ** 2) * _DETAIL
_QUANTISED_PEAK = 0.9 * np.fft.irfft2(_DETAIL_WEIGHTS)[0, 0]
"""A picture's phase correlation with itself, when one copy's phases are quantised to 2 bits."""


def _divided_by_mean(thumbnails: Array) -> Floats:
    values = thumbnails.astype(np.float32)
    return np.asarray(values / (values.mean(axis=(1, 2), keepdims=True) + 1e-3))


def _spectra(thumbnails: Array, background: Floats) -> Array:
    values = _divided_by_mean(thumbnails) - background
    values -= values.mean(axis=(1, 2), keepdims=True)
    return np.fft.rfft2(values * np.outer(_TAPER, _TAPER), norm="ortho")


def _shading(spectra: Array) -> Floats:
    """Unit vectors of the lowest frequencies, half whitened by the root of their magnitudes."""
    coefficients = spectra[:, _SHADING]
    # The first column of a real FFT holds each frequency twice, and the others hold it once.
    weights = np.exp(-((_CYCLES[_SHADING] / 7) ** 2)) * np.where(_SHADING.nonzero()[1], 1, 0.5**0.5)
    coefficients = np.ascontiguousarray(
        coefficients * weights / np.sqrt(abs(coefficients) + 1e-4), np.complex64
    )
    return _unit(coefficients.view(np.float32))


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 0.01))


def _phase_bits(spectra: Array) -> Array:
    parts = np.ascontiguousarray(spectra[:, _DETAIL], np.complex64).view(np.float32)
    return np.packbits(parts > 0, axis=1)


def _phase_correlation(spectra: Array, phase_bits: Array) -> Floats:
    """The correlation peak of each pair: 1 for equal pictures, and about 0.1 for unrelated ones."""
    signs = np.unpackbits(phase_bits, axis=1, count=2 * _DETAIL.sum()).astype(np.float32) - 0.5
    products = spectra / (abs(spectra) + 1e-5) * _DETAIL_WEIGHTS
    products[:, _DETAIL] *= (signs * np.float32(2**0.5)).view(np.complex64).conj()
    return np.asarray(np.fft.irfft2(products).max(axis=(1, 2)) / _QUANTISED_PEAK)


def _shared_background(thumbnails: Array, labels: Array) -> Floats:
    """The mean picture if the camera is fixed, or else zero.

    The camera counts as fixed if even pictures of different classes match in their detail.
    """
    pairs = np.random.default_rng(0).integers(len(labels), size=(64, 2))
    pairs, none = pairs[labels[pairs[:, 0]] != labels[pairs[:, 1]]], np.zeros((1, 1), np.float32)
    if len(labels) < 6 or not len(pairs):
        return none
    ones, others = (_spectra(thumbnails[rows], none) for rows in pairs.T)
    if np.median(_phase_correlation(ones, _phase_bits(others))) < _SAME_DETAIL:
        return none
    return np.asarray(_divided_by_mean(thumbnails[:: 1 + len(labels) // 1000]).mean(axis=0))


def _dihedral_transform(thumbnails: Array, orientation: int) -> Array:
    """Rotate by `orientation` right angles, after a reflection if it is 4 to 7."""
    return np.rot90(thumbnails.mT if orientation > 3 else thumbnails, orientation, (1, 2))


def _tints(infos: Sequence[ItemInfo]) -> Floats:
    return np.array([info.statistics.get("tint", np.full(3, 1 / 3)) for info in infos], np.float32)


def _most_similar(similarity: Floats) -> Ints:
    """Pairs of a row and each of its best few columns, where their shading agrees."""
    rows, pairs = np.arange(len(similarity)), []
    for _ in range(_NEIGHBOURS):
        best = similarity.argmax(axis=1)
        alike = similarity[np.arange(len(best)), best] > _SAME_SHADING
        similarity, rows, best = similarity[alike], rows[alike], best[alike]
        similarity[np.arange(len(best)), best] = -1
        pairs.append(np.column_stack([rows, best]))
    return np.concatenate(pairs)


@dataclass(frozen=True)
class Signatures:
    """About 600 bytes for each picture of a set, so that a model file can hold them."""

    shading: Array
    phase_bits: Array
    tints: Floats
    background: Floats
    """The static background of a fixed camera, which is subtracted first."""

    @classmethod
    def of(cls, infos: Sequence[ItemInfo], labels: Array) -> Self | None:
        """Compute the signatures, or None for items that have no thumbnails, such as clips."""
        if infos[0].thumbnail is None:
            return None
        thumbnails = np.array([info.thumbnail for info in infos])
        background = _shared_background(thumbnails, labels)

        def signatures_of(rows: slice) -> tuple[Array, Array]:
            spectra = _spectra(thumbnails[rows], background)
            return np.rint(127 * _shading(spectra)).astype(np.int8), _phase_bits(spectra)

        shading, bits = zip(*imap(signatures_of, spans(len(infos), _BATCH)), strict=True)
        return cls(np.concatenate(shading), np.concatenate(bits), _tints(infos), background)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self | None:
        if "shading" not in arrays:
            return None
        shading = stored(arrays, "shading", np.int8, None, 2 * int(_SHADING.sum()))
        side = THUMBNAIL if np.size(arrays.get("background", 0)) > 1 else 1
        return cls(
            shading,
            stored(arrays, "phase_bits", np.uint8, len(shading), -(-int(_DETAIL.sum()) // 4)),
            stored(arrays, "tints", np.float32, len(shading), 3),
            stored(arrays, "background", np.float32, side, side),
        )

    def as_arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __getitem__(self, rows: Ints) -> Self:
        return replace(
            self,
            shading=self.shading[rows],
            phase_bits=self.phase_bits[rows],
            tints=self.tints[rows],
        )

    def matches(self, infos: Sequence[ItemInfo], same_set: bool = False) -> Ints:
        """Near-duplicates, as pairs (row of `infos`, row of `self`), the most similar first."""
        thumbnails, tints = np.array([info.thumbnail for info in infos]), _tints(infos)
        references = _unit(self.shading.astype(np.float32))

        def search(orientation: int, rows: slice) -> tuple[Ints, Floats]:
            spectra = _spectra(_dihedral_transform(thumbnails[rows], orientation), self.background)
            similarity = _shading(spectra) @ references.T
            if same_set:
                np.fill_diagonal(similarity[:, rows], -1)
            ones, others = _most_similar(similarity).T
            detail = _phase_correlation(spectra[ones], self.phase_bits[others])
            same_tint = abs(tints[rows][ones] - self.tints[others]).max(axis=1) < _SAME_TINT
            return np.column_stack([ones + rows.start, others]), detail * same_tint

        orientations = range(8 if max(len(infos), len(references)) <= _MAX_ITEMS_TO_ROTATE else 1)
        jobs = [
            partial(search, t, rows) for t in orientations for rows in spans(len(infos), _BATCH)
        ]
        with serial_blas:
            pairs, detail = map(np.concatenate, zip(*imap(lambda job: job(), jobs), strict=True))
        order = np.argsort(-detail, kind="stable")
        return np.asarray(pairs[order[detail[order] > _SAME_DETAIL]])


def merge_near_duplicates(
    infos: Sequence[ItemInfo], signatures: Signatures, labels: Array, ungrouped: Array, groups: Ints
) -> Ints:
    """`groups`, merged over the pairs of near-duplicates of which at least one is `ungrouped`."""
    pairs = signatures.matches(infos, same_set=True)
    pairs = pairs[ungrouped[pairs].any(axis=1)]
    groups, matched = merged(groups, pairs, _MAX_CHAIN), np.unique(pairs)
    # The limit on chains has cut many shots of one specimen into several groups. Unlike the
    # pieces of a slow pan, any members of those match, so compare one member of each group.
    _, classes, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    while len(matched):
        rows, before = matched[np.unique(groups[matched], return_index=True)[1]], groups.max()
        pairs = rows[signatures[rows].matches([infos[row] for row in rows], same_set=True)]
        pairs = pairs[ungrouped[pairs].any(axis=1)]
        groups = merged(groups, pairs, MAX_CLASS_FRACTION * class_sizes[classes])
        if groups.max() == before:
            break
    return groups
