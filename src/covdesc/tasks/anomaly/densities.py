"""Fitting each layer's model of good pictures, once without each fold and once on them all."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covdesc._runtime.pool import imap
from covdesc._runtime.progress import track
from covdesc._types import Floats, Ints
from covdesc.features.octaves import RESPONSES, Window
from covdesc.heads.mixture import fit_mixtures, overall_gaussian
from covdesc.regions.positions import Smoothing, Template, position_sums
from covdesc.tasks.anomaly.normality import Density, LayerModel, map_count, measure
from covdesc.tasks.anomaly.views import POOLED, TOKENS, Layer, View

_SAMPLE_ROWS = 20_000
_COPY_WORTH = 0.5
_MAP_VARIANCES, _POOLED_MAP_VARIANCES = (2e-3, 0.04), (0.01, 0.15)
"""Added to the variance of a map: always, and when copies stand in for pictures."""
_BRIGHTNESS_JITTER = 0.6
"""A clipped background never varies in training, but does once a new exposure is normalised."""
_POOLED_JITTER = 0.1
"""Pooled responses hardly vary on a steady line, so this much noise gives them a tolerance."""


def _feature_smoothing(layer: Layer, pictures: float) -> Smoothing:
    """Fewer pictures say less about each position, so their statistics are smoothed more."""
    prior = 1.0 if layer.name == TOKENS else 0.15
    floor = _POOLED_JITTER**2 if layer.name == POOLED else 1e-6
    return Smoothing(0.7 + 1.8 / pictures, 2 + 2 / pictures, prior + 0.4 / pictures, floor, 0.3)


def _map_smoothing(layer: Layer, pictures: float, copies: bool) -> Smoothing:
    floor, copy_variance = _POOLED_MAP_VARIANCES if layer.name == POOLED else _MAP_VARIANCES
    return Smoothing(
        1.3 + 2.7 / pictures**0.75,
        2 + 2 / pictures,
        0.5 + 1 / pictures,
        floor + copy_variance * copies,
        0,
    )


class _Gathered(NamedTuple):
    """What one picture gives to one layer."""

    sums: Floats
    rows: Floats
    places: Floats


@dataclass(frozen=True)
class CrossFit:
    rows: Sequence[int]
    """The good pictures."""
    folds: Ints
    """Of each of those, numbered from 0."""
    view: Callable[[int], View]
    layers: Sequence[Layer]
    grids: Sequence[tuple[int, int]]
    components: int
    copies: bool
    """Whether the pictures are copies of a few, and so understate how good ones vary."""
    seed: int

    @property
    def held(self) -> int:
        """The number of folds."""
        return int(self.folds.max() + 1)

    @property
    def _pictures(self) -> float:
        return len(self.rows) * (_COPY_WORTH if self.copies else 1)

    def _each_picture[R](
        self, work: Callable[[int], R], description: str
    ) -> Iterator[tuple[int, R]]:
        found = track(imap(work, range(len(self.rows))), description, len(self.rows))
        return zip(self.folds.tolist(), found, strict=True)

    def _totals(self, widths: Sequence[int]) -> list[Floats]:
        pairs = zip(self.grids, widths, strict=True)
        return [np.zeros((self.held, *grid, 2 * width + 1)) for grid, width in pairs]

    def _templates(self, sums: Floats, smoothing: Smoothing) -> list[Template]:
        total = sums.sum(axis=0)
        return list(
            imap(
                lambda fold: Template.fit(total - sums[fold] * (fold >= 0), smoothing),
                [*range(self.held), -1],
            )
        )

    def _gather(self, k: int) -> list[_Gathered]:
        view, wanted = self.view(self.rows[k]), _SAMPLE_ROWS / len(self.rows)

        def of_layer(layer: Layer, grid: tuple[int, int]) -> _Gathered:
            def of_tile(window: Window) -> _Gathered:
                rows = view.features(layer, window).reshape(-1, layer.width)
                places = view.places(layer, window, grid)
                rng = np.random.default_rng([self.seed, k, window[0].start, window[1].start])
                chosen = rng.permutation(len(rows))[
                    : math.ceil(wanted * len(rows) / math.prod(view.shape(layer)))
                ]
                return _Gathered(position_sums(rows, places, grid), rows[chosen], places[chosen])

            tiles = imap(of_tile, view.tiles(layer))
            sums, rows, places = next(tiles)
            for tile in tiles:
                sums = sums + tile.sums
                rows = np.vstack([rows, tile.rows])
                places = np.vstack([places, tile.places])
            return _Gathered(sums, rows, places)

        return list(map(of_layer, self.layers, self.grids, strict=True))

    def _densities(
        self, layer: Layer, sums: Floats, samples: list[tuple[Floats, Floats]]
    ) -> list[Density]:
        """The mixture learns from rows that the template had not seen, as new ones will be."""
        templates = self._templates(sums, _feature_smoothing(layer, self._pictures))
        noise = np.random.default_rng(self.seed).standard_normal
        if layer.name == POOLED:
            samples = [(r + _POOLED_JITTER * noise(r.shape, np.float32), at) for r, at in samples]
        parts = [
            templates[fold].standardised(*sample)[:, : layer.dim]
            for fold, sample in zip(self.folds, samples, strict=True)
        ]
        rows, folds = np.vstack(parts), self.folds.repeat([len(part) for part in parts])
        if layer.octave is not None:
            rows[:, RESPONSES] += _BRIGHTNESS_JITTER * noise(len(rows), np.float32)
        mixtures = fit_mixtures(rows, folds, self.held, self.components, self.seed)
        covariances = [overall_gaussian(rows[folds != fold])[1] for fold in (*range(self.held), -1)]
        return list(map(Density, templates, mixtures, covariances, strict=True))

    def fit(self) -> tuple[list[list[LayerModel]], Floats]:
        """The layers' models without each fold and then with all; each picture's mean responses."""
        sums, responses = self._totals([layer.width for layer in self.layers]), []
        samples = [list[tuple[Floats, Floats]]() for _ in self.layers]
        for fold, found in self._each_picture(self._gather, "Learning good pictures"):
            totals = found[0].sums.sum(axis=(0, 1), dtype=float)
            responses.append(totals[:RESPONSES] / totals[-1])
            for k, own in enumerate(found):
                sums[k][fold] += own.sums
                samples[k].append((own.rows, own.places))
        densities = list(map(self._densities, self.layers, sums, samples, strict=True))

        def map_sums(k: int) -> list[Floats]:
            view, fold = self.view(self.rows[k]), self.folds[k]

            def of_layer(layer: Layer, density: Density) -> Floats:
                tiles = imap(
                    lambda window: measure(density, view, layer, window), view.tiles(layer)
                )
                return np.asarray(
                    sum(position_sums(t.maps, t.places, density.template.grid) for t in tiles)
                )

            return list(map(of_layer, self.layers, (own[fold] for own in densities), strict=True))

        sums = self._totals(list(map(map_count, self.layers)))
        for fold, maps in self._each_picture(map_sums, "Learning their maps"):
            for total, part in zip(sums, maps, strict=True):
                total[fold] += part
        levels = [
            self._templates(total, _map_smoothing(layer, self._pictures, self.copies))
            for layer, total in zip(self.layers, sums, strict=True)
        ]
        models = [
            [
                LayerModel(layer, own[fold], level[fold])
                for layer, own, level in zip(self.layers, densities, levels, strict=True)
            ]
            for fold in range(self.held + 1)
        ]
        return models, np.array(responses)
