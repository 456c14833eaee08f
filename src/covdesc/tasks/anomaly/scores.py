"""The scores of an anomaly detector on pictures that it has not seen."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from covdesc._runtime.files import PathLike
from covdesc._types import Array, Floats, Ints
from covdesc.data.tables import save_table
from covdesc.evaluation.ranking import Estimate, picture_auroc
from covdesc.evaluation.tradeoff import Rate, Tradeoff
from covdesc.tasks.anomaly.heat_map import Verdict
from covdesc.tasks.anomaly.model import Model
from covdesc.tasks.base import RESULTS

_MISS_RATES = 0.0, 0.05, 0.1


class Example(NamedTuple):
    """A reduced picture with its heat map, for the report."""

    verdict: Verdict
    picture: Floats
    overlay: Floats
    mask: Array | None
    patches: list[tuple[Array, Array | None]]


@dataclass(frozen=True, eq=False)
class AnomalyScores:
    """The result of `evaluate` for anomaly detection. What cannot be measured is None.

    Attributes
    ----------
    protocol : str
        How the pictures were held out.
    verdicts : list of Verdict
        One for each picture. Under cross-validation, scores are shifted to share one threshold.
    defective : ndarray of bool
        Whether each picture truly is.
    threshold : float
        A picture fails above this score.
    pixel_auroc, aupro : Estimate or None
        A `value` and its 95% `interval`, over the good pictures and those with masks. AUPRO is the
        mean overlap with each connected defect, up to 30% of false positive pixels.
    cautions : tuple of str
        Reasons to doubt the scores.

    Examples
    --------
    >>> import covdesc
    >>> from skimage import data
    >>> tiles = [data.gravel()[y : y + 96, :96] for y in range(0, 480, 96)]
    >>> pictures = covdesc.Dataset.of([*tiles, data.brick()[:96, :96]], ["good"] * 5 + ["bad"])
    >>> covdesc.evaluate(pictures, task="anomaly").missed.rate
    0.0
    """

    protocol: str
    model: Model = field(repr=False)
    verdicts: list[Verdict] = field(repr=False)
    labels: list[str] = field(repr=False)
    defective: Array = field(repr=False)
    groups: Ints = field(repr=False)
    threshold: float
    pixel_auroc: Estimate | None
    aupro: Estimate | None
    examples: dict[str, list[Example]] = field(repr=False)
    cautions: tuple[str, ...] = ()

    @cached_property
    def scores(self) -> Floats:
        """The score of each picture."""
        return np.array([verdict.score for verdict in self.verdicts], float)

    @cached_property
    def auroc(self) -> Estimate | None:
        """The area under the pictures' ROC curve, as a `value` and its 95% `interval`."""
        return picture_auroc(self.scores, self.defective, self.groups)

    def _wrong(self) -> Array:
        return np.asarray(np.array([verdict.passed for verdict in self.verdicts]) == self.defective)

    def _rate(self, among: Array) -> Rate | None:
        return Rate.of(self._wrong()[among], self.groups[among]) if among.any() else None

    @property
    def missed(self) -> Rate | None:
        """The `rate` and `interval` at which defective specimens passed."""
        return self._rate(self.defective)

    @property
    def false_rejects(self) -> Rate | None:
        """The `rate` and `interval` at which good specimens failed."""
        return self._rate(~self.defective)

    def false_rejects_for(self, miss_rate: float) -> float:
        """Find the false-reject rate of the best threshold for a miss rate, with hindsight.

        Parameters
        ----------
        miss_rate : float
            The share of defective specimens that may pass.

        Returns
        -------
        float

        Raises
        ------
        InputError
            If there are no good pictures, or no defective ones.
        """
        margins = self.scores.max() - self.scores + 1
        return Tradeoff.of("good", margins, ~self.defective, self.groups).false_rejects_for(
            miss_rate
        )

    def _mistakes(self, among: Array, sign: int) -> list[Verdict]:
        rows = np.flatnonzero(self._wrong() & among)
        return [self.verdicts[row] for row in rows[np.argsort(sign * self.scores[rows])]]

    def summary(self) -> dict[str, Any]:
        """The scores as plain data, as `covdesc evaluate --json` prints them."""
        measured = {
            name: getattr(self, name)
            for name in ("auroc", "pixel_auroc", "aupro", "missed", "false_rejects")
        }
        labels, rejected = np.array(self.labels), self._mistakes(~self.defective, -1)
        kinds = {
            name: self._rate(self.defective & (labels == name)) for name in sorted(set(self.labels))
        }
        return {
            "task": self.model.task,
            **{name: found and asdict(found) for name, found in measured.items()},
            "threshold": self.threshold,
            "false_reject_rate": self.model.summary.rule.false_reject_rate,
            "count": len(self.verdicts),
            "defective": int(self.defective.sum()),
            "protocol": self.protocol,
            "recipe": self.model.recipe.name,
            "missed_by_kind": {name: asdict(rate) for name, rate in kinds.items() if rate},
            "reject_reasons": dict(Counter(verdict.reason for verdict in rejected)),
            "rejected_good": [verdict.path for verdict in rejected],
            "passed_defects": [verdict.path for verdict in self._mistakes(self.defective, 1)],
            "points": [
                {"missed": rate, "false_rejects": self.false_rejects_for(rate)}
                for rate in (_MISS_RATES if self.auroc else ())
            ],
            "cautions": list(self.cautions),
        }

    def write_results(self, path: PathLike, *, force: bool = False) -> None:
        """Write a row for each picture, with its score and its verdict.

        Parameters
        ----------
        path : path
            A .csv or .tsv file.
        force : bool, default False
            Whether to replace a file that is not an earlier output of this kind.

        Raises
        ------
        OutputError
            If the file cannot be written, or would replace another kind of file.
        """
        rows = [
            (v.path, label, v.score, v.passed, v.reason, not wrong)
            for v, label, wrong in zip(
                self.verdicts, self.labels, self._wrong().tolist(), strict=True
            )
        ]
        save_table(
            [("path", "label", "score", "passed", "reason", "correct"), *rows], path, RESULTS, force
        )
