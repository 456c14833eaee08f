"""Scoring anomaly detection by cross-validation, or on a test set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.pool import imap
from covdesc._runtime.progress import track
from covdesc._types import Ints
from covdesc._words import counted
from covdesc.data.provenance import Provenance
from covdesc.evaluation.ranking import PixelHistograms, pixel_scores
from covdesc.extraction.recipe import Recipe
from covdesc.io.resizing import resize
from covdesc.tasks.anomaly.heat_map import Verdict
from covdesc.tasks.anomaly.model import Model
from covdesc.tasks.anomaly.pictures import Pictures
from covdesc.tasks.anomaly.scores import AnomalyScores, Example
from covdesc.tasks.anomaly.training import train

_EXAMPLES, _EXAMPLE_SIDE = 6, 900


@dataclass(frozen=True)
class _Outcome:
    row: int
    model: Model
    verdict: Verdict
    pixels: PixelHistograms | None

    @property
    def margin(self) -> float:
        return (self.verdict.score or 0.0) - self.model.summary.rule.threshold


def _outcomes(model: Model, data: Pictures, rows: Ints) -> list[_Outcome]:
    has_masks = any(data.masks)

    def outcome(row: int) -> _Outcome:
        found, mask, pixels = model.heat_map(data.index.items[row]), data.masks[row], None
        if mask or (has_masks and not data.defective[row]):
            margins = found.scores() - np.float32(found.rule.threshold)
            pixels = PixelHistograms.of(margins, mask.indices() if mask else None)
        return _Outcome(row, model, found.verdict, pixels)

    model.recipe.check_weights()
    return list(track(imap(outcome, rows.tolist()), "Scoring", len(rows)))


def _example(data: Pictures, outcome: _Outcome, verdict: Verdict) -> Example:
    found, mask = outcome.model.heat_map(data.index.items[outcome.row]), data.masks[outcome.row]
    picture = found.raster.preview(_EXAMPLE_SIDE)
    overlay = resize(found.overlay(), len(picture), picture.shape[1], 1 / 255)
    small = resize(mask.indices()[..., None], *picture.shape[:2])[..., 0] > 0 if mask else None
    return Example(verdict, picture, overlay, small, found.patches(1))


def _scores(
    protocol: str, data: Pictures, outcomes: Sequence[_Outcome], *cautions: str
) -> AnomalyScores:
    outcomes = sorted(outcomes, key=lambda one: one.verdict.path)
    rows, model = np.array([one.row for one in outcomes]), outcomes[0].model
    rules = {one.model.summary.rule for one in outcomes}
    threshold = float(np.mean(sorted(rule.threshold for rule in rules)))
    verdicts = [
        replace(one.verdict, score=threshold + one.margin) if len(rules) > 1 else one.verdict
        for one in outcomes
    ]
    defective, groups = data.defective[rows], data.index.groups[rows]
    order = np.argsort([one.margin for one in outcomes], kind="stable")
    worst = {"defective": order[defective[order]], "good": order[~defective[order]][::-1]}
    examples = {
        side: list(
            imap(lambda k: _example(data, outcomes[k], verdicts[k]), own[:_EXAMPLES].tolist())
        )
        for side, own in worst.items()
    }
    measured = {k: one.pixels for k, one in enumerate(outcomes) if one.pixels}
    pixels = pixel_scores(list(measured.values()), groups[list(measured)])
    notes = [*cautions, *filter(None, [min(rules, key=lambda rule: rule.specimens).caution])]
    if not defective.any():
        notes.append("There are no defective pictures, so only false rejects are measured")
    if any(mask.boxed for mask in data.masks if mask):
        notes.append("A box also holds good pixels, so the pixel scores are too low")
    names = data.index.labels[rows].astype(str).tolist()
    labels = [
        name or ("defective" if bad else "good") for name, bad in zip(names, defective, strict=True)
    ]
    return AnomalyScores(
        protocol,
        model,
        verdicts,
        labels,
        defective,
        groups,
        threshold,
        *pixels,
        examples,
        tuple(f"{note}." for note in notes),
    )


def cross_validate(
    recipe: Recipe, data: Pictures, count: int, rate: float, seed: int
) -> AnomalyScores:
    """Each fold is scored by a model of the others, which learns from their defects too."""
    if (specimens := len(np.unique(data.index.groups[~data.defective]))) < 2:
        raise InputError("cross-validation needs at least 2 good specimens; give a test set")
    folds, outcomes = data.folds(count := min(count, specimens), seed), []
    for fold in track(range(count), "Folds", count):
        model = train(recipe, data[np.flatnonzero(folds != fold)], rate, seed)
        outcomes += _outcomes(model, data, np.flatnonzero(folds == fold))
    return _scores(f"{count}-fold cross-validation", data, outcomes)


def score_model(model: Model, data: Pictures) -> AnomalyScores:
    related, how = Provenance.from_arrays(model.arrays["data"]).related(data.index, "Left out")
    caution = f"{counted(int(related.sum()), 'picture')} left out, as {how} training pictures"
    outcomes = _outcomes(model, data, np.flatnonzero(~related))
    return _scores("a separate test set", data, outcomes, *[caution] * bool(related.any()))
