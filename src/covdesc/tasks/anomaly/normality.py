"""What good pictures are like in each layer, and how far each node of a picture departs from that.

An octave has three maps. They measure a node's distance from the good pictures' mixture, its
distance from the rest of its own tile, and its strongest ridge. Other layers have only the first.
Each is standardised by what held-out good pictures gave at that position, and a soft maximum joins
them all.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Protocol, Self

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.pool import imap
from covdesc._stage import stored
from covdesc._types import Arrays, Floats
from covdesc.features.filters import blurred
from covdesc.features.lines import line_pooled, strongest_ridges
from covdesc.features.octaves import RESPONSES, Window
from covdesc.heads.mixture import Mixture
from covdesc.io.resizing import resize
from covdesc.regions.positions import Template
from covdesc.tasks.anomaly.views import POOLED, TOKENS, Layer, View

_FINEST_WEIGHTS, _COARSE_WEIGHTS = (1.0, 1.4, 1.3), (0.8, 0.8, 0.7)
_OTHER_WEIGHTS = {POOLED: (2.0,), TOKENS: (1.0,)}
_FLOOR, _POOLED_FLOOR = 0.1, 0.6
"""Added to the squared distance for each feature, so that a plain background stays quiet."""
_POOLED_OFFSET, _POOLED_KNEE, _KNEE_SLOPE = -2.5, 7.0, 0.25
_YIELD_CELLS, _YIELD_GAIN, _MAX_YIELD = 2, 3.0, 8.0
_OWN_MAP = 1
_OWN_ROWS, _OWN_PRIOR = 2048, 0.3
"""A tile's own covariance is that of so many nodes, plus this share of the good pictures'."""
_OWN_RIDGE_SHARE = 0.7
"""How much of the variance that a ridge is measured against is the tile's own."""
_SIGMA = 0.7


def weights_of(layer: Layer, finest: Layer) -> Floats:
    """The weight of each of a layer's maps in the soft maximum."""
    coarse = _OTHER_WEIGHTS.get(layer.name, _COARSE_WEIGHTS)
    return np.array(_FINEST_WEIGHTS if layer == finest else coarse, np.float32)


def map_count(layer: Layer) -> int:
    return len(_OTHER_WEIGHTS.get(layer.name, _FINEST_WEIGHTS))


@dataclass(frozen=True)
class Density:
    """The distribution of one layer's features."""

    template: Template
    mixture: Mixture
    covariance: Floats
    """Of all the standardised features."""

    def log_distances(self, rows: Floats, shape: tuple[int, ...], floor: float) -> Floats:
        """A tile's maps, from its standardised features."""
        dim, found = len(self.covariance), [self.mixture.nearest(rows)[0] + floor]
        if rows.shape[1] > dim:
            sample = rows[:: 1 + len(rows) // _OWN_ROWS | 1]
            centred = sample[:, :dim] - (mean := sample[:, :dim].mean(axis=0))
            own = centred.T @ centred / len(sample) + _OWN_PRIOR * self.covariance
            found.append(Mixture.of(mean[None], own[None]).nearest(rows)[0] + floor)
            variance = 1 - _OWN_RIDGE_SHARE + _OWN_RIDGE_SHARE * np.square(sample[:, dim:]).mean()
            found.append(1 + strongest_ridges(rows) / np.sqrt(variance, dtype=np.float32))
        maps = blurred(np.stack(found, axis=1).reshape(*shape[:2], -1), _SIGMA)
        return np.asarray(np.log(maps.reshape(len(rows), -1)))


class Measured(NamedTuple):
    """A tile, with a row for each of its nodes."""

    window: Window
    features: Floats
    """As a grid, before standardisation."""
    places: Floats
    rows: Floats
    maps: Floats


def measure(density: Density, view: View, layer: Layer, window: Window) -> Measured:
    features = view.features(layer, window)
    places = view.places(layer, window, density.template.grid)
    rows = density.template.standardised(features.reshape(len(places), -1), places)
    floor = layer.dim * (_POOLED_FLOOR if layer.name == POOLED else _FLOOR)
    maps = density.log_distances(rows, features.shape, floor)
    return Measured(window, features, places, rows, maps)


@dataclass(frozen=True)
class LayerModel:
    layer: Layer
    density: Density
    levels: Template
    """The mean and spread of each map at each position."""

    @classmethod
    def from_arrays(cls, arrays: Arrays, layer: Layer) -> Self:
        prefix, maps = f"{layer.name}.", map_count(layer)
        template = Template.from_arrays(arrays, f"{prefix}template", layer.width)
        covariance = stored(arrays, f"{prefix}covariance", np.float64, layer.dim, layer.dim)
        if np.linalg.eigvalsh(covariance)[0] < 1e-4:
            raise InputError("a covariance of it is not positive definite")
        return cls(
            layer,
            Density(template, Mixture.from_arrays(arrays, prefix, layer.dim), covariance),
            Template(stored(arrays, f"{prefix}levels", np.float32, *template.grid, 2 * maps)),
        )

    def as_arrays(self) -> Arrays:
        prefix, density = f"{self.layer.name}.", self.density
        own = {
            "template": density.template.table,
            "covariance": density.covariance,
            "levels": self.levels.table,
        }
        own = {prefix + name: array for name, array in own.items()}
        return own | density.mixture.as_arrays(prefix)

    def tile(self, view: View, window: Window) -> Measured:
        """With weighted, standardised maps."""
        found = measure(self.density, view, self.layer, window)
        maps = self.levels.standardised(found.maps, found.places)
        maps *= weights_of(self.layer, view.viewer.layers[0])
        return found._replace(maps=maps)


def soft_maximum(planes: Sequence[Floats]) -> Floats:
    """The log-sum-exp, node by node."""
    top = reduce(np.maximum, planes)
    return np.asarray(top + np.log(sum(np.exp(plane - top) for plane in planes)))


def response_sums(features: Floats) -> Floats:
    return np.asarray(
        (np.ones(features[..., 0].size, "f4") @ features.reshape(-1, features.shape[2]))[:RESPONSES]
    )


def stretched(plane: Floats, shape: tuple[int, ...]) -> Floats:
    return resize(plane[..., None], shape[0], shape[1])[..., 0]


class Scan(NamedTuple):
    scores: Floats
    """At the nodes of the finest octave."""
    responses: Floats
    """The mean responses of that octave."""
    extra: Floats | None
    """The map of a `Probe`, at the same nodes."""


class Probe(Protocol):
    """A further map, which is computed from the tiles of one layer while they are at hand."""

    @property
    def layer(self) -> Layer: ...

    def __call__(self, tile: Measured, /) -> Floats: ...


def _layer_maps(model: LayerModel, view: View, probe: Probe | None) -> tuple[list[Floats], Floats]:
    """A layer's maps, with that of the probe last, and its mean responses."""
    shape = view.shape(model.layer)
    maps = np.empty((map_count(model.layer) + bool(probe), *shape), np.float32)

    def fill(window: Window) -> Floats:
        tile = model.tile(view, window)
        found = np.column_stack([tile.maps, probe(tile)]) if probe else tile.maps
        maps[:, *window] = found.T.reshape(-1, *tile.features.shape[:2])
        return response_sums(tile.features)

    responses = np.sum(list(imap(fill, view.tiles(model.layer))), axis=0) / math.prod(shape)
    if model.layer.octave is not None:
        maps[_OWN_MAP] = line_pooled(maps[_OWN_MAP])
    return list(maps), responses


def _nearby_maxima(plane: Floats, cells: tuple[int, ...]) -> Floats:
    """For each cell of a coarser grid, the maximum over it and its neighbours."""
    for axis, (nodes, count) in enumerate(zip(plane.shape, cells, strict=True)):
        plane = np.maximum.reduceat(plane, np.arange(count) * nodes // count, axis)
        around = np.add.outer(np.arange(-_YIELD_CELLS, _YIELD_CELLS + 1), np.arange(count))
        plane = plane.take(around, axis, mode="clip").max(axis=axis)
    return plane


def _with_pooled(scores: Floats, pooled: Floats) -> Floats:
    """Wide windows would smear a small defect, so they yield wherever the octaves score higher."""
    pooled = pooled + _POOLED_OFFSET
    pooled = np.minimum(pooled, _POOLED_KNEE + _KNEE_SLOPE * (pooled - _POOLED_KNEE))
    pooled -= (_YIELD_GAIN * (_nearby_maxima(scores, pooled.shape) - pooled)).clip(0, _MAX_YIELD)
    return soft_maximum([scores, stretched(pooled, scores.shape)])


def scan(models: Sequence[LayerModel], view: View, probe: Probe | None = None) -> Scan:
    """All layers' maps, joined from the coarsest to the finest."""
    finest, extra = view.shape(models[0].layer), None
    planes, responses = dict[str, Floats](), list[Floats]()
    for model in models:
        own = probe if probe and probe.layer == model.layer else None
        maps, means = _layer_maps(model, view, own)
        if own:
            extra = view.unregistered(stretched(blurred(maps.pop(), _SIGMA), finest))
        planes[model.layer.name] = soft_maximum(maps)
        responses.append(means)
    pooled, tokens = planes.pop(POOLED), planes.pop(TOKENS, None)
    scores = reduce(
        lambda coarse, fine: soft_maximum([fine, stretched(coarse, fine.shape)]),
        reversed(planes.values()),
    )
    scores = _with_pooled(scores, pooled)
    if tokens is not None:
        # A backbone errs in other places than the octaves do, so their evidence adds up.
        scores += stretched(tokens, finest)
    return Scan(view.unregistered(scores), responses[0], extra)
