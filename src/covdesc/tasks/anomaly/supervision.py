"""Learning from defective pictures: a network that marks nodes like their defects.

Its map joins the others in the soft maximum, so kinds of defect that it never saw are still found.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.pool import imap
from covdesc._runtime.progress import track
from covdesc._stage import stored
from covdesc._types import Array, Arrays, Floats, Ints
from covdesc.data.pixel_labels import PixelLabels
from covdesc.evaluation.ranking import curve_area
from covdesc.features.filters import blurred
from covdesc.features.octaves import STRIDE
from covdesc.heads.adam import Penalties, train_network
from covdesc.heads.network import Network
from covdesc.io.resizing import resize
from covdesc.tasks.anomaly.normality import (
    LayerModel,
    Measured,
    Scan,
    map_count,
    scan,
    soft_maximum,
)
from covdesc.tasks.anomaly.pictures import Pictures
from covdesc.tasks.anomaly.views import Layer, View

_CONTEXT_SIGMA = 2.0
"""In nodes of half the resolution."""
_DEFECT_NODES = 64
"""The network works in the coarsest octave where the smaller defects still cover so many nodes."""
_POSITIVES, _NEGATIVES = 30_000, 150_000
_MOST_POSITIVES, _MOST_NEGATIVES = 100, 1500
"""Rows in all, and for one picture."""
_HARD_SHARE, _POSITIVE_SHARE = 0.25, 0.1
_NOISE, _DECAY, _STEPS = 0.3, 1e-3, 2000
_OFFSETS = np.arange(-12.0, 20.0)
_USUAL_QUANTILE, _LEAST_SPECIMENS, _OFFSET_COST = 0.9, 4, 0.004


def _inputs(tile: Measured, grid: tuple[int, int]) -> Floats:
    """Compressed features, their local mean, the maps, and the distance from the borders."""
    shape = tile.features.shape
    own = tile.rows / np.sqrt(1 + abs(tile.rows))
    coarse = resize(own.reshape(shape), -(-shape[0] // 2), -(-shape[1] // 2))
    context = resize(blurred(coarse, _CONTEXT_SIGMA), shape[0], shape[1]).reshape(own.shape)
    borders = np.log1p(
        np.minimum(tile.places, np.array(grid, np.float32) - 1 - tile.places).clip(0)
    )
    return np.hstack([own, context, tile.maps, borders])


@dataclass(frozen=True)
class DefectNetwork:
    layer: Layer
    grid: tuple[int, int]
    network: Network

    @classmethod
    def from_arrays(cls, arrays: Arrays, models: Sequence[LayerModel]) -> DefectNetwork | None:
        if "network_layer" not in arrays:
            return None
        if (number := stored(arrays, "network_layer", np.int64, 1)[0]) not in range(len(models)):
            raise InputError("its network is malformed")
        layer, grid = models[number].layer, models[number].levels.grid
        return cls(
            layer, grid, Network.from_arrays(arrays, 2 * layer.width + map_count(layer) + 2, 2)
        )

    def as_arrays(self, layers: Sequence[Layer]) -> Arrays:
        return self.network.as_arrays() | {
            "network_layer": np.array([layers.index(self.layer)], np.int64)
        }

    def of_inputs(self, inputs: Floats) -> Floats:
        logits = self.network.logits(inputs)
        return np.asarray(logits[:, 1] - logits[:, 0])

    def __call__(self, tile: Measured) -> Floats:
        return self.of_inputs(_inputs(tile, self.grid))


def joined(found: Scan) -> Floats:
    return found.scores if found.extra is None else soft_maximum([found.scores, found.extra])


def _working_layer(masks: Sequence[PixelLabels | None], layers: Sequence[Layer]) -> int:
    areas = [mask.counts[1] for mask in masks if mask]
    area = np.quantile(areas, 0.25) if areas else 0
    fits = [
        k
        for k, one in enumerate(layers)
        if one.octave is not None and area >= _DEFECT_NODES * (STRIDE << one.octave) ** 2
    ]
    return max(fits, default=0)


def _targets(scores: Floats, mask: PixelLabels | None, defective: bool) -> tuple[Array, Array]:
    """The nodes that are defective, and those that are surely good.

    Inside a box, or with no mask at all, the defect is taken to be where the scores peak.
    """
    if not defective:
        return np.zeros(scores.shape, bool), np.ones(scores.shape, bool)
    cover = (
        np.ones(scores.shape, np.float32)
        if mask is None
        else resize(mask.indices()[..., None], *scores.shape)[..., 0]
    )
    inside, outside = cover >= min(0.5, 0.7 * cover.max()), blurred(cover, 2) < 1e-3
    if mask is None or mask.boxed:
        floor = np.median(scores)
        inside &= scores >= floor + (0.75 if mask is None else 0.4) * (scores[inside].max() - floor)
    return inside, outside


class _Rows(NamedTuple):
    positives: Floats
    negatives: Floats


@dataclass(frozen=True)
class Supervision:
    data: Pictures
    folds: Ints
    view: Callable[[int], View]
    models: Sequence[Sequence[LayerModel]]
    """For each fold, those that did not see it."""
    seed: int

    def _sample(self, row: int, number: int, miner: DefectNetwork | None) -> _Rows:
        """Random nodes and those that score highest or, with a `miner`, those that fool it."""
        view, models, data = self.view(row), self.models[self.folds[row]], self.data
        model, rng = models[number], np.random.default_rng([self.seed, row])
        found = scan(models, view, probe=miner)
        inside, outside = map(
            np.flatnonzero, _targets(found.scores, data.masks[row], data.defective[row])
        )
        hardness = (found.scores if found.extra is None else found.extra).ravel()
        count = min(_MOST_NEGATIVES, 1 + _NEGATIVES // len(data))
        hard = outside[
            np.argsort(-hardness[outside], kind="stable")[: 1 + int(_HARD_SHARE * count)]
        ]
        chosen = [inside[:0], hard]
        if not miner:
            each = min(_MOST_POSITIVES, 1 + _POSITIVES // data.defective.sum())
            chosen = [
                rng.choice(inside, each if len(inside) else 0),
                np.r_[hard, rng.permutation(outside)[: count // 2]],
            ]
        nodes = np.array(np.divmod(np.concatenate(chosen), found.scores.shape[1]))
        rows = view.gather(
            model.layer, nodes, lambda window: _inputs(model.tile(view, window), model.levels.grid)
        )
        return _Rows(*np.split(rows, [len(chosen[0])]))

    def _samples(self, number: int, miner: DefectNetwork | None) -> list[_Rows]:
        found = imap(lambda row: self._sample(row, number, miner), range(len(self.data)))
        return list(track(found, "Learning defects", len(self.data)))

    def _networks(self, samples: list[_Rows], folds: Ints, held: Sequence[int]) -> list[Network]:
        """One without each of the `held` folds, unless that would leave it only one class."""
        rows = np.vstack([part for one in samples for part in one])
        lengths = [len(part) for one in samples for part in one]
        positive = np.repeat([True, False] * len(samples), lengths)
        owners = np.repeat(folds.repeat(2), lengths)
        mean, scale = rows.mean(axis=0), rows.std(axis=0) + np.float32(1e-3)
        rows -= mean
        rows /= scale
        targets = np.column_stack([~positive, positive]).astype(np.float32)
        ones = np.ones(len(mean))

        def train(fold: int) -> Network:
            sides = [(side & (owners != fold), side) for side in (positive, ~positive)]
            bad, good = (np.flatnonzero(kept if kept.any() else side) for kept, side in sides)
            chosen = np.r_[np.resize(bad, max(len(bad), int(_POSITIVE_SHARE * len(good)))), good]
            penalties = Penalties(ones, _NOISE * ones, 0 * ones, _DECAY, 0)
            network = train_network(rows, targets, chosen, penalties, _STEPS, self.seed + fold + 1)
            return network.on_raw_features(mean, scale)

        return list(imap(train, held))

    def _offset(self, scores: Floats, logits: Floats, peaks: Floats) -> int:
        """The offset that ranks held-out pictures best, near where both maps alarm alike."""
        defective, good = self.data.defective, ~self.data.defective
        usual = np.quantile(scores[good], _USUAL_QUANTILE) - np.quantile(
            logits[good], _USUAL_QUANTILE
        )
        costs = abs(_OFFSETS - usual + 1)
        if (specimens := len(np.unique(self.data.index.groups[defective]))) >= _LEAST_SPECIMENS:
            ranks = peaks.argsort(axis=0).argsort(axis=0).T
            areas = [curve_area(np.bincount(r, defective), np.bincount(r, good)) for r in ranks]
            costs = _OFFSET_COST * costs / np.sqrt(specimens) - np.convolve(
                np.pad(areas, 1, "edge"), [0.25, 0.5, 0.25], "valid"
            )
        return int(costs.argmin())

    def fit(self) -> tuple[DefectNetwork, Floats]:
        """The mean of the folds' networks, and each picture's held-out score with its fold's."""
        number = _working_layer(self.data.masks, [model.layer for model in self.models[0]])
        layer, grid = self.models[0][number].layer, self.models[0][number].levels.grid
        samples = self._samples(number, None)
        miner = DefectNetwork(layer, grid, self._networks(samples, self.folds, [-1])[0])
        samples += self._samples(number, miner)
        networks = self._networks(samples, np.tile(self.folds, 2), range(len(self.models)))

        def held_out(row: int) -> Floats:
            fold = self.folds[row]
            found = scan(
                self.models[fold], self.view(row), probe=replace(miner, network=networks[fold])
            )
            assert found.extra is not None
            # Only a node that is within 5 of the top of one map can be the top of their join.
            near = (found.scores > found.scores.max() - 5) | (found.extra > found.extra.max() - 5)
            scores, logits = found.scores[near], found.extra[near]
            peaks = [soft_maximum([scores, logits + offset]).max() for offset in _OFFSETS.tolist()]
            return np.array([scores.max(), logits.max(), *peaks])

        table = np.array(
            list(
                track(
                    imap(held_out, range(len(self.data))), "Setting the threshold", len(self.data)
                )
            )
        )
        best = self._offset(table[:, 0], table[:, 1], table[:, 2:])
        network = Network.averaged(networks, np.full(len(networks), 1 / len(networks)))
        return replace(miner, network=network.shifted(np.array([0, _OFFSETS[best]]))), table[
            :, 2 + best
        ]
