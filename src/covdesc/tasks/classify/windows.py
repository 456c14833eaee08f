"""Windows that each hold one material, and a classifier's answers for them."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass, replace
from functools import reduce

import numpy as np

from covdesc._runtime.pool import for_each, imap, spans
from covdesc._runtime.progress import track
from covdesc._types import Array, Floats, Ints
from covdesc.encoding.descriptors import Descriptors
from covdesc.extraction.dense import DenseExtractor
from covdesc.extraction.tiling import Tile, tiles_of
from covdesc.features.filters import correlate
from covdesc.features.jets import invariant_channels
from covdesc.io.pictures import as_rgb
from covdesc.io.rasters import Raster
from covdesc.tasks.classify.model import Model

_BATCH = 8


@dataclass(frozen=True)
class Judged:
    """Windows, with the classifier's answer for each."""

    boxes: Ints
    """Rows of (top, left, bottom, right)."""
    probabilities: Floats
    novelty: Floats

    def joined(self, other: Judged) -> Judged:
        return Judged(*map(np.concatenate, zip(astuple(self), astuple(other), strict=True)))


_STRIDE = 8
_FLAT, _POWER = 0.01, 0.6
_MEAN_GAIN = 10.0
"""The weight of the channels' means beside their log variances."""
_SPACING = 0.5
"""A window is the most uniform within this share of its side."""


def _texture_planes(extractor: DenseExtractor, raster: Raster) -> Floats:
    """Each node's log variances and means, which are enough to show where a material ends."""
    dim = len(invariant_channels(len(extractor.components)))
    diagonal = np.flatnonzero(np.equal(*np.triu_indices(dim)))
    planes = np.empty((2 * dim, *(-(-side // _STRIDE) for side in raster.shape)), np.float16)

    isotropic = replace(extractor, skipped=frozenset({"oriented"}))

    def fill(tile: Tile) -> None:
        nodes = [slice(part.start // _STRIDE, -(-part.stop // _STRIDE)) for part in tile]
        out = planes[:, nodes[0], nodes[1]]
        grid = isotropic.tile(raster, tile, None).grids[0].values[:][::2, ::2]
        grid = grid[: out.shape[1], : out.shape[2]]
        out[:] = np.dstack([grid[..., diagonal], _MEAN_GAIN * grid[..., -dim:]]).transpose(2, 0, 1)

    for_each(fill, tiles_of(raster.shape))
    return planes


def _local_minima(values: Floats, radius: int) -> Ints:
    """Their places. Ranks break ties, so that a plateau gives few."""
    from scipy.ndimage import minimum_filter

    ranks = values.argsort(axis=None, kind="stable").argsort().reshape(values.shape)
    return np.argwhere(ranks == minimum_filter(ranks, 2 * max(1, radius) + 1, mode="nearest"))


def _box_means(plane: Floats, size: Ints) -> Floats:
    down, across = (np.full(length, 1 / length, np.float32) for length in size)
    return correlate(correlate(plane, down, 0), across, 1)


def _variance_ratios(planes: Floats, size: Ints) -> Floats:
    """For a window at each node, its variance over a power of that of its quarters.

    The variance alone would be higher inside a coarse texture than across two fine ones.
    """
    squares = reduce(np.add, (np.square(plane, dtype=np.float32) for plane in planes))
    whole, parts = (
        _box_means(squares, own) - sum(_box_means(plane, own) ** 2 for plane in planes)
        for own in (size, (size + 1) // 2)
    )
    return np.asarray(
        (whole + _FLAT) / (_box_means(parts, size // 2 + 1).clip(0) + _FLAT) ** _POWER
    )


def uniform_windows(extractor: DenseExtractor, raster: Raster, sides: Iterable[float]) -> Ints:
    """For each side, the squares whose texture varies less than that of any nearby."""
    planes, boxes = _texture_planes(extractor, raster), []
    for side in sides:
        size = np.minimum(round(side), raster.shape)
        variance = _variance_ratios(planes, np.clip(size // _STRIDE + 1, 2, planes.shape[1:]))
        corners = _local_minima(variance, round(_SPACING * side / _STRIDE)) * _STRIDE
        corners = np.minimum(corners, raster.shape - size)
        boxes.append(np.hstack([corners, corners + size]))
    return np.unique(np.vstack(boxes), axis=0)


def inscribed_windows(labels: Array, shape: tuple[int, int], least: float, most: float) -> Ints:
    """The locally largest squares inside the regions of a coarse label map of a picture."""
    from scipy.ndimage import distance_transform_cdt

    cell, boxes = np.divide(shape, labels.shape), []
    for label in np.unique(labels):
        radii = distance_transform_cdt(np.pad(labels == label, 1))[1:-1, 1:-1] - 0.5
        radii = np.minimum(radii, most / 2 / cell.max())
        centres = _local_minima(-radii, round(least / cell.max()))
        middles, halves = (centres + 0.5) * cell, radii[tuple(centres.T)][:, None] * cell
        boxes.append(
            np.hstack([middles - halves, middles + halves])[2 * halves.min(axis=1) >= least]
        )
    return np.asarray(np.rint(np.vstack(boxes)), np.intp)


def judge(model: Model, raster: Raster, scale: float, boxes: Ints) -> Judged:
    """Each window is described as a picture by itself, so its surroundings do not affect it."""

    def describe(box: Ints) -> Descriptors:
        crop = raster.region(slice(box[0], box[2]), slice(box[1], box[3]))
        return model.describer.of_media(as_rgb(crop, scale, 1.0))

    def answer(rows: slice) -> tuple[Floats, Floats]:
        # With class-wise thresholds, a varied class would claim every window that resembles none.
        answers = model.head.answers(
            Descriptors.joined(list(map(describe, boxes[rows]))), by_class=False
        )
        return answers.probabilities, answers.novelty

    batches = spans(len(boxes), _BATCH)
    found = zip(*track(imap(answer, batches), "Classifying windows", len(batches)), strict=True)
    return Judged(boxes, *map(np.concatenate, found))
