"""Training a pixel classifier that trusts only as much context as the labels can vouch for.

A wide window is nearly constant along a stroke, so it can memorise where the strokes lie. The
experts are therefore weighted by their error on whole strokes or tiles that they were not trained
on. If most pixels have no label, they then teach one network on those too.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from covdesc._runtime.pool import for_each, imap
from covdesc._types import Array, Floats, Ints
from covdesc.heads.adam import Penalties, train_network
from covdesc.heads.calibration import softmax
from covdesc.heads.experts import FOR_BOXES, FOR_MASKS, FOR_STROKES, Columns, Expert
from covdesc.heads.network import Network
from covdesc.heads.self_training import prior_shift, pseudo_labels

NEIGHBOURS = 8
"""The pixels in a cluster."""

_BALANCE = 0.7
_FOLDS = 3
_STEPS, _MAX_STEPS, _ROWS_PER_STEP = 250, 2000, 20
_VALIDATION_ROWS = 6000
_SELECTIVITY, _MAX_POWER = 0.6, 10
"""An expert's weight falls with a power of its Brier score: this times the root of the groups."""
_LEAST_WEIGHT = 0.1
_LEAST_IOU = 0.25
_BOX_THRESHOLD = 0.55
"""A pixel in a box is background if its probability is below this share of the class's highest."""
_LABELLED_SHARE = 0.4
"""Labelled rows for each pseudo-labelled one."""


def training_shares(counts: Ints) -> Floats:
    """How often each class is drawn: more than its area if it is rare, but not equally."""
    return np.asarray(counts**_BALANCE / np.sum(counts**_BALANCE))


@dataclass(frozen=True)
class PixelSamples:
    rows: Floats
    """Features: of labelled pixels, then of clusters of pixels from anywhere, then of copies."""
    classes: Ints
    """Of each labelled pixel."""
    groups: Ints
    """Its stroke or tile. Within a group, pixels are in the order of their positions."""
    boxed: Array
    """Whether it lies in a box, and so may be of class 0, the background."""
    originals: Ints
    """For each copy, the row that it shows under a changed camera."""
    counts: Ints
    """The labelled pixels of each class, in all."""
    complete: bool
    """Whether most pixels have a label, so that `counts` gives the classes' areas."""

    @property
    def clustered(self) -> slice:
        return slice(len(self.classes), len(self.rows) - len(self.originals))


def _folds(classes: Ints, groups: Ints) -> Ints:
    """Each class's groups go to the folds in turn. A lone group is cut into stretches."""
    folds = np.empty(len(classes), np.intp)
    for k in np.unique(classes):
        own = np.unique(groups[classes == k], return_inverse=True)[1]
        parts = own if own.any() else np.arange(len(own)) * _FOLDS // len(own)
        folds[classes == k] = (parts + k) % _FOLDS
    return folds


@dataclass(frozen=True)
class _Training:
    samples: PixelSamples
    """With standardised rows."""
    columns: Sequence[Columns]
    seed: int

    @property
    def steps(self) -> int:
        return int(np.clip(len(self.samples.classes) // _ROWS_PER_STEP, _STEPS, _MAX_STEPS))

    def _draws(self, count: int | None = None) -> Ints:
        """Labelled rows, with the classes in their training shares."""
        classes, rng = self.samples.classes, np.random.default_rng(self.seed)
        weights = (training_shares(self.samples.counts) / np.bincount(classes).clip(1))[classes]
        count = count or max(4 * len(classes), _VALIDATION_ROWS)
        return rng.choice(len(classes), count, p=weights / weights.sum())

    def _targets(self, pseudo: Floats | float = 0.0) -> Floats:
        samples = self.samples
        targets = np.zeros((len(samples.rows), len(samples.counts)), np.float32)
        targets[np.arange(len(samples.classes)), samples.classes] = 1
        targets[samples.clustered] = pseudo
        targets[samples.clustered.stop :] = targets[samples.originals]
        return targets

    def _augmented(self, draws: Ints, share: float) -> Ints:
        copy_of = np.arange(first := self.samples.clustered.stop)
        copy_of[self.samples.originals] = np.arange(first, len(self.samples.rows))
        chosen = np.random.default_rng([self.seed, 1]).random(len(draws)) < share
        return np.where(chosen, copy_of[draws], draws)

    def _train(self, expert: Expert, draws: Ints, steps: int, number: int) -> Network:
        draws, penalties = self._augmented(draws, expert.augmented), expert.penalties(self.columns)
        return train_network(
            self.samples.rows, self._targets(), draws, penalties, steps, self.seed + number
        )

    def _held_out(self, experts: Sequence[Expert], scored: Ints) -> Floats:
        """Each expert's probabilities for some labelled rows, while their groups were held out."""
        samples, draws, count = self.samples, self._draws(), len(self.samples.counts)
        folds = _folds(samples.classes, samples.groups)
        out = np.full((len(experts), len(scored), count), 1 / count, np.float32)

        def hold_out(job: tuple[int, int]) -> None:
            k, fold = job
            held, rest = folds[scored] == fold, draws[folds[draws] != fold]
            if held.any() and len(rest):
                network = self._train(experts[k], rest, self.steps // 2, fold)
                out[k, held] = softmax(network.logits(samples.rows[scored[held]]))

        for_each(hold_out, product(range(len(experts)), range(_FOLDS)))
        return out

    def without_background_in_boxes(self) -> Self:
        """A box also holds background, which a network tells since it looks like that outside."""
        samples, rows = self.samples, np.arange(len(self.samples.classes))
        own = self._held_out([FOR_BOXES], rows)[0, rows, samples.classes]
        classes, counts = samples.classes.copy(), samples.counts.copy()
        for k in np.unique(classes[samples.boxed]):
            inside = samples.boxed & (samples.classes == k)
            wrong = inside & (own < _BOX_THRESHOLD * np.quantile(own[inside], 0.95))
            moved = counts[k] * wrong.sum() // np.sum(samples.classes == k)
            classes[wrong], counts[k], counts[0] = 0, counts[k] - moved, counts[0] + moved
        return replace(self, samples=replace(samples, classes=classes, counts=counts))

    def _shift_for_iou(self, truth: Ints, answers: Ints) -> Floats:
        """The shift of the logits that restores the classes' true shares and maximises their IoU.

        A pixel raises a class's expected IoU once its odds exceed that IoU.
        """
        counts = self.samples.counts
        confusion = np.zeros((len(counts), len(counts)))
        np.add.at(confusion, (truth, answers), 1)
        confusion *= (counts / np.maximum(confusion.sum(axis=1), 1))[:, None]
        iou = confusion.diagonal() / (counts + confusion.sum(axis=0) - confusion.diagonal())
        ratios = counts / counts.sum() / training_shares(counts)
        return np.asarray(np.log(ratios / iou.clip(_LEAST_IOU)))

    def _student(self, teacher: Network, experts: Sequence[Expert], weights: Floats) -> Network:
        """One network with the experts' mean settings, trained on labels and pseudo-labels."""
        samples, clustered = self.samples, self.samples.clustered
        logits = teacher.logits(samples.rows[clustered])
        logits += prior_shift(logits, training_shares(samples.counts))
        targets = self._targets(pseudo_labels(logits.reshape(-1, NEIGHBOURS, logits.shape[1])))
        labelled = max(int(_LABELLED_SHARE * len(logits)), len(samples.classes) // 4)
        draws = np.r_[self._draws(labelled), clustered]
        draws = self._augmented(draws, float(weights @ [e.augmented for e in experts]))
        settings = zip(*(astuple(e.penalties(self.columns)) for e in experts), strict=True)
        penalties = Penalties(*(weights @ np.array(values) for values in settings))
        return train_network(samples.rows, targets, draws, penalties, 2 * self.steps, self.seed)

    def fit(self) -> tuple[Network, float]:
        samples, scored = self.samples, self._draws(_VALIDATION_ROWS)
        experts, truth = FOR_MASKS if samples.complete else FOR_STROKES, samples.classes[scored]
        probabilities, count = self._held_out(experts, scored), len(samples.counts)
        brier = np.square(probabilities - np.eye(count)[truth]).sum(axis=2).mean(axis=1)
        errors = (brier + [e.error_offset for e in experts]) * [e.error_factor for e in experts]
        groups = len(np.unique(samples.groups * count + samples.classes))
        weights = (errors.min() / errors) ** min(_SELECTIVITY * np.sqrt(groups), _MAX_POWER)
        weights[weights < _LEAST_WEIGHT] = 0
        weights /= weights.sum()
        kept, draws = np.flatnonzero(weights).tolist(), self._draws()
        networks = imap(lambda k: self._train(experts[k], draws, self.steps, k), kept)
        network = Network.averaged(list(networks), weights[kept])
        if samples.complete:
            answers = np.tensordot(weights, probabilities, 1).argmax(axis=1)
            network = network.shifted(self._shift_for_iou(truth, answers))
        else:
            network = self._student(network, experts, weights)
        return network, float(weights @ [expert.max_stride > 1 for expert in experts])


def fit_network(
    samples: PixelSamples, columns: Sequence[Columns], seed: int
) -> tuple[Network, float]:
    """The network on raw features, and the weight that validation gave to context.

    The rows are standardised in place. A class with no labelled pixel is never predicted.
    """
    rows, (present, classes) = samples.rows, np.unique(samples.classes, return_inverse=True)
    anywhere = rows[samples.clustered][::NEIGHBOURS]
    labelled = rows[: len(classes) : 1 + len(classes) // 2000]
    # A rare class on a blank ground may be all that a feature varies with.
    mean = anywhere.mean(axis=0)
    scale = np.maximum(anywhere.std(axis=0), 0.2 * labelled.std(axis=0))
    rows -= mean
    rows /= (scale := scale + np.float32(1e-4))
    training = _Training(
        replace(samples, classes=classes, counts=samples.counts[present]), columns, seed
    )
    if samples.boxed.any() and present[0] == 0:
        training = training.without_background_in_boxes()
    network, context = training.fit()
    return network.on_raw_features(mean, scale).among(present, len(samples.counts)), context
