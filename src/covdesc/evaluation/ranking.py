"""AUROC of pictures and of pixels, and AUPRO, with bootstrap intervals over specimens."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from covdesc._runtime.pool import spans
from covdesc._types import Array, Floats, Ints

_BINS, _REACH = 2048, 6.0
"""Scores are binned by their asinh, which is fine near 0 and reaches to about 200."""
_PRO_LIMIT = 0.3
_RESAMPLES = 400
_STRIP_PIXELS = 1 << 21


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float]
    """The 95% interval, from resampling the specimens."""


def curve_area(positives: Array, negatives: Array, limit: float = 1.0) -> float:
    """The mean true positive rate up to a false positive rate, from histograms of rising scores."""
    true, false = (np.r_[0, np.cumsum(h[::-1])] / h.sum() for h in (positives, negatives))
    inside = np.searchsorted(false, limit)
    true, false = np.r_[true[:inside], np.interp(limit, false, true)], np.r_[false[:inside], limit]
    return float(np.diff(false) @ (true[1:] + true[:-1]) / (2 * limit))


def _bootstrapped(
    histograms: Callable[[Floats], tuple[Array, Array]], groups: Ints, limit: float
) -> Estimate | None:
    """`histograms` takes a weight for each picture. None if either histogram is empty."""
    specimens, rng = np.unique(groups, return_inverse=True)[1], np.random.default_rng(0)
    count = specimens.max() + 1
    draws = [np.ones(count), *rng.multinomial(count, np.full(count, 1 / count), _RESAMPLES)]
    pairs = (histograms(draw[specimens].astype(np.float32)) for draw in draws)
    areas = [curve_area(a, b, limit) if a.any() and b.any() else np.nan for a, b in pairs]
    if np.isnan(areas[0]):
        return None
    low, high = np.nanquantile(areas, [0.025, 0.975]).tolist()
    return Estimate(areas[0], (low, high))


def picture_auroc(scores: Floats, defective: Array, groups: Ints) -> Estimate | None:
    ranks = np.unique(scores, return_inverse=True)[1]
    found = _bootstrapped(
        lambda w: (np.bincount(ranks, w * defective), np.bincount(ranks, w * ~defective)), groups, 1
    )
    if found is None or found.interval[0] < 1:
        return found
    # Resampling a flawless ranking shows no doubt, so the rule of three stands in.
    fewest = min(len(np.unique(groups[side])) for side in (defective, ~defective))
    return Estimate(1.0, (max(0.0, 1 - 1.5 / fewest), 1.0))


@dataclass(frozen=True)
class PixelHistograms:
    """The scores of one picture's pixels."""

    good: Floats
    defective: Floats
    overlap: Floats
    """The defective pixels again, weighted so that each connected defect adds up to 1."""

    @classmethod
    def of(cls, scores: Floats, mask: Array | None) -> Self:
        from scipy import ndimage

        sums = np.zeros((3, _BINS))
        regions = None if mask is None else ndimage.label(mask, np.ones((3, 3)))[0]
        sizes = np.ones(1) if regions is None else np.bincount(regions[regions > 0])
        for rows in spans(len(scores), max(1, _STRIP_PIXELS // scores.shape[1])):
            places = (np.arcsinh(scores[rows]) + _REACH) * (_BINS / (2 * _REACH))
            bins = places.clip(0, _BINS - 1).astype(np.intp)
            sums[0] += np.bincount(bins.ravel(), minlength=_BINS)
            if regions is not None:
                inside = regions[rows] > 0
                sums[1] += np.bincount(bins[inside], minlength=_BINS)
                sums[2] += np.bincount(bins[inside], 1 / sizes[regions[rows][inside]], _BINS)
        sums[0] -= sums[1]
        return cls(*sums.astype(np.float32))


def pixel_scores(
    pictures: list[PixelHistograms], groups: Ints
) -> tuple[Estimate | None, Estimate | None]:
    """The pixel AUROC, and the area under the per-region overlap up to 30% false positives."""
    if not pictures:
        return None, None
    good, defective, overlap = map(
        np.array, zip(*(vars(one).values() for one in pictures), strict=True)
    )

    def score(positives: Floats, limit: float) -> Estimate | None:
        return _bootstrapped(
            lambda w: ((w @ positives).astype(float), (w @ good).astype(float)), groups, limit
        )

    return score(defective, 1), score(overlap, _PRO_LIMIT)
