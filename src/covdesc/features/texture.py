"""Channels for surfaces: oriented responses at three sizes, their neighbours, and colour.

In the first layer, responses are divided by their local total, whose logarithm is a channel of its
own, and square-rooted. It is computed at full size and at half size, and four pools draw on it:

- "neighbours" adds the finest responses at the ring of 8 neighbouring samples, so that a
  covariance records which structures lie beside which.
- "second-layer" has local means and deviations of its rotation-invariant channels.
- "colour" has bands of the opponent colours, and their means as the vector "tone".
- "outliers" weights the samples that stand out, which an average over the picture would hide.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from operator import call
from typing import Annotated, ClassVar, Literal, Self, get_args

import numpy as np
from msgspec.structs import replace

from covdesc._runtime.pool import imap
from covdesc._simd.compiler import kernel
from covdesc._simd.lanes import total
from covdesc._simd.memory import aligned
from covdesc._simd.pointers import load_first, pointer
from covdesc._stage import Migration, adding, setting
from covdesc._types import Floats
from covdesc.features.base import FeatureMap, Features, LazyRows, Pooling, SampleGrid
from covdesc.features.colour import OPPONENTS, colour_bands
from covdesc.features.oriented import COUNT, FAMILIES, pooled_responses
from covdesc.features.saliency import blob_peaks, outlier_weights
from covdesc.features.second_layer import CHANNELS, second_layer
from covdesc.features.symmetry import Channel, Symmetry
from covdesc.io.resizing import mirror_padded, resize

Pool = Literal["neighbours", "second-layer", "colour", "outliers"]
"""A plain alias, since `get_args` reads its values."""

_SIZES = 3
_BAND_GAIN, _USUAL_COLOUR_GAIN = 3.0, 0.3
_AMPLE_SIDE, _SIDE_STEP = 192, 32
_RING = ((1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1))
_CONTRAST_FLOOR, _LEVEL, _ROOT_OFFSET = 0.01, 0.05, 1e-5


def _oriented(name: object, *place: tuple[int, int]) -> list[Channel]:
    return [((name, k), ((angle, n), *place)) for k, n in enumerate(FAMILIES) for angle in range(n)]


_FIRST = [channel for size in range(_SIZES) for channel in _oriented(size)]
_FIRST += [(plain, ()) for plain in range(3 * _SIZES + 3)]
_ALL = _FIRST + [channel for k in range(8) for channel in _oriented("ring", (k, 8))]
_FIRST_SYMMETRY, _SYMMETRY = Symmetry(_FIRST), Symmetry(_ALL)


@kernel
def _write_first_layer(
    levels: tuple[tuple[Floats, Floats], ...],
    picture: Floats,
    mixtures: Floats,
    colour_gain: np.float32,
    out: Floats,
) -> None:
    for n in range(out.shape[0] * out.shape[1]):
        sample, rgb = pointer(out, 1) + n * out.shape[2], pointer(picture, 1) + 3 * n
        for size in range(_SIZES):
            responses = pointer(levels[size][0], COUNT)[n]
            plain = sample + (_SIZES * COUNT + 3 * size)
            level = total(responses) / COUNT + _CONTRAST_FLOOR
            pointer(sample, COUNT)[size] = math.sqrt(responses * (_LEVEL / level) + _ROOT_OFFSET)
            plain[0] = 0.1 * math.log(np.float32(level))
            gradients = pointer(levels[size][1], 2)[n]
            pointer(plain + 1, 2)[0] = math.sqrt(gradients + _ROOT_OFFSET) * colour_gain
        for k in range(3):
            mixed = mixtures[k, 0] * rgb[0] + mixtures[k, 1] * rgb[1] + mixtures[k, 2] * rgb[2]
            sample[out.shape[2] - 3 + k] = mixed


@kernel
def _write_with_ring(first: Floats, top: int, step: int, out: Floats) -> None:
    """For every `step`-th sample along both axes, from row `top` of that thinned grid."""
    height, width, count = first.shape
    for row in range(len(out)):
        for column in range(out.shape[1]):
            y, x = (top + row) * step, column * step
            source, sample = pointer(first[y, x], COUNT), pointer(out[row, column], 1)
            for k in range(0, count, COUNT):
                pointer(sample + k, COUNT)[0] = load_first(source + k // COUNT, count - k)
            for k in range(len(_RING)):
                down = min(max(y + _RING[k][1], 0), height - 1)
                across = min(max(x + _RING[k][0], 0), width - 1)
                pointer(sample + count, COUNT)[k] = pointer(first[down, across], COUNT)[0]


def _reduced_levels(pictures: list[Floats]) -> list[tuple[Floats, Floats]]:
    """Halve the last picture three times, appending each, and pool their responses."""
    levels = []
    for strides in (4, 2), (2, 1), (1,):
        pictures.append(resize(pictures[-1], *(-(-side // 2) for side in pictures[-1].shape[:2])))
        levels += pooled_responses(pictures[-1], strides)
    return levels


class Texture(Features, frozen=True):
    """Up to 188 channels on a grid of 4 pixels."""

    mixes_sizes: ClassVar[bool] = True
    version: ClassVar[int] = 2
    migrations: ClassVar[Mapping[int, Migration]] = {
        1: adding(pools=("neighbours", "outliers"), max_samples=0, arithmetic_mean=False)
    }

    colour_gain: Annotated[float, setting("how much colour counts; 0 ignores it", 0, 100)] = (
        _USUAL_COLOUR_GAIN
    )
    least_side: (
        Annotated[int, setting("smaller pictures are mirrored out to this square's area", 0, 1024)]
        | None
    ) = None
    pools: Annotated[
        tuple[Pool, ...], setting("the covariances to compute; training drops unused ones", count=4)
    ] = get_args(Pool)
    max_samples: Annotated[
        int, setting("the pool neighbours is subsampled to this many; 0 keeps all", 0)
    ] = 6000
    arithmetic_mean: Annotated[
        bool, setting("average the two scales' covariances, not their logarithms")
    ] = True

    def resolve(self, typical_side: float) -> Self:
        """In steps, so that the folds of one set seldom differ, and can share their descriptors."""
        side = min(_AMPLE_SIDE, int(typical_side) // _SIDE_STEP * _SIDE_STEP)
        return replace(self, least_side=side) if self.least_side is None else self

    def limited_to(self, names: Collection[str]) -> Self:
        return replace(self, pools=tuple(p for p in self.pools if p in names) or self.pools[:1])

    def _first_layer(self, levels: list[tuple[Floats, Floats]], picture: Floats) -> Floats:
        out = aligned((*picture.shape[:2], len(_FIRST)), np.float32)
        gains = np.array([[0.15], [self.colour_gain / 2], [self.colour_gain / 2]], np.float32)
        _write_first_layer(
            tuple(levels), picture, OPPONENTS * gains, np.float32(self.colour_gain), out
        )
        return out

    def _with_ring(self, step: int, first: Floats, grid: SampleGrid) -> FeatureMap:
        height, width, _ = first[::step, ::step].shape
        rows = LazyRows(
            lambda rows, out: _write_with_ring(first, rows.start, step, out),
            (height, width, len(_ALL)),
        )
        pooling = Pooling("neighbours", _SYMMETRY, arithmetic=self.arithmetic_mean)
        return FeatureMap(rows, len(_ALL), height, grid.subsampled(step), pooling)

    def _second_layer(self, first: Floats, grid: SampleGrid) -> FeatureMap:
        layer = second_layer(first)
        pooling = Pooling("second-layer", arithmetic=self.arithmetic_mean)
        return FeatureMap([layer], CHANNELS, len(layer), grid.coarsened(2), pooling)

    def feature_maps(self, media: Floats) -> Iterator[FeatureMap]:
        # A covariance of too few samples has too small eigenvalues, which would reveal the size.
        side = self.least_side or 0
        pictures = [mirror_padded(media, *(min(side, side**2 // n) for n in media.shape[1::-1]))]
        # The full size takes as long as all the rest, so two threads share the work evenly.
        (a,), (b_coarse, b, c_coarse, c, d) = imap(
            call, [partial(pooled_responses, pictures[0], (4,)), partial(_reduced_levels, pictures)]
        )
        fine = self._first_layer([a, b, c], pictures[2])
        layers = fine, self._first_layer([b_coarse, c_coarse, d], pictures[3])
        grids = [
            SampleGrid.covering(layer.shape, pictures[0].shape).unpadded(
                pictures[0].shape, media.shape
            )
            for layer in layers
        ]
        if "neighbours" in self.pools:
            step = math.ceil(math.sqrt(fine[..., 0].size / (self.max_samples or math.inf))) or 1
            yield from map(partial(self._with_ring, step), layers, grids, strict=True)
        if "second-layer" in self.pools:
            yield from map(self._second_layer, layers, grids, strict=True)
        if "colour" in self.pools:
            gains = np.array([1, *[self.colour_gain / _USUAL_COLOUR_GAIN] * 2], np.float32)
            bands = colour_bands(pictures[2], gains) * np.float32(_BAND_GAIN)
            pooling = Pooling("colour", vectors={"tone": bands[..., :3].mean(axis=(0, 1))})
            yield FeatureMap([bands], bands.shape[2], len(bands), grids[0], pooling)
        if "outliers" in self.pools:
            yield _outlier_weighted(fine, [a[0], b[0], c[0]], grids[0])


def _outlier_weighted(first: Floats, responses: list[Floats], grid: SampleGrid) -> FeatureMap:
    strengths = np.concatenate(
        responses, 2, aligned((*first.shape[:2], _SIZES * COUNT), np.float32)
    )
    np.sqrt(np.add(strengths, np.float32(_ROOT_OFFSET), out=strengths), out=strengths)
    (height, width, dim), roots = first.shape, np.sqrt(outlier_weights(strengths))[..., None]

    def write(rows: slice, out: Floats) -> None:
        np.multiply(first[rows], roots[rows], out=out[..., :dim])
        out[..., dim:] = roots[rows]

    pooling = Pooling("outliers", _FIRST_SYMMETRY, {"peaks": blob_peaks(strengths)})
    rows = LazyRows(write, (height, width, dim + 1))
    return FeatureMap(rows, dim, height, grid, pooling, weighted=True)
