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

    def _scan(self, feature_map: Floats, templates: list[ScaledTemplate]) -> tuple[Ints, Floats]:
        """Candidates as rows of (x, y, width, height, template), and their distances."""
        jobs = [
            (i, tile)
            for i, t in enumerate(templates)
            for tile in tiles(t, feature_map.shape, self._stride_of(t))
        ]
        # Re-ranking drops the worst of five regions, which may be the whole window, so the scan
        # allows twice the threshold.
        limit = 2 * self.threshold if self.rerank else self.threshold
        count = None if self.top is None else 1 + 100 * (self.top - 1)
        if self.rerank and count:
            count = max(count, _RERANKED // len(templates))

        def scan(job: tuple[int, Tile]) -> tuple[Ints, Floats]:
            positions, distances = job[1].best(feature_map, count, limit)
            size_and_index = job[1].template.width, job[1].template.height, job[0]
            return np.column_stack(
                [positions, np.tile(size_and_index, (len(positions), 1))]
            ), distances

        found = [(np.empty((0, 5), np.intp), np.empty(0)), *imap(scan, jobs)]
        return np.concatenate([f[0] for f in found]), np.concatenate([f[1] for f in found])

    def _measure(self, feature_map: Floats, templates: list[ScaledTemplate], rows: Ints) -> Floats:
        out = np.empty(len(rows))

        def measure(index: int) -> None:
            selected = rows[:, 4] == index
            out[selected] = templates[index].distances_at(
                feature_map, rows[selected, :2], self.rerank
            )

        for_each(measure, np.unique(rows[:, 4]).tolist())
        return out

    def _refine(
        self, feature_map: Floats, templates: list[ScaledTemplate], rows: Ints
    ) -> tuple[Ints, Floats]:
        """Refine each position by a local search, in steps that halve down to one pixel."""
        steps, each = np.maximum(rows[:, 2:4].min(axis=1) // 12, 1), np.arange(len(rows))
        rows, distances = rows.copy(), np.empty(len(rows))
        while len(each := each[steps[each] > 0]):
            trials = rows[each, None].repeat(len(_STEPS), axis=1)
            moved = trials[..., :2] + steps[each, None, None] * _STEPS
            trials[..., :2] = moved.clip(0, np.subtract(feature_map.shape[1::-1], trials[..., 2:4]))
            measured = self._measure(feature_map, templates, trials.reshape(-1, 5)).reshape(
                len(each), -1
            )
            best = measured.argmin(axis=1)
            rows[each], distances[each] = trials[np.arange(len(each)), best], measured.min(axis=1)
            steps[each[best == 0]] //= 2
        return rows, distances

    def __call__(self, feature_map: Floats, templates: list[ScaledTemplate]) -> tuple[Ints, Floats]:
        """Search a feature map. Returns the boxes within the threshold, and their distances."""
        rows, distances = self._scan(feature_map, templates)
        if self.rerank:
            best = np.argsort(distances, kind="stable")[:_RERANKED]
            rows = rows[
                np.union1d(best, suppress(rows[:, :4], distances, 0.6, self.top or _RERANKED))
            ]
            distances = self._measure(feature_map, templates, rows)
        if self.stride is None:
            local_best = suppress(rows[:, :4], distances, self.overlap, self.top)
            local_best = local_best[distances[local_best] <= 1.5 * self.threshold]
            chosen = np.union1d(np.argsort(distances, kind="stable")[:_REFINED], local_best)
            rows[chosen], distances[chosen] = self._refine(feature_map, templates, rows[chosen])
        return rows[distances <= self.threshold, :4], distances[distances <= self.threshold]
