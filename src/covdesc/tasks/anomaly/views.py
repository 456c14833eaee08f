"""A picture made ready for inspection: its pyramid, its shift, and its features tile by tile."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from covdesc._errors import InputError, MediaError
from covdesc._stage import stored
from covdesc._types import Arrays, Floats
from covdesc.extraction.recipe import Recipe
from covdesc.features.lines import RIDGE_ANGLES
from covdesc.features.octaves import (
    MAX_CHANNELS,
    STRIDE,
    ImagePyramid,
    Octaves,
    Tone,
    Window,
    intensity_of,
    texture_channels,
    tiles_of,
)
from covdesc.features.tokens import Tokens
from covdesc.io.rasters import Raster
from covdesc.regions.positions import cell_coordinates, places_of
from covdesc.regions.registration import Reference

_LEAST_SIDE = 16
_REGISTRATION_SIDE = 180


class Layer(NamedTuple):
    """A grid of features: those of an octave, or a backbone's tokens."""

    octave: int | None
    dim: int
    """The features that the mixture sees. An octave's ridges follow them."""

    @property
    def name(self) -> str:
        return "tokens" if self.octave is None else f"octave{self.octave}"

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
        plane = stored(arrays, "reference", np.float32, None, None)
        if not (0 < len(tone.span) <= MAX_CHANNELS and (tone.span > 0).all()):
            raise InputError("its tone curve is malformed")
        return cls(recipe, tone, Reference(plane) if plane.size else None)

    def as_arrays(self) -> Arrays:
        plane = self.reference.plane if self.reference else np.zeros((0, 0), np.float32)
        return self.tone.as_arrays() | {"reference": plane}

    @cached_property
    def octaves(self) -> range:
        return next(f for f in self.recipe.branches.values() if isinstance(f, Octaves)).numbers

    @cached_property
    def tokens(self) -> Tokens | None:
        return next((f for f in self.recipe.branches.values() if isinstance(f, Tokens)), None)

    @cached_property
    def layers(self) -> list[Layer]:
        """The finest octave comes first."""
        found = [Layer(k, texture_channels(len(self.tone.span))) for k in self.octaves]
        return found + ([Layer(None, self.tokens.dim)] if self.tokens else [])

    def view(self, raster: Raster, keep: bool = False) -> "View":
        """With `keep`, features are computed only once."""
        if min(raster.shape) < _LEAST_SIDE:
            height, width = raster.shape
            raise MediaError(f"is {width}x{height} pixels; each side needs at least {_LEAST_SIDE}")
        return View(self, ImagePyramid(raster, self.tone, self.octaves[-1]), keep)


@dataclass(frozen=True, eq=False)
class View:
    viewer: Viewer
    pyramid: ImagePyramid
    keep: bool
    _kept: dict[tuple[object, ...], Floats] = field(default_factory=dict)

    @property
    def stride(self) -> int:
        """Pixels between the nodes of the finest octave."""
        return STRIDE << self.viewer.octaves[0]

    @cached_property
    def _registration_level(self) -> int:
        wanted = math.ceil(math.log2(max(self.pyramid.raster.shape) / _REGISTRATION_SIDE))
        return min(max(wanted, 1), self.viewer.octaves[-1] + 2)

    def registration_plane(self) -> Floats:
        return intensity_of(self.pyramid.level(self._registration_level))

    @cached_property
    def shift(self) -> tuple[float, float] | None:
        """How far the part lies from that of the reference, in pixels, if they can be matched."""
        reference, scale = self.viewer.reference, 1 << self._registration_level
        found = reference and reference.shift(self.registration_plane())
        return (found[0] * scale, found[1] * scale) if found else None

    @cached_property
    def _tokens(self) -> Floats:
        assert self.viewer.tokens
        return self.viewer.tokens.grid(self.pyramid)

    def shape(self, layer: Layer) -> tuple[int, int]:
        if layer.octave is None:
            return self._tokens.shape[0], self._tokens.shape[1]
        return self.pyramid.shape(layer.octave)

    def tiles(self, layer: Layer) -> Iterator[Window]:
        yield from tiles_of(self.shape(layer))

    def places(self, layer: Layer, window: Window, grid: tuple[int, int]) -> Floats:
        """Where a tile's nodes lie on a grid of positions."""
        axes = zip(
            self.shape(layer),
            grid,
            self.shift or (0, 0),
            self.pyramid.raster.shape,
            window,
            strict=True,
        )
        return places_of(
            *(
                cell_coordinates(n, cells, shift * n / side)[part]
                for n, cells, shift, side, part in axes
            )
        )

    def features(self, layer: Layer, window: Window) -> Floats:
        """Of shape (rows, columns, layer.width)."""
        if layer.octave is None:
            return np.ascontiguousarray(self._tokens[window])
        if (found := self._kept.get(key := (layer, window[0].start, window[1].start))) is None:
            # Plain responses show a small strong mark best, and their roots a missing structure.
            found = self.pyramid.features(
                layer.octave, window, rooted=layer != self.viewer.layers[0]
            )
            self._kept.update({key: found.copy()} if self.keep else {})
        return found
