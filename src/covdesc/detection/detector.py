"""The whole search: scan at every scale, re-rank, refine and suppress, a strip at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from covdesc._errors import InputError
from covdesc._runtime.pool import for_each, imap, serial_blas
from covdesc._types import Floats, Ints
from covdesc.data.items import as_items
from covdesc.detection.boxes import suppress
from covdesc.detection.channels import channels_named
from covdesc.detection.scanning import Tile, tiles
from covdesc.detection.template import LEAST_SIDE, ScaledTemplate
from covdesc.media.pictures import Pictures
from covdesc.media.sources import Source, is_path, naming
from covdesc.regions.integral import checked_boxes

SCALES = tuple(1.15**power for power in range(-4, 5))
THRESHOLD = 1.2
"""For the default channels and re-ranking; docs/accuracy.md says how it was chosen."""

_RERANKED = 1000
_REFINED = 12
_FLAT = 0.5 / 255
_STEPS = np.array([(0, 0), *(step for step in product((-1, 0, 1), repeat=2) if any(step))])


@dataclass(frozen=True)
class Detection:
    """A box in the scene as displayed, counted from 0. A smaller distance is a better match."""

    x: int
    y: int
    width: int
    height: int
    distance: float


def read_whole(source: Source, role: str) -> Floats:
    (item,) = as_items([source])
    with naming(item.name if is_path(source) else f"the {role}"):
        return Pictures(max_side=0).read(item.source)


class Detector:
    """A template made ready for any number of scenes.

    By default `find` answers "is it here?": the list is empty unless something is close enough.

    - `box` (x, y, width, height) cuts the template out of a larger picture.
    - `top` asks for the best few however far they are; `threshold` for all within a distance.
    - `scales` are the template's sizes to try: by default nine, 15% apart, around 1.
    - `stride` is the step between windows. By default it suits their size, and the best are then
      moved to the exact pixel.
    - `rerank` judges the best 1000 windows again on the whole and its four halves, as Tuzel does.
    - `overlap` is how much of the smaller of two matches may lie in the other.
    - `channels` is "robust", or the papers' plain ones: "tsai", or "tuzel" with x and y.
    """

    def __init__(
        self,
        template: Source,
        *,
        box: ArrayLike | None = None,
        threshold: float | None = None,
        top: int | None = None,
        scales: Sequence[float] | None = None,
        stride: int | None = None,
        rerank: bool = True,
        overlap: float = 0.3,
        channels: str = "robust",
    ) -> None:
        scales = sorted(set(SCALES if scales is None else np.ravel(scales).tolist()))
        for fault, message in (
            (
                not (scales and all(0 < s <= 100 for s in scales)),
                "scales must be above 0 and at most 100",
            ),
            (
                any(n is not None and (n < 1 or n % 1) for n in (top, stride)),
                "top and stride must be whole numbers from 1",
            ),
            (threshold is not None and not threshold >= 0, "the threshold must be 0 or more"),
            (not 0 <= overlap <= 1, "overlap must be from 0 to 1"),
        ):
            if fault:
                raise InputError(message)
        self._channels = channels_named(channels)
        if threshold is None and top is None:
            if channels != "robust" or not rerank:
                raise InputError(
                    "the default threshold suits only the default search; give a threshold or top"
                )
            threshold = THRESHOLD
        self._threshold, self._top = np.inf if threshold is None else threshold, top and int(top)
        self._stride, self._rerank, self._overlap = stride and int(stride), rerank, overlap
        self.picture = _cut_template(template, box)
        self._scales = [s for s in scales if round(min(self.picture.shape[:2]) * s) >= LEAST_SIDE]
        if not self._scales:
            raise InputError(f"the template is under {LEAST_SIDE} pixels on a side at every scale")
        self._templates: dict[float, ScaledTemplate] = {}

    def _fitting(self, scene: Floats) -> list[ScaledTemplate]:
        sides = np.array(self.picture.shape[:2])
        scales = [s for s in self._scales if (np.rint(sides * s) <= scene.shape[:2]).all()]
        if not scales:
            sizes = "{1}x{0}".format(*sides), "{1}x{0}".format(*scene.shape)
            raise InputError(
                "the template ({}) is larger than the scene ({}) at every scale".format(*sizes)
            )
        for scale in (s for s in scales if s not in self._templates):
            self._templates[scale] = ScaledTemplate(self.picture, scale, self._channels)
        return [self._templates[scale] for scale in scales]

    def _stride_of(self, template: ScaledTemplate) -> int:
        return self._stride or max(1, min(template.width, template.height) // 12)

    def _scan(self, values: Floats, templates: list[ScaledTemplate]) -> tuple[Ints, Floats]:
        """Candidates as rows of (x, y, width, height, template), and their distances."""
        owned = [
            (i, tile)
            for i, t in enumerate(templates)
            for tile in tiles(t, values.shape, self._stride_of(t))
        ]
        # The whole window can be the worst of five regions, and that one is dropped.
        limit = 2 * self._threshold if self._rerank else self._threshold
        count = None if self._top is None else 1 + 100 * (self._top - 1)
        if self._rerank and count:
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
            out[mine] = templates[owner].distances_at(values, rows[mine, :2], self._rerank)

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

    def _search(self, values: Floats, templates: list[ScaledTemplate]) -> tuple[Ints, Floats]:
        rows, distances = self._scan(values, templates)
        if self._rerank:
            best = np.argsort(distances, kind="stable")[:_RERANKED]
            rows = rows[
                np.union1d(best, suppress(rows[:, :4], distances, 0.6, self._top or _RERANKED))
            ]
            distances = self._measure(values, templates, rows)
        if self._stride is None:
            leaders = suppress(rows[:, :4], distances, self._overlap, self._top)
            leaders = leaders[distances[leaders] <= 1.5 * self._threshold]
            chosen = np.union1d(np.argsort(distances, kind="stable")[:_REFINED], leaders)
            rows[chosen], distances[chosen] = self._refine(values, templates, rows[chosen])
        return rows[distances <= self._threshold, :4], distances[distances <= self._threshold]

    def find(self, scene: Source) -> list[Detection]:
        """The matches in one scene, best first."""
        picture = read_whole(scene, "scene")
        with serial_blas:
            templates, boxes, distances = self._fitting(picture), [], []
            for top, values in self._channels.strips(
                picture, templates[-1].height, self._stride or 1
            ):
                found = self._search(values, templates)
                boxes.append(found[0] + (0, top, 0, 0))
                distances.append(found[1])
                del values
        box, distance = np.concatenate(boxes), np.concatenate(distances)
        kept = suppress(box, distance, self._overlap, self._top)
        return [Detection(*box[row].tolist(), float(distance[row])) for row in kept]  # type: ignore[call-arg]

    def distance_map(self, scene: Source, *, match: Detection | None = None) -> Floats:
        """The whole-window distance by the window's centre, at the size of `match` or the template.

        The map covers the scene at a stride that keeps it near 400 across, with NaN round the edge.
        """
        picture = read_whole(scene, "scene")
        wanted = (match.height, match.width) if match else self.picture.shape[:2]
        with serial_blas:
            template = min(
                self._fitting(picture),
                key=lambda t: abs(t.height - wanted[0]) + abs(t.width - wanted[1]),
            )
            stride = -(-max(picture.shape[:2]) // 400)
            out = np.full([-(-side // stride) for side in picture.shape[:2]], np.nan)
            inner = out[template.height // 2 // stride :, template.width // 2 // stride :]
            for top, values in self._channels.strips(picture, template.height, stride):
                for_each(
                    partial(_paint, values, inner[top // stride :]),
                    tiles(template, values.shape, stride),
                )
        return out


def _paint(values: Floats, out: Floats, tile: Tile) -> None:
    for windows, row in tile.bands(values):
        distances = tile.template.distances(windows).reshape(
            -1, tile.columns.stop - tile.columns.start
        )
        out[row : row + len(distances), tile.columns] = distances


def _cut_template(source: Source, box: ArrayLike | None) -> Floats:
    picture = read_whole(source, "template")
    if box is not None:
        if np.ndim(box) != 1:
            raise InputError("a box is four whole numbers: x, y, width and height")
        x, y, width, height = checked_boxes(box, *picture.shape[:2])
        picture = picture[y : y + height, x : x + width].copy()
    if picture.std(axis=(0, 1), dtype=np.float64).max() < _FLAT:
        raise InputError("the template is flat: it has no texture or edges to look for")
    return picture


def detect(template: Source, scene: Source, **options: Any) -> list[Detection]:
    """Find a template in a scene, with the options of `Detector`. The best match is first.

    Both are paths, Pillow images or arrays. By default the list is empty unless it is there.
    """
    return Detector(template, **options).find(scene)
