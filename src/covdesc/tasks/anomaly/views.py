"""A picture made ready for inspection: its pyramid, its shift, and its features tile by tile."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from covdesc._errors import InputError, MediaError
from covdesc._stage import stored
from covdesc._types import Arrays, Floats, Ints
from covdesc.extraction.recipe import Recipe
from covdesc.features.lines import RIDGE_ANGLES
from covdesc.features.octaves import (
    MAX_CHANNELS,
    RESPONSES,
    STRIDE,
    Exposed,
    ImagePyramid,
    Octaves,
    Tone,
    Window,
    texture_channels,
    tiles_of,
)
from covdesc.features.pooled import cell_means, pooled_features
from covdesc.features.tokens import Tokens
from covdesc.io.rasters import Raster
from covdesc.regions.positions import cell_coordinates, places_of
from covdesc.regions.registration import Reference

LEAST_SIDE = 16
POOLED, TOKENS = "pooled", "tokens"
_SEAM_DISCOUNT, _SEAM_NODES = 2.0, 3
"""Where a part has left the frame, nodes see some of the reference, so their scores are lowered."""


class Layer(NamedTuple):
    """A grid of features: an octave's, the finest octave's pooled, or a backbone's tokens."""

    name: str
    dim: int
    """The features that the mixture sees. An octave's ridges follow them."""
    octave: int | None = None

    @property
    def width(self) -> int:
        return self.dim + (0 if self.octave is None else RIDGE_ANGLES)


@dataclass(frozen=True, eq=False)
class Viewer:
    """A recipe, with the tone curve and the reference picture that it learnt."""

    recipe: Recipe
    tone: Tone
    reference: Reference | None

    @classmethod
    def from_arrays(cls, recipe: Recipe, arrays: Arrays) -> Self:
        tone = Tone.from_arrays(arrays)
        values = stored(arrays, "reference", np.float32, None, None, len(tone.span))
        if not (0 < len(tone.span) <= MAX_CHANNELS and (tone.span > 0).all()):
            raise InputError("its tone curve is malformed")
        return cls(recipe, tone, Reference(values) if values.size else None)

    def as_arrays(self) -> Arrays:
        empty = np.zeros((0, 0, self.channels), np.float32)
        values = self.reference.values if self.reference else empty
        return self.tone.as_arrays() | {"reference": values}

    @property
    def channels(self) -> int:
        return len(self.tone.span)

    @cached_property
    def octaves(self) -> range:
        return next(f for f in self.recipe.branches.values() if isinstance(f, Octaves)).numbers

    @cached_property
    def tokens(self) -> Tokens | None:
        return next((f for f in self.recipe.branches.values() if isinstance(f, Tokens)), None)

    @cached_property
    def layers(self) -> list[Layer]:
        """The finest octave comes first."""
        dim = texture_channels(self.channels)
        found = [*(Layer(f"octave{k}", dim, k) for k in self.octaves), Layer(POOLED, RESPONSES)]
        return found + ([Layer(TOKENS, self.tokens.dim)] if self.tokens else [])

    def view(self, raster: Raster, keep: bool = False) -> View:
        """With `keep`, features are computed only once."""
        if min(raster.shape) < LEAST_SIDE:
            height, width = raster.shape
            raise MediaError(f"is {width}x{height} pixels; each side needs at least {LEAST_SIDE}")
        picture = Exposed.of(raster, self.tone)
        if self.reference:
            picture = self.reference.register(picture)
        return View(self, ImagePyramid(picture, self.octaves[-1]), keep)


@dataclass(frozen=True, eq=False)
class View:
    viewer: Viewer
    pyramid: ImagePyramid
    keep: bool
    small_layers: dict[Layer, Floats] = field(default_factory=dict)
    """The features of the layers that are no octave. Views of one picture may share them."""
    _kept: dict[tuple[object, ...], Floats] = field(default_factory=dict)
    _cell_means: dict[tuple[int, int], Floats] = field(default_factory=dict)
    """Of the finest octave's tiles, noted in passing so that no tile is computed again."""

    @property
    def stride(self) -> int:
        """Pixels between the nodes of the finest octave."""
        return STRIDE << self.viewer.octaves[0]

    @property
    def _node_shift(self) -> Ints:
        return np.rint(np.divide(self.pyramid.picture.shift, self.stride)).astype(np.intp)

    def unregistered(self, nodes: Floats) -> Floats:
        """A map of the finest octave, moved back to where the part is, over the whole picture."""
        whole = -(-np.array(self.pyramid.raster.shape) // self.stride)
        for axis, (count, by) in enumerate(zip(whole, self._node_shift, strict=True)):
            if by or count != nodes.shape[axis]:
                nodes = nodes.take(np.arange(count) - by, axis, mode="clip")
            if by:
                fade = np.exp(np.arange(count, dtype=np.float32) / -_SEAM_NODES)[:: -np.sign(by)]
                nodes -= _SEAM_DISCOUNT * np.expand_dims(fade, 1 - axis)
        return nodes

    def gather(self, layer: Layer, nodes: Ints, compute: Callable[[Window], Floats]) -> Floats:
        """Of what `compute` gives for a layer's tiles, the rows under some nodes of a map."""
        finest, shape = (
            np.array(self.shape(one))[:, None] for one in (self.viewer.layers[0], layer)
        )
        ys, xs = ((2 * (nodes - self._node_shift[:, None]) + 1) * shape // (2 * finest)).clip(
            0, shape - 1
        )
        found, order = list[Floats](), list[Ints]()
        for down, across in self.tiles(layer):
            own = (ys >= down.start) & (ys < down.stop) & (xs >= across.start) & (xs < across.stop)
            if own.any() or not (found or len(ys)):
                places = (
                    (ys[own] - down.start) * (across.stop - across.start) + xs[own] - across.start
                )
                found.append(compute((down, across))[places])
                order.append(np.flatnonzero(own))
        return np.vstack(found)[np.concatenate(order).argsort()]

    def _pooled(self) -> Floats:
        finest, rows = self.viewer.layers[0], defaultdict[int, list[Floats]](list)
        for window in self.tiles(finest):
            if (corner := (window[0].start, window[1].start)) not in self._cell_means:
                self.features(finest, window)
            rows[corner[0]].append(self._cell_means[corner])
        return pooled_features(np.vstack([np.hstack(row) for row in rows.values()]))

    def _whole(self, layer: Layer) -> Floats:
        if layer not in self.small_layers:
            tokens = self.viewer.tokens if layer.name == TOKENS else None
            self.small_layers[layer] = tokens.grid(self.pyramid) if tokens else self._pooled()
        return self.small_layers[layer]

    def shape(self, layer: Layer) -> tuple[int, int]:
        if layer.octave is None:
            rows, columns, _ = self._whole(layer).shape
            return rows, columns
        return self.pyramid.shape(layer.octave)

    def tiles(self, layer: Layer) -> Iterator[Window]:
        yield from tiles_of(self.shape(layer))

    def places(self, layer: Layer, window: Window, grid: tuple[int, int]) -> Floats:
        """Where a tile's nodes lie on a grid of positions."""
        axes = zip(self.shape(layer), grid, window, strict=True)
        return places_of(*(cell_coordinates(nodes, cells)[part] for nodes, cells, part in axes))

    def features(self, layer: Layer, window: Window) -> Floats:
        """Of shape (rows, columns, layer.width)."""
        if layer.octave is None:
            return np.ascontiguousarray(self._whole(layer)[window])
        if (found := self._kept.get(key := (layer, window[0].start, window[1].start))) is None:
            # Plain responses show a small strong mark best, and their roots a missing structure.
            is_finest = layer == self.viewer.layers[0]
            found = self.pyramid.features(layer.octave, window, rooted=not is_finest)
            if is_finest:
                self._cell_means[key[1:]] = cell_means(found, 2 ** len(self.viewer.octaves))
            self._kept.update({key: found.copy()} if self.keep else {})
        return found
