"""Learning from labelled pixels and labelling every pixel, for any task that draws a map."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from covdesc._runtime.pool import imap, serial_blas
from covdesc._runtime.progress import track
from covdesc._types import Array, Floats, Ints
from covdesc.data.pixel_labels import UNLABELLED, PixelLabels
from covdesc.extraction.dense import DenseExtractor, Tile, tiles_of
from covdesc.heads.experts import BALANCE, PixelSamples, fit_experts
from covdesc.heads.network import Network
from covdesc.io.rasters import Raster

_LABELLED, _LEAST_PER_CLASS = 60_000, 200
_CLUSTERS, _NEIGHBOURS, _NEIGHBOURHOOD = 1500, 8, 10.0
_CLUSTER_TILES = 64
"""Pixels from anywhere come from at most so many tiles, which bounds the work for a few strokes."""
_BLOCK = 128
"""Where most pixels have a label, validation holds out squares of this side."""
_LARGE = 1 << 24
"""A picture of more pixels is finished before the next is read."""


class _TileSamples(NamedTuple):
    rows: Floats
    classes: Ints
    groups: Ints
    boxed: Array
    clusters: Floats


def _groups(labels: Array, ys: Ints, xs: Ints, complete: bool) -> Ints:
    if complete:
        return np.asarray(ys // _BLOCK * labels.shape[1] + xs // _BLOCK)
    from scipy.ndimage import label

    return np.asarray(label(labels != UNLABELLED, np.ones((3, 3)))[0][ys, xs])


@dataclass(frozen=True)
class _Sampler:
    extractor: DenseExtractor
    rates: Floats
    """The share of each class's pixels to take."""
    complete: bool
    seed: int

    def __call__(self, job: "_Job") -> _TileSamples:
        rng, labels = np.random.default_rng([self.seed, job.number]), job.labels
        places = []
        for k, rate in enumerate(self.rates):
            own = np.flatnonzero(labels == k)
            places.append(np.sort(rng.choice(own, rng.binomial(len(own), rate), replace=False)))
        ys, xs = np.divmod(np.concatenate(places), labels.shape[1])
        offsets = rng.normal(0, _NEIGHBOURHOOD, (job.clusters, _NEIGHBOURS, 2))
        near = rng.integers(labels.shape, size=(job.clusters, 1, 2)) + offsets.astype(np.intp)
        near = near.clip(0, np.subtract(labels.shape, 1)).reshape(-1, 2)
        features = self.extractor.tile(job.raster, job.tile, job.patch_grid)
        rows = features.rows(np.r_[ys, near[:, 0]], np.r_[xs, near[:, 1]])
        classes = labels[ys, xs].astype(np.intp)
        groups = _groups(labels, ys, xs, self.complete) + job.number * (1 << 24)
        clusters = rows[len(ys) :].reshape(job.clusters, _NEIGHBOURS, rows.shape[1])
        return _TileSamples(rows[: len(ys)], classes, groups, (classes > 0) & job.boxed, clusters)


class _Job(NamedTuple):
    number: int
    raster: Raster
    patch_grid: Floats | None
    tile: Tile
    labels: Array
    boxed: bool
    clusters: int


def _cluster_counts(tiles: Sequence[Tile], seed: int) -> Ints:
    areas = np.array([(t[0].stop - t[0].start) * (t[1].stop - t[1].start) for t in tiles])
    areas[np.random.default_rng(seed).permutation(len(tiles))[_CLUSTER_TILES:]] = 0
    return np.asarray(np.ceil(areas / areas.sum() * _CLUSTERS), np.intp)


def _runs(sizes: Iterable[int]) -> Iterator[list[int]]:
    """The pictures' numbers, in runs that may be in memory together."""
    run: list[int] = []
    for number, size in enumerate(sizes):
        run.append(number)
        if size > _LARGE:
            yield run
            run = []
    yield run


def sample_pixels(
    extractor: DenseExtractor,
    read: Callable[[int], Raster],
    labels: Sequence[PixelLabels],
    class_count: int,
    complete: bool,
    seed: int,
    budget: int = _LABELLED,
) -> PixelSamples:
    """The features of a bounded sample of pixels."""
    counts = np.sum([own.counts[:class_count] for own in labels], axis=0)
    wanted = np.maximum(budget * counts**BALANCE / np.sum(counts**BALANCE), _LEAST_PER_CLASS)
    sampler = _Sampler(extractor, np.minimum(1, wanted / counts.clip(1)), complete, seed)
    tilings = [tiles_of(own.shape) for own in labels]
    firsts = np.cumsum([0, *map(len, tilings)])
    clusters = _cluster_counts(list(chain(*tilings)), seed)

    def jobs(picture: int) -> Iterator[_Job]:
        raster, own, indices = read(picture), labels[picture], labels[picture].indices()
        grid = extractor.patch_grid(raster)
        for number, tile in enumerate(tilings[picture], int(firsts[picture])):
            if clusters[number] or indices[tile].min() != UNLABELLED:
                yield _Job(number, raster, grid, tile, indices[tile], own.boxed, clusters[number])

    def sampled() -> Iterator[_TileSamples]:
        for run in _runs(int(own.counts.sum()) for own in labels):
            yield from imap(sampler, chain.from_iterable(map(jobs, run)))

    with serial_blas:
        parts = list(track(sampled(), "Sampling tiles", None))
    rows, classes, groups, boxed, near = map(np.concatenate, zip(*parts, strict=True))
    return PixelSamples(rows, classes, groups, boxed, counts, near, complete)


@dataclass(frozen=True)
class PixelClassifier:
    extractor: DenseExtractor
    network: Network

    @classmethod
    def fit(
        cls, extractor: DenseExtractor, samples: PixelSamples, seed: int
    ) -> tuple["PixelClassifier", float]:
        """The classifier, and the weight that validation gave to context."""
        with serial_blas:
            network, context = fit_experts(samples, extractor.columns, seed)
        return cls(extractor, network), context

    def label(self, raster: Raster) -> tuple[Array, Array]:
        """Each pixel's class and its probability out of 255, as uint8."""
        labels, confidence = np.empty(raster.shape, np.uint8), np.empty(raster.shape, np.uint8)
        extractor, kept = self.extractor.for_features(abs(self.network.hidden).max(axis=1) > 0)
        network = replace(self.network, hidden=self.network.hidden[kept])
        tiles, grid = tiles_of(raster.shape), extractor.patch_grid(raster)

        def fill(tile: Tile) -> None:
            features = extractor.tile(raster, tile, grid)
            network.label(features.bands(), features.grids, labels[tile], confidence[tile])

        with serial_blas:
            done = imap(fill, tiles)
            list(track(done, "Labelling tiles", len(tiles)) if labels.size > _LARGE else done)
        return labels, confidence
