"""The search of one strip of a scene: scan at every scale, re-rank and refine."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from covdesc._runtime.pool import for_each, imap
from covdesc._types import Floats, Ints
from covdesc.tasks.detect.boxes import suppress
from covdesc.tasks.detect.scanning import Tile, tiles
from covdesc.tasks.detect.template import ScaledTemplate

_RERANKED = 1000
_REFINED = 12
_STEPS = np.array([(0, 0), *(step for step in product((-1, 0, 1), repeat=2) if any(step))])


@dataclass(frozen=True)
class Search:
    threshold: float
    top: int | None
    stride: int | None
    rerank: bool
    overlap: float

    def _stride_of(self, template: ScaledTemplate) -> int:
        return self.stride or max(1, min(template.width, template.height) // 12)

    def _scan(self, values: Floats, templates: list[ScaledTemplate]) -> tuple[Ints, Floats]:
        """Candidates as rows of (x, y, width, height, template), and their distances."""
        owned = [
            (i, tile)
            for i, t in enumerate(templates)
            for tile in tiles(t, values.shape, self._stride_of(t))
        ]
        # The whole window can be the worst of five regions, and that one is dropped.
        limit = 2 * self.threshold if self.rerank else self.threshold
        count = None if self.top is None else 1 + 100 * (self.top - 1)
        if self.rerank and count:
            count = max(count, _RERANKED // len(templates))

        def scan(job: tuple[int, Tile]) -> tuple[Ints, Floats]:
            places, distances = job[1].best(values, count, limit)
            about = job[1].template.width, job[1].template.height, job[0]
            return np.column_stack([places, np.tile(about, (len(places), 1))]), distances

        found = [(np.empty((0, 5), np.intp), np.empty(0)), *imap(scan, owned)]
        return np.concatenate([f[0] for f in found]), np.concatenate([f[1] for f in found])

    def _measure(self, values: Floats, templates: list[ScaledTemplate], rows: Ints) -> Floats:
        out = np.empty(len(rows))

        def measure(owner: int) -> None:
            mine = rows[:, 4] == owner
            out[mine] = templates[owner].distances_at(values, rows[mine, :2], self.rerank)

        for_each(measure, np.unique(rows[:, 4]).tolist())
        return out

    def _refine(
        self, values: Floats, templates: list[ScaledTemplate], rows: Ints
    ) -> tuple[Ints, Floats]:
        """Move each candidate downhill, in steps that halve down to one pixel."""
        steps, each = np.maximum(rows[:, 2:4].min(axis=1) // 12, 1), np.arange(len(rows))
        rows, distances = rows.copy(), np.empty(len(rows))
        while len(each := each[steps[each] > 0]):
            trials = rows[each, None].repeat(len(_STEPS), axis=1)
            moved = trials[..., :2] + steps[each, None, None] * _STEPS
            trials[..., :2] = moved.clip(0, np.subtract(values.shape[1::-1], trials[..., 2:4]))
            measured = self._measure(values, templates, trials.reshape(-1, 5)).reshape(
                len(each), -1
            )
            best = measured.argmin(axis=1)
            rows[each], distances[each] = trials[np.arange(len(each)), best], measured.min(axis=1)
            steps[each[best == 0]] //= 2
        return rows, distances

    def __call__(self, values: Floats, templates: list[ScaledTemplate]) -> tuple[Ints, Floats]:
        """Boxes within the threshold, and their distances, in a map of channels."""
        rows, distances = self._scan(values, templates)
        if self.rerank:
            best = np.argsort(distances, kind="stable")[:_RERANKED]
            rows = rows[
                np.union1d(best, suppress(rows[:, :4], distances, 0.6, self.top or _RERANKED))
            ]
            distances = self._measure(values, templates, rows)
        if self.stride is None:
            leaders = suppress(rows[:, :4], distances, self.overlap, self.top)
            leaders = leaders[distances[leaders] <= 1.5 * self.threshold]
            chosen = np.union1d(np.argsort(distances, kind="stable")[:_REFINED], leaders)
            rows[chosen], distances[chosen] = self._refine(values, templates, rows[chosen])
        return rows[distances <= self.threshold, :4], distances[distances <= self.threshold]
