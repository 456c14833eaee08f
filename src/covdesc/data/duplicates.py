"""Finding near-duplicates: other exposures, sizes, crops or compressions of one picture.

Two thumbnails must agree twice over. Their broad shading must correlate, which tells another
exposure from another lighting and makes for a cheap search. And their fine detail must line up
under some shift, by phase correlation, which tells one part from another under the same lamp.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from covdesc._runtime.pool import imap, serial_blas, spans
from covdesc._types import Array, Floats, Ints
from covdesc.data.links import Links
from covdesc.media.pictures import THUMBNAIL
from covdesc.media.reader import Glance

_SAME_SHADING, _SAME_DETAIL, _SAME_TINT = 0.945, 0.3, 0.08
_NEIGHBOURS = 6
_LARGEST_GROUP = 24
"""Or a slow pan would chain a whole class together."""
_BATCH = 256


@cache
def _tables() -> tuple[Floats, Floats]:
    """A window that fades the edge out, and each coefficient's frequency in cycles a picture."""
    inward = np.minimum(np.arange(THUMBNAIL), np.arange(THUMBNAIL)[::-1]) + 0.5
    fade = np.minimum(1, inward * 6 / THUMBNAIL).astype(np.float32)
    cycles = np.fft.fftfreq(THUMBNAIL, 1 / THUMBNAIL)
    frequencies = np.hypot(cycles[:, None], cycles[: THUMBNAIL // 2 + 1])
    return np.outer(fade, fade), frequencies.astype(np.float32)


def _relative(thumbnails: Array) -> Floats:
    values = thumbnails.astype(np.float32)
    return np.asarray(values / (values.mean(axis=(1, 2), keepdims=True) + 1e-3))


class _Comparer:
    def __init__(self, thumbnails: Array, background: Floats | float) -> None:
        self._thumbnails, self._background = thumbnails, background

    def _spectra(self, rows: Ints | slice) -> Array:
        values = _relative(self._thumbnails[rows]) - self._background
        values -= values.mean(axis=(1, 2), keepdims=True)
        return np.fft.rfft2(values * _tables()[0], norm="ortho")

    def shading(self, rows: slice) -> Floats:
        """Unit vectors of the slowest waves, half whitened."""
        cycles = _tables()[1]
        slow = (cycles >= 1) & (cycles <= 9)
        waves = self._spectra(rows)[:, slow]
        # The first column holds each wave twice, and the others once.
        weights = np.exp(-((cycles[slow] / 7) ** 2)) * np.where(np.nonzero(slow)[1], 1, 0.5**0.5)
        waves = np.ascontiguousarray(waves * weights / np.sqrt(abs(waves) + 1e-4), np.complex64)
        vectors = waves.view(np.float32)
        return np.asarray(
            vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 0.01)
        )

    def detail(self, pairs: Ints) -> Floats:
        """The peak of the phase correlation: 1 for one picture, about 0.1 for unrelated ones."""
        cycles, (rows, members) = _tables()[1], np.unique(pairs, return_inverse=True)
        weights, spectra = np.exp(-2 * (cycles / 24) ** 2) * (cycles >= 3), self._spectra(rows)
        phases = spectra / (abs(spectra) + 1e-5)
        peaks = np.fft.irfft2(phases[members[:, 0]] * phases[members[:, 1]].conj() * weights)
        return np.asarray(peaks.max(axis=(1, 2)) / np.fft.irfft2(weights)[0, 0])


def _neighbours(shading: Floats, rows: slice) -> Ints:
    likeness, own = shading[rows] @ shading.T, np.arange(rows.start, rows.stop)
    likeness[own - rows.start, own] = -1
    pairs = [np.empty((0, 2), np.intp)]
    for _ in range(_NEIGHBOURS):
        best = likeness.argmax(axis=1)
        alike = likeness[np.arange(len(best)), best] > _SAME_SHADING
        likeness, own, best = likeness[alike], own[alike], best[alike]
        likeness[np.arange(len(best)), best] = -1
        pairs.append(np.sort(np.column_stack([own, best])))
    return np.concatenate(pairs)


def _shared_background(thumbnails: Array, labels: Array) -> Floats | float:
    """The mean picture, if even pictures of different classes agree, as under a fixed camera."""
    pairs = np.random.default_rng(0).integers(len(labels), size=(64, 2))
    pairs = pairs[labels[pairs[:, 0]] != labels[pairs[:, 1]]]
    if (
        len(labels) < 6
        or not len(pairs)
        or np.median(_Comparer(thumbnails, 0).detail(pairs)) < _SAME_DETAIL
    ):
        return 0.0
    return np.asarray(_relative(thumbnails[:: 1 + len(labels) // 1000]).mean(axis=0))


def link_near_duplicates(glances: Sequence[Glance], labels: Array, links: Links) -> None:
    """Join them in `links`, the most alike first."""
    if glances[0].thumbnail is None:
        return
    thumbnails = np.array([glance.thumbnail for glance in glances])
    batches = spans(len(glances), _BATCH)
    with serial_blas:
        comparer = _Comparer(thumbnails, _shared_background(thumbnails, labels))
        shading = np.concatenate(list(imap(comparer.shading, batches)))
        pairs = np.unique(
            np.concatenate(list(imap(lambda rows: _neighbours(shading, rows), batches))), axis=0
        )
        detail = np.concatenate(
            [[], *imap(comparer.detail, (pairs[s] for s in spans(len(pairs), _BATCH)))]
        )
    order = np.argsort(-detail, kind="stable")
    for one, other in pairs[order[detail[order] > _SAME_DETAIL]].tolist():
        tints = [
            glance.facts.get("tint", np.full(3, 1 / 3)) for glance in (glances[one], glances[other])
        ]
        same_colour = abs(tints[0] - tints[1]).max() < _SAME_TINT
        if same_colour and links.size(one) + links.size(other) <= _LARGEST_GROUP:
            links.join(one, other)
