"""A bounded sample of the pixels of labelled pictures, with their features."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from covdesc._runtime.pool import imap, serial_blas
from covdesc._runtime.progress import track
from covdesc._types import Array, Floats, Ints
from covdesc.data.pixel_labels import UNLABELLED, PixelLabels
from covdesc.extraction.dense import DenseExtractor
from covdesc.extraction.tiling import Tile, tiles_of
from covdesc.heads.pixel_training import NEIGHBOURS, PixelSamples, training_shares
from covdesc.io.rasters import Raster

_LEAST_PER_CLASS = 200
_CLUSTERS, _CLUSTER_SIGMA = 1500, 10.0
_CLUSTER_TILES = 64
"""Pixels from anywhere come from at most so many tiles, which bounds the work for a few strokes."""
_BLOCK = 128
"""Where most pixels have a label, validation holds out squares of this side."""
_LARGE = 1 << 24
"""A picture of more pixels is finished before the next is read."""


class _Job(NamedTuple):
    number: int
    raster: Raster
    patch_grid: Floats | None
    tile: Tile
    labels: Array
    boxed: bool
    clusters: int


class _Pixels(NamedTuple):
    rows: Floats
    has_copy: Array
    copies: Floats


class _TileSamples(NamedTuple):
    labelled: _Pixels
    clustered: _Pixels
    classes: Ints
    groups: Ints
    boxed: Array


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


@dataclass(frozen=True)
class PixelSampler:
    extractor: DenseExtractor
    complete: bool
    """Whether most pixels have a label."""
    seed: int
    budget: int = 60_000
    """The labelled pixels to take."""
    augment: bool = True
    """Whether every second pixel is also taken under a changed camera."""

    def _groups(self, labels: Array, ys: Ints, xs: Ints) -> Ints:
        if self.complete:
            return np.asarray(ys // _BLOCK * labels.shape[1] + xs // _BLOCK)
        from scipy.ndimage import label

        return np.asarray(label(labels != UNLABELLED, np.ones((3, 3)))[0][ys, xs], np.int64)

    def _of_tile(self, job: _Job, rates: Floats) -> _TileSamples:
        rng, labels = np.random.default_rng([self.seed, job.number]), job.labels
        places = []
        for k, rate in enumerate(rates):
            own = np.flatnonzero(labels == k)
            places.append(np.sort(rng.choice(own, rng.binomial(len(own), rate), replace=False)))
        ys, xs = np.divmod(np.concatenate(places), labels.shape[1])
        offsets = rng.normal(0, _CLUSTER_SIGMA, (job.clusters, NEIGHBOURS, 2))
        near = rng.integers(labels.shape, size=(job.clusters, 1, 2)) + offsets.astype(np.intp)
        near = near.clip(0, np.subtract(labels.shape, 1)).reshape(-1, 2)
        pixels = np.vstack([np.column_stack([ys, xs]), near])

        def rows_at(chosen: Ints, drift: np.random.Generator | None) -> Floats:
            features = self.extractor.tile(job.raster, job.tile, job.patch_grid, drift)
            return features.rows(*np.ascontiguousarray(chosen.T))

        rows, has_copy = rows_at(pixels, None), (np.arange(len(pixels)) % 2 == 0) & self.augment
        has_copy[len(ys) :] &= not self.complete
        copies = rows_at(pixels[has_copy], rng) if has_copy.any() else rows[:0]
        halves = np.split(rows, [len(ys)]), np.split(has_copy, [len(ys)])
        labelled, clustered = map(
            _Pixels, *halves, np.split(copies, [halves[1][0].sum()]), strict=True
        )
        classes, groups = labels[ys, xs].astype(np.intp), self._groups(labels, ys, xs)
        return _TileSamples(
            labelled, clustered, classes, groups + (job.number << 24), (classes > 0) & job.boxed
        )

    def sample(
        self, read: Callable[[int], Raster], labels: Sequence[PixelLabels], class_count: int
    ) -> PixelSamples:
        """`read` gives the picture of each number."""
        counts = np.sum([own.counts[:class_count] for own in labels], axis=0)
        wanted = np.maximum(self.budget * training_shares(counts), _LEAST_PER_CLASS)
        rates = np.minimum(1, wanted / counts.clip(1))
        tilings = [tiles_of(own.shape) for own in labels]
        firsts = np.cumsum([0, *map(len, tilings)]).tolist()
        clusters = _cluster_counts(list(chain(*tilings)), self.seed)

        def jobs(picture: int) -> Iterator[_Job]:
            raster, own, indices = read(picture), labels[picture], labels[picture].indices()
            grid = self.extractor.patch_grid(raster)
            for number, tile in enumerate(tilings[picture], firsts[picture]):
                if clusters[number] or indices[tile].min() != UNLABELLED:
                    yield _Job(
                        number, raster, grid, tile, indices[tile], own.boxed, clusters[number]
                    )

        def sampled() -> Iterator[_TileSamples]:
            for run in _runs(int(own.counts.sum()) for own in labels):
                yield from imap(
                    lambda job: self._of_tile(job, rates), chain.from_iterable(map(jobs, run))
                )

        with serial_blas:
            labelled, clustered, *columns = zip(
                *track(sampled(), "Sampling tiles", None), strict=True
            )
        rows, has_copy, copies = zip(*labelled, *clustered, strict=True)
        classes, groups, boxed = map(np.concatenate, columns)
        originals = np.flatnonzero(np.concatenate(has_copy))
        return PixelSamples(
            np.vstack([*rows, *copies]), classes, groups, boxed, originals, counts, self.complete
        )
