"""From good pictures, and any defective ones, to a model."""

import math
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.pool import imap, serial_blas
from covdesc._runtime.progress import log, track
from covdesc._types import Floats, Ints
from covdesc._words import counted, some_of
from covdesc.data.provenance import Provenance
from covdesc.extraction.recipe import Recipe
from covdesc.heads.mixture import Gaussians
from covdesc.regions.positions import Positions
from covdesc.tasks.anomaly import references
from covdesc.tasks.anomaly.densities import CrossFit
from covdesc.tasks.anomaly.guards import Guards, signature
from covdesc.tasks.anomaly.model import Model, Summary
from covdesc.tasks.anomaly.normality import LayerModel, scan
from covdesc.tasks.anomaly.pictures import Pictures
from covdesc.tasks.anomaly.supervision import Supervision
from covdesc.tasks.anomaly.threshold import Rule, outliers, suspects
from covdesc.tasks.anomaly.training_views import COPIES, TrainingViews, by_typicality, fit_viewer

_FOLDS = 10
_FALSE_DISCOVERY_RATE = 0.1
"""The share of the pictures named as defective that may be good."""
_FEW = 3
"""Up to so many pictures cannot spare one to hold out, so altered copies stand in."""
_COPY_MARGIN, _LONE_PART_MARGIN = 1.1, 2.5
"""Added to the threshold, since copies vary less than real parts do."""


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


def _fit(data: Pictures, rows: Ints, views: TrainingViews, seed: int) -> _Fit:
    viewer, recipe = views.viewer, views.viewer.recipe
    assert isinstance(recipe.regions, Positions)
    assert isinstance(recipe.head, Gaussians)
    is_used, groups = np.isin(np.arange(len(data)), rows), data.index.groups
    if views.copies or len(np.unique(groups[rows])) < 2:
        groups = np.arange(len(data))
    count = min(_FOLDS, len(np.unique(groups[rows])))
    folds = Pictures(replace(data.index, groups=groups), ~is_used, data.masks).folds(count, seed)
    typical = views(
        int(rows[np.argsort([math.prod(data.index.infos[r].shape) for r in rows])[len(rows) // 2]])
    )
    grids = [recipe.regions.grid(typical.shape(layer)) for layer in viewer.layers]
    del typical
    fitting = CrossFit(
        rows.tolist(),
        folds[rows],
        views,
        viewer.layers,
        grids,
        recipe.head.components,
        bool(views.copies),
        seed,
    )
    models, responses = fitting.fit()
    signatures = np.array(list(map(signature, responses)))
    guards = Guards.fit(signatures[:: COPIES if views.copies else 1])
    scores = imap(lambda row: scan(models[folds[row]], views(row)).scores.max(), rows.tolist())
    held_out = np.array(list(track(scores, "Setting the threshold", len(rows))), float)
    return _Fit(
        rows, folds, models, guards, held_out, np.array(list(map(guards.novelty, signatures)))
    )


def _fit_without_suspects(data: Pictures, good: Ints, views: TrainingViews, seed: int) -> _Fit:
    """A wrong picture distorts the first fit, so a fit without the suspects tries them again."""
    first = _fit(data, good, views, seed)
    if views.copies or not (odd := suspects(first.scores, first.novelty)).any():
        return first
    second = _fit(data, good[~odd], views, seed)
    again = imap(lambda row: scan(second.models[-1], views(row)).scores.max(), good[odd].tolist())
    scores = np.empty(len(good))
    scores[odd], scores[~odd] = list(again), second.scores
    confirmed = odd & (outliers(scores, second.scores, _FALSE_DISCOVERY_RATE) | (first.novelty > 1))
    if not confirmed.any():
        return first
    # The cleared pictures were held out of the second fit, so their scores count as they are.
    novelty = first.novelty.copy()
    novelty[~odd] = second.novelty
    kept = ~confirmed
    return replace(second, rows=good[kept], scores=scores[kept], novelty=novelty[kept])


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
    good = _distinct_good(data)
    viewer, copies = fit_viewer(recipe, data.index, by_typicality(data.index, good)), 0
    count = len(good)
    if count <= _FEW:
        copies = COPIES * count
        data = data[np.r_[good.repeat(COPIES), np.flatnonzero(data.defective)]]
        good = np.arange(copies)
    index, views = data.index, TrainingViews(viewer, data.index, copies)
    fit = _fit_without_suspects(data, good, views, seed)
    if names := sorted(index.items[row].name for row in np.setdiff1d(good, fit.rows)):
        left_out = counted(len(names), "picture")
        log.warning(
            "Left out %s, given as good but probably defective: %s", left_out, some_of(names, 20)
        )
    head, scores, models = fit.guards.as_arrays(), fit.scores, fit.models[-1]
    if data.defective.any():
        rows = np.r_[fit.rows, np.flatnonzero(data.defective)]
        by_fold = fit.models[:-1]
        network, scores = Supervision(
            data[rows], fit.folds[rows], lambda k: views(int(rows[k])), by_fold, seed
        ).fit()
        head, scores = head | network.as_arrays(viewer.layers), scores[: len(fit.rows)]
    # A good picture that the guards would fail uses up some of the rate.
    scores = np.where(fit.novelty > 1, scores.max(), scores)
    largest = max(math.prod(index.infos[row].shape) for row in fit.rows)
    margin = _COPY_MARGIN * bool(copies) + _LONE_PART_MARGIN * bool(count == 1 and viewer.reference)
    rule = Rule.fit(scores, index.groups[fit.rows], rate, largest, margin)
    shown = by_typicality(index, fit.rows[:: COPIES if copies else 1])[
        : references.PICTURES
    ].tolist()
    kept = references.References.of(map(views.raster, shown))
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
        Summary(rule, count - len(names), int(data.defective.sum()), stems, share, seed),
    )
