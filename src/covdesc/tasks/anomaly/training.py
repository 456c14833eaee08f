"""From good pictures, and any defective ones, to a model."""

import math
from dataclasses import dataclass, field, replace
from pathlib import PurePath

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.pool import imap, serial_blas
from covdesc._runtime.progress import log, track
from covdesc._types import Array, Floats, Ints
from covdesc._words import counted, some_of
from covdesc.data.index import DatasetIndex
from covdesc.data.provenance import Provenance
from covdesc.extraction.recipe import Recipe
from covdesc.features.octaves import MAX_CHANNELS, Tone
from covdesc.heads.mixture import Gaussians
from covdesc.io.rasters import Raster, Rasters
from covdesc.regions.positions import Positions
from covdesc.regions.registration import Reference
from covdesc.tasks.anomaly import references
from covdesc.tasks.anomaly.densities import CrossFit
from covdesc.tasks.anomaly.guards import Guards, signature
from covdesc.tasks.anomaly.model import Model, Summary
from covdesc.tasks.anomaly.normality import LayerModel, scan
from covdesc.tasks.anomaly.pictures import Pictures
from covdesc.tasks.anomaly.supervision import Supervision
from covdesc.tasks.anomaly.threshold import Rule, suspects
from covdesc.tasks.anomaly.views import View, Viewer

_FOLDS = 5
_KEPT_BYTES, _BYTES_PER_PIXEL = 1 << 28, 40
"""Pictures' features are kept between passes up to this size, and others are computed again."""
_REGISTRATION_TRIALS = 6


def _read(recipe: Recipe, index: DatasetIndex, row: int) -> Raster:
    with index.items[row].named_in_errors():
        raster: Raster = recipe.reader.read(index.items[row].source)
    return raster


@dataclass
class _Views:
    viewer: Viewer
    index: DatasetIndex
    _kept: dict[int, View] = field(default_factory=dict)

    def __post_init__(self) -> None:
        pixels = np.cumsum([math.prod(info.shape) for info in self.index.infos])
        self._count = np.searchsorted(pixels * _BYTES_PER_PIXEL, _KEPT_BYTES)

    def __call__(self, row: int) -> View:
        if (view := self._kept.get(row)) is None:
            raster = _read(self.viewer.recipe, self.index, row)
            with self.index.items[row].named_in_errors():
                view = self.viewer.view(raster, keep=bool(row < self._count))
            self._kept.update({row: view} if view.keep else {})
        return view


def _by_typicality(index: DatasetIndex, rows: Ints) -> Ints:
    """The pictures whose thumbnails are nearest to the median come first."""
    thumbnails = np.array([index.infos[row].thumbnail for row in rows], np.float32)
    gaps = abs(thumbnails - np.median(thumbnails, axis=0)).mean(axis=(1, 2))
    return np.asarray(rows[np.argsort(gaps, kind="stable")])


def _viewer(recipe: Recipe, index: DatasetIndex, typical: Ints) -> Viewer:
    """Pictures are registered to the most typical one, unless the others do not match it."""
    side = math.sqrt(math.prod(index[typical].typical_shape()))
    branches = {kind: features.resolve(side) for kind, features in recipe.branches.items()}
    recipe = replace(recipe, reader=recipe.reader.resolve(index.infos), branches=branches)
    channels = max(index.infos[row].statistics["channels"].item() for row in typical)
    if channels > MAX_CHANNELS:
        raise InputError(f"the pictures have {channels} channels, and the limit is {MAX_CHANNELS}")
    trials = typical[: 1 + _REGISTRATION_TRIALS].tolist()
    is_raw = isinstance(recipe.reader, Rasters) and recipe.reader.raw
    samples = [_read(recipe, index, row).overview() for row in trials if is_raw]
    views = _Views(Viewer(recipe, Tone.of(channels, samples), None), index[np.array(trials)])
    first, *others = imap(lambda k: views(k).registration_plane(), range(len(trials)))
    reference = Reference(first)
    matches = sum(reference.shift(plane) is not None for plane in others)
    return replace(views.viewer, reference=reference if 2 * matches >= len(others) else None)


def _position_share(model: LayerModel) -> float:
    """Between positions, as a share of that and the variance within them."""
    means, scales = np.split(model.density.template.table, 2, axis=2)
    between = means.var(axis=(0, 1))
    return float(np.mean(between / (between + np.mean(scales**-2, axis=(0, 1)))))


@dataclass(frozen=True)
class _Fit:
    """Models of some good pictures, and what those pictures scored while they were held out."""

    rows: Ints
    folds: Ints
    """Of all pictures."""
    models: list[list[LayerModel]]
    guards: Guards
    scores: Floats
    novelty: Floats


def _fit(data: Pictures, rows: Ints, views: _Views, seed: int) -> _Fit:
    viewer, recipe = views.viewer, views.viewer.recipe
    assert isinstance(recipe.regions, Positions)
    assert isinstance(recipe.head, Gaussians)
    is_used, groups = np.isin(np.arange(len(data)), rows), data.index.groups
    if len(np.unique(groups[rows])) < 2:  # The pictures of a lone specimen are held out in turn.
        groups = np.arange(len(data))
    count = min(_FOLDS, len(np.unique(groups[rows])))
    folds = Pictures(replace(data.index, groups=groups), ~is_used, data.masks).folds(count, seed)
    typical = views(
        int(rows[np.argsort([math.prod(data.index.infos[r].shape) for r in rows])[len(rows) // 2]])
    )
    grids = [recipe.regions.grid(typical.shape(layer)) for layer in viewer.layers]
    del typical
    fitting = CrossFit(
        rows.tolist(), folds[rows], views, viewer.layers, grids, recipe.head.components, seed
    )
    models, responses = fitting.fit()
    signatures = np.array(list(map(signature, responses)))
    guards = Guards.fit(signatures)
    scores = imap(lambda row: scan(models[folds[row]], views(row)).scores.max(), rows.tolist())
    held_out = np.array(list(track(scores, "Setting the threshold", len(rows))), float)
    return _Fit(
        rows, folds, models, guards, held_out, np.array(list(map(guards.novelty, signatures)))
    )


def _distinct_good(data: Pictures) -> Ints:
    """The rows of the good pictures, with each content once."""
    keys = data.index.keys()
    good = np.flatnonzero(~data.defective)
    if (both := np.isin(keys[good], keys[data.defective])).any():
        names = some_of(data.index.items[row].name for row in good[both])
        raise InputError(f"these are given both as good and as defective: {names}")
    if not len(good):
        raise InputError("there are no good pictures to learn from")
    return np.asarray(good[np.sort(np.unique(keys[good], return_index=True)[1])])


def train(recipe: Recipe, data: Pictures, rate: float, seed: int) -> Model:
    with serial_blas:
        return _train(recipe, data, rate, seed)


def _train(recipe: Recipe, data: Pictures, rate: float, seed: int) -> Model:
    index, good = data.index, _distinct_good(data)
    views = _Views(_viewer(recipe, index, _by_typicality(index, good)), index)
    fit, viewer = _fit(data, good, views, seed), views.viewer
    odd: Array = suspects(fit.scores, fit.novelty)
    names = [index.items[row].name for row in good[odd][np.argsort(-fit.scores[odd])]]
    if names:
        log.warning(
            "Left out %s of the good ones, as probably defective: %s",
            counted(len(names), "picture"),
            some_of(names, 20),
        )
        fit = _fit(data, good[~odd], views, seed)
    head, scores, models = fit.guards.as_arrays(), fit.scores, fit.models[-1]
    if data.defective.any():
        rows = np.r_[fit.rows, np.flatnonzero(data.defective)]
        by_fold = fit.models[:-1] or fit.models
        network, scores = Supervision(
            data[rows], fit.folds[rows], lambda k: views(int(rows[k])), by_fold, seed
        ).fit()
        head, scores = head | network.as_arrays(viewer.layers), scores[: len(fit.rows)]
    # A good picture that the guards would fail uses up some of the rate.
    scores = np.where(fit.novelty > 1, scores.max(), scores)
    largest = max(math.prod(index.infos[row].shape) for row in fit.rows)
    rule = Rule.fit(scores, index.groups[fit.rows], rate, largest)
    shown = _by_typicality(index, fit.rows)[: references.PICTURES].tolist()
    kept = references.References.of(views(row).pyramid.raster for row in shown)
    arrays = {
        "encoder": viewer.as_arrays(),
        "head": head | {name: a for model in models for name, a in model.as_arrays().items()},
        "data": Provenance.of(index).as_arrays() | kept.as_arrays(),
    }
    share = _position_share(models[len(viewer.octaves) - 1])
    stems = [PurePath(name).name for name in names]
    return Model(
        viewer.recipe,
        arrays,
        Summary(rule, len(fit.rows), int(data.defective.sum()), stems, share, seed),
    )
