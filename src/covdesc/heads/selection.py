"""Choosing by cross-validation how the parts are weighted, and which changes are ignored.

A candidate replaces the preferred one only with a lead that chance would seldom give. Leads are in
units of sqrt(loss / sample size), which is about the standard error of a loss.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covdesc._types import Array, Floats, Ints
from covdesc.heads.nuisance import nuisance_directions
from covdesc.heads.scaling import Scaler
from covdesc.heads.search import Trial

_LEAD, _LEAD_OVER_INVARIANCE, _MIN_LEAD = 0.9, 1.6, 0.008
_MIN_SCATTER_KEPT = 0.42
"""A change that accounts for more of the between-class scatter is what tells the classes apart."""


def is_clear_lead(
    loss: float, preferred_loss: float, sample_size: float, gives_up_invariance: bool = False
) -> bool:
    lead = _LEAD_OVER_INVARIANCE if gives_up_invariance else _LEAD
    return preferred_loss - loss > max(_MIN_LEAD, lead * math.sqrt(loss / sample_size))


@dataclass(frozen=True)
class Candidate:
    """One way to turn the training descriptors into points."""

    scaler: Scaler
    compared: Floats
    """The points' dot products or squared distances."""
    cross_validate: Callable[[Floats], Trial]
    sample_size: float
    """Between the numbers of groups and of items, since a group's items are correlated."""
    is_upright: bool
    ignored: tuple[str, ...]

    @cached_property
    def loss(self) -> float:
        return self.cross_validate(self.compared).loss

    def clearly_beats(self, other: Candidate, gives_up_invariance: bool) -> bool:
        return is_clear_lead(self.loss, other.loss, self.sample_size, gives_up_invariance)


def best_weighting(candidates: Iterator[Candidate]) -> Candidate:
    best = preferred = next(candidates)
    for rival in candidates if preferred.loss > _MIN_LEAD else ():
        if rival.clearly_beats(preferred, rival.is_upright) and rival.loss < best.loss:
            best = rival
    return best


def most_invariant(
    plain: Candidate,
    points: Floats,
    classes: Ints,
    differences: Floats,
    changes: Array,
    candidate_for: Callable[[Scaler, tuple[str, ...]], Candidate],
) -> Candidate:
    """The candidate that ignores the most changes and does not clearly lose to the plain one.

    Each row of `differences` is what one of `changes` did to a point.
    """
    means = np.array([points[classes == k].mean(axis=0) for k in np.unique(classes)])
    means -= means.mean(axis=0)
    variance = float(points.var(axis=0).sum())

    def directions(names: Sequence[str]) -> Floats:
        return nuisance_directions(differences[np.isin(changes, names)], variance, len(points))

    def spares_the_classes(name: str) -> bool:
        moved = directions([name])
        kept = means - means @ moved.T @ moved
        return bool(np.square(kept).sum() >= _MIN_SCATTER_KEPT * np.square(means).sum())

    def ignoring(names: Sequence[str]) -> Candidate:
        if not len(found := directions(names)):
            return plain
        return candidate_for(plain.scaler.with_directions(found), tuple(sorted(names)))

    names = list(filter(spares_the_classes, np.unique(changes).tolist()))
    if not plain.clearly_beats(best := ignoring(names), gives_up_invariance=True):
        return best
    # Only some of the classes need a change, so the least harmful ones are added in turn.
    best = plain
    for name in sorted(names, key=lambda name: ignoring([name]).loss):
        more = ignoring([*best.ignored, name])
        best = best if plain.clearly_beats(more, gives_up_invariance=False) else more
    return best
