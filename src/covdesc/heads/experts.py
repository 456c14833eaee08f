"""Training a pixel classifier that trusts only as much context as the labels can vouch for.

A wide window is nearly constant along a stroke, so it can memorise where the strokes lie. Several
networks, the experts, see more or less context, and are weighted by their error on whole strokes or
tiles that they were not trained on. If most pixels have no label, the experts then teach one
network on those too.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from itertools import product
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from covdesc._runtime.pool import imap
from covdesc._types import Array, Floats, Ints
from covdesc.heads.adam import Penalties, train_network
from covdesc.heads.base import Head
from covdesc.heads.network import Network, softmax

BALANCE = 0.7
"""A class is drawn in proportion to this power of its number of labelled pixels."""

_FOLDS = 3
_STEPS, _MAX_STEPS, _ROWS_PER_STEP = 250, 2000, 20
_DRAWS, _VALIDATION_ROWS = 20_000, 6000
_SELECTIVITY = 0.6
"""An expert's weight is its Brier score to the power of minus this times the root of the groups."""
_LEAST_WEIGHT = 0.1
_ORIENTED_HANDICAP = 1.1
"""Directions change between pictures more than validation inside a few pictures can show."""
_LEAST_IOU = 0.25
_BOX_THRESHOLD = 0.55
"""A pixel in a box is background if its probability is below this share of the class's highest."""
_SHARPENING = 3.0
_COHESION = 1.0
_LABELLED_SHARE = 0.4


class Experts(Head, frozen=True):
    """Small networks with more or less context, weighted by cross-validation."""

    dense: ClassVar[bool] = True


class Columns(NamedTuple):
    """A run of features of one kind and scale."""

    kind: Literal["intensity", "derivative", "covariance", "mean", "oriented", "patch"]
    stride: int
    length: int
    brightness: bool = False
    """Whether they rise and fall with the picture's brightness."""


@dataclass(frozen=True)
class PixelSamples:
    rows: Floats
    """The features of some labelled pixels."""
    classes: Ints
    groups: Ints
    """The stroke or tile of each. Within a group, rows are in the order of their positions."""
    boxed: Array
    """Which lie in a box, and so may be of class 0, the background."""
    counts: Ints
    """The labelled pixels of each class, in all."""
    clusters: Floats
    """Of shape (n, neighbours, features): pixels from anywhere, each with some near it."""
    complete: bool
    """Whether most pixels have a label, so that `counts` gives the classes' areas."""


class Expert(NamedTuple):
    """A choice of features, and the strength of regularisation, as in `Penalties`."""

    noise: float
    decay: float
    lasso: float
    drift: float = 0.0
    max_stride: int = 32
    falloff: float = 0.5
    """A feature's gain falls with this power of its stride."""
    derivatives: float = 1.0
    oriented: float = 0.0
    handicap: float = 0.01
    """Added to its Brier score, so that the simplest of several flawless experts wins."""

    def penalties(self, columns: Sequence[Columns]) -> Penalties:
        gains = {"covariance": 0.5, "oriented": 0.5 * self.oriented, "derivative": self.derivatives}
        lengths, sharp = [c.length for c in columns], np.array([c.stride == 1 for c in columns])
        scaled = [
            gains.get(kind, 1) * max(1, stride / 2) ** -self.falloff * (stride <= self.max_stride)
            for kind, stride, *_ in columns
        ]
        noise = np.where(sharp, 0.2, 1) * self.noise
        drift = [self.drift * c.brightness for c in columns]
        gain, noise, shared = (np.repeat(a, lengths) for a in (scaled, noise, drift))
        return Penalties(gain, noise, shared, self.decay, self.lasso)


_ISOTROPIC = Expert(noise=1.0, decay=3e-3, lasso=3e-3, drift=0.3)
_EXPERTS = (
    Expert(noise=0.1, decay=1e-4, lasso=1e-3, max_stride=1, derivatives=0.1, handicap=0.002),
    Expert(noise=2.0, decay=3e-3, lasso=1e-3, max_stride=1, drift=0.3, handicap=0.006),
    _ISOTROPIC,
    Expert(noise=1.0, decay=3e-3, lasso=1e-3, drift=0.3, oriented=1),
)
_DENSE_EXPERTS = (
    Expert(noise=0.02, decay=1e-5, lasso=1e-4, max_stride=1),
    Expert(noise=0.5, decay=5e-4, lasso=3e-4, drift=0.3, falloff=0.3),
    Expert(noise=0.5, decay=5e-4, lasso=3e-4, drift=0.3, falloff=0.3, oriented=1),
)
"""For labels that cover most pixels, and so need less regularisation."""


def _folds(classes: Ints, groups: Ints) -> Ints:
    """Each class's groups go to the folds in turn. A lone group is cut into stretches."""
    folds = np.empty(len(classes), np.intp)
    for k in np.unique(classes):
        own = np.unique(groups[classes == k], return_inverse=True)[1]
        parts = own if own.any() else np.arange(len(own)) * _FOLDS // len(own)
        folds[classes == k] = (parts + k) % _FOLDS
    return folds


def _balanced_draws(classes: Ints, shares: Floats, count: int, seed: int) -> Ints:
    weights = shares[classes] / np.bincount(classes)[classes]
    return np.random.default_rng(seed).choice(len(classes), count, p=weights / weights.sum())


def _estimated_shift(logits: Floats, shares: Floats) -> Floats:
    """The change of the log priors that best explains unlabelled pixels (Saerens et al. 2002)."""
    probabilities, ratios = softmax(logits).astype(np.float64), np.ones(len(shares))
    for _ in range(20):
        areas = ratios * ((1 / (probabilities @ ratios)) @ probabilities) / len(logits)
        ratios = (areas + 1e-4) / shares
    return np.log(ratios)


def _pseudo_labels(logits: Floats) -> Floats:
    """Sharpened probabilities of clustered pixels, after one mean-field step.

    The classes' compatibility is their pointwise mutual information among neighbours, so wide
    classes are smoothed and thin ones are not.
    """
    (_, size, classes), own = logits.shape, softmax(logits)
    others = (own.sum(axis=1, keepdims=True) - own) / (size - 1)
    joint = own.reshape(-1, classes).T @ others.reshape(-1, classes)
    joint = joint / joint.sum() + 1e-3 / classes**2
    compatibility = np.log(joint / np.outer(joint.sum(axis=0), joint.sum(axis=0)))
    return softmax(_SHARPENING * (logits + _COHESION * others @ compatibility)).reshape(-1, classes)


@dataclass(frozen=True)
class _Training:
    samples: PixelSamples
    rows: Floats
    """The labelled rows and then the clustered ones, standardised."""
    columns: Sequence[Columns]
    seed: int

    @property
    def shares(self) -> Floats:
        powers = self.samples.counts**BALANCE
        return np.asarray(powers / powers.sum())

    @property
    def experts(self) -> Sequence[Expert]:
        return _DENSE_EXPERTS if self.samples.complete else _EXPERTS

    @property
    def steps(self) -> int:
        return int(np.clip(len(self.samples.rows) // _ROWS_PER_STEP, _STEPS, _MAX_STEPS))

    def validated(self, experts: Sequence[Expert]) -> tuple[Ints, Floats]:
        """Some labelled rows, and each expert's probabilities for them while they were held out."""
        classes, count = self.samples.classes, len(self.samples.counts)
        draws = _balanced_draws(classes, self.shares, max(_DRAWS, 2 * len(classes)), self.seed)
        folds, targets = _folds(classes, self.samples.groups), np.eye(count, dtype="f4")[classes]
        scored = np.arange(len(classes)) if self.samples.boxed.any() else draws[:_VALIDATION_ROWS]
        out = np.full((len(experts), len(scored), count), 1 / count, np.float32)

        def hold_out(job: tuple[int, int]) -> None:
            k, fold = job
            held, rest = folds[scored] == fold, draws[folds[draws] != fold]
            if held.any() and len(rest):
                penalties, steps = experts[k].penalties(self.columns), self.steps // 2
                network = train_network(
                    self.rows, targets, rest, penalties, steps, self.seed + fold
                )
                out[k, held] = softmax(network.logits(self.rows[scored[held]]))

        list(imap(hold_out, product(range(len(experts)), range(_FOLDS))))
        return scored, out

    def without_background_in_boxes(self) -> "_Training":
        """A box also holds background, which a network tells since it looks like that outside."""
        samples, rows = self.samples, np.arange(len(self.samples.rows))
        own = self.validated([_ISOTROPIC])[1][0, rows, samples.classes]
        classes, counts = samples.classes.copy(), samples.counts.copy()
        for k in np.unique(classes[samples.boxed]):
            inside = samples.boxed & (samples.classes == k)
            wrong = inside & (own < _BOX_THRESHOLD * np.quantile(own[inside], 0.95))
            moved = counts[k] * wrong.sum() // np.sum(samples.classes == k)
            classes[wrong], counts[k], counts[0] = 0, counts[k] - moved, counts[0] + moved
        cleaned = replace(
            samples, classes=classes, counts=counts, boxed=np.zeros_like(samples.boxed)
        )
        return replace(self, samples=cleaned)

    def ensemble(self) -> tuple[Network, Floats, tuple[Ints, Floats]]:
        """The experts as one network, the weight of each, and what `validated` gave for it."""
        samples, count = self.samples, len(self.samples.counts)
        experts = self.experts
        targets = np.eye(count, dtype=np.float32)[samples.classes]
        scored, probabilities = self.validated(experts)
        brier = np.square(probabilities - targets[scored]).sum(axis=2).mean(axis=1)
        brier += [expert.handicap for expert in experts]
        brier[[bool(expert.oriented) for expert in experts]] *= _ORIENTED_HANDICAP
        power = _SELECTIVITY * np.sqrt(len(np.unique(samples.groups * count + samples.classes)))
        weights = (brier.min() / brier) ** min(power, 20)
        weights[weights < _LEAST_WEIGHT] = 0
        weights /= weights.sum()
        draws = _balanced_draws(samples.classes, self.shares, 10 * _DRAWS, self.seed)

        def train(k: int) -> Network:
            penalties = experts[k].penalties(self.columns)
            return train_network(self.rows, targets, draws, penalties, self.steps, self.seed + k)

        kept = np.flatnonzero(weights)
        network = Network.averaged(list(imap(train, kept.tolist())), weights[kept])
        return network, weights, (scored, np.tensordot(weights, probabilities, 1))

    def shift_for_iou(self, scored: Ints, probabilities: Floats) -> Floats:
        """The shift of the logits that restores the classes' true shares and maximises their IoU.

        A pixel raises a class's expected IoU once its odds exceed that IoU.
        """
        truth, counts = self.samples.classes[scored], self.samples.counts
        confusion = np.zeros((len(counts), len(counts)))
        np.add.at(confusion, (truth, probabilities.argmax(axis=1)), 1)
        confusion *= (counts / np.maximum(confusion.sum(axis=1), 1))[:, None]
        iou = confusion.diagonal() / (counts + confusion.sum(axis=0) - confusion.diagonal())
        return np.asarray(np.log(counts / counts.sum() / self.shares / iou.clip(_LEAST_IOU)))

    def student(self, teacher: Network, weights: Floats) -> Network:
        """One network, trained on the labels and on the teacher's answers elsewhere."""
        samples, first = self.samples, len(self.samples.rows)
        logits = teacher.logits(self.rows[first:])
        logits += _estimated_shift(logits, self.shares)
        pseudo = _pseudo_labels(logits.reshape(*samples.clusters.shape[:2], -1))
        targets = np.vstack([np.eye(len(samples.counts))[samples.classes], pseudo], dtype="f4")
        labelled = max(int(_LABELLED_SHARE * len(pseudo)), first // 4)
        draws = np.r_[
            _balanced_draws(samples.classes, self.shares, labelled, self.seed), first : len(targets)
        ]
        settings = zip(*(astuple(e.penalties(self.columns)) for e in _EXPERTS), strict=True)
        penalties = Penalties(*(weights @ np.array(values) for values in settings))
        return train_network(self.rows, targets, draws, penalties, 2 * self.steps, self.seed)


def fit_experts(
    samples: PixelSamples, columns: Sequence[Columns], seed: int
) -> tuple[Network, float]:
    """The network on raw features, and the weight that validation gave to context.

    A class with no labelled pixel is never predicted.
    """
    present, classes = np.unique(samples.classes, return_inverse=True)
    class_count = len(samples.counts)
    boxed = samples.boxed & (present[0] == 0)
    samples = replace(samples, classes=classes, boxed=boxed, counts=samples.counts[present])
    anywhere = samples.clusters.reshape(-1, samples.rows.shape[1])
    mean, spread = samples.clusters[:, 0].mean(axis=0), samples.clusters[:, 0].std(axis=0)
    # A rare class on a blank ground may be all that a feature varies with.
    scale = np.maximum(spread, 0.2 * samples.rows[:: 1 + len(samples.rows) // 2000].std(axis=0))
    scale += np.float32(1e-4)
    rows = np.concatenate([samples.rows, anywhere])
    rows -= mean
    rows /= scale
    training = _Training(samples, rows, columns, seed)
    if samples.boxed.any():
        training = training.without_background_in_boxes()
    network, weights, held_out = training.ensemble()
    if samples.complete:
        network = network.shifted(training.shift_for_iou(*held_out))
    else:
        network = training.student(network, weights)
    context = weights @ [expert.max_stride > 1 for expert in training.experts]
    return network.on_raw_features(mean, scale).among(present, class_count), float(context)
