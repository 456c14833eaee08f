"""The result of inspecting one picture: its verdict, its heat map and its defects."""

from dataclasses import dataclass, field
from functools import cache
from typing import Literal, Self

import numpy as np

from covdesc._runtime.pool import for_each, spans
from covdesc._types import Array, Floats
from covdesc.io.pictures import LUMA
from covdesc.io.rasters import Raster
from covdesc.io.resizing import resize
from covdesc.tasks.anomaly.references import Box, References, context_of, patch_of
from covdesc.tasks.anomaly.threshold import Rule

type Reason = Literal["unreadable", "blank", "blurred", "novel", "defect"]

_STRIP_PIXELS = 1 << 19
HEAT_STOPS = (0, 0.2, 0.4, 0.7, 1)
"""Along the heat range. The threshold lies at 0.4."""
HEAT_COLOURS = ((40, 70, 200), (0, 190, 220), (255, 235, 40), (255, 130, 0), (230, 0, 30))
_OPACITIES = (0.18, 0.3, 0.45, 0.45, 0.45)


@dataclass(frozen=True)
class Verdict:
    """Whether one picture passed, from `AnomalyDetector.iter_predict`.

    Attributes
    ----------
    path : str
        The picture's path as given, or its position.
    score : float or None
        Higher is more anomalous. It is above the detector's threshold if the picture failed.
    passed : bool
        False too if the picture could not be read.
    reason : {"defect", "blank", "blurred", "novel", "unreadable"} or None
        Why it failed. "novel" means that the whole picture is unlike the good ones.
    boxes : list of tuple
        The x, y, width and height of each defect in pixels, the worst first, up to 100.
    box_scores : list of float
        The highest score in each box.
    error : str or None
        Why the picture could not be read. It then has no score.

    Examples
    --------
    >>> import covdesc
    >>> from skimage import data
    >>> tiles = [data.gravel()[y : y + 128, :128] for y in range(0, 512, 128)]
    >>> detector = covdesc.AnomalyDetector().fit(tiles)
    >>> [(found.passed, found.reason) for found in detector.iter_predict([0 * tiles[0]])]
    [(False, 'blank')]
    """

    path: str
    score: float | None
    passed: bool
    reason: Reason | None = None
    boxes: list[Box] = field(default_factory=list)
    box_scores: list[float] = field(default_factory=list)
    error: str | None = None

    @classmethod
    def of_fault(cls, path: str, fault: Exception) -> Self:
        """The verdict on a picture that could not be read."""
        return cls(path, None, False, "unreadable", error=str(fault))


@cache
def _heat_table() -> Array:
    """The colour for each of 256 heats and 256 grey levels."""
    heats = np.linspace(0, 1, 256)
    colours = np.stack(
        [np.interp(heats, HEAT_STOPS, channel) for channel in zip(*HEAT_COLOURS, strict=True)], 1
    )
    opacity = np.interp(heats, HEAT_STOPS, _OPACITIES)[:, None, None]
    table = colours[:, None] * opacity + np.arange(256)[:, None] * (1 - opacity)
    return np.rint(table).astype(np.uint8).reshape(-1, 3)


@dataclass(frozen=True, eq=False)
class HeatMap:
    """Where a picture is anomalous, from `AnomalyDetector.explain`.

    Attributes
    ----------
    verdict : Verdict
        Whether the picture passed, with its score and boxes.

    Examples
    --------
    >>> import covdesc
    >>> from skimage import data
    >>> tiles = [data.gravel()[y : y + 128, :128] for y in range(0, 512, 128)]
    >>> found = covdesc.AnomalyDetector().fit(tiles).explain(data.gravel()[:128, 128:256])
    >>> found.scores().shape, found.overlay().shape
    ((128, 128), (128, 128, 3))
    """

    verdict: Verdict
    nodes: Floats = field(repr=False)
    stride: int = field(repr=False)
    raster: Raster = field(repr=False)
    rule: Rule = field(repr=False)
    references: References = field(repr=False)

    def _strips(self) -> list[slice]:
        return spans(
            len(self.nodes), max(1, _STRIP_PIXELS // (self.nodes.shape[1] * self.stride**2))
        )

    def _strip(self, rows: slice) -> tuple[slice, Floats]:
        """The pixels under some rows of nodes, and their scores."""
        stride, first = self.stride, max(0, rows.start - 1)
        nodes = self.nodes[first : rows.stop + 1, :, None]
        found = resize(nodes, stride * len(nodes), stride * nodes.shape[1])[
            stride * (rows.start - first) :
        ]
        pixels = slice(stride * rows.start, min(stride * rows.stop, self.raster.shape[0]))
        return pixels, found[: pixels.stop - pixels.start, : self.raster.shape[1], 0]

    def scores(self) -> Floats:
        """Compute the score of each pixel.

        Returns
        -------
        ndarray of shape (height, width)
            In float32, on the scale of the detector's threshold.
        """
        out = np.empty(self.raster.shape, np.float32)
        for_each(lambda rows: out.__setitem__(*self._strip(rows)), self._strips())
        # No pixel lies exactly on a node, so interpolation would shave the peak.
        peak = np.array(np.unravel_index(self.nodes.argmax(), self.nodes.shape)) * self.stride
        out[tuple(np.minimum(peak + self.stride // 2, np.subtract(out.shape, 1)))] = (
            self.nodes.max()
        )
        return out

    def overlay(self) -> Array:
        """Draw the heat map and the boxes over the picture, pixel for pixel.

        The colours are fixed by the detector: blue is as good pictures are, yellow is the
        threshold, and red is far beyond it.

        Returns
        -------
        ndarray of shape (height, width, 3)
            RGB in uint8.
        """
        raster, (low, high) = self.raster, self.rule.heat_range
        out = np.empty((*raster.shape, 3), np.uint8)

        def fill(rows: slice) -> None:
            pixels, scores = self._strip(rows)
            shown = raster.display(raster.levels.to_floats(raster.pixels[pixels]))
            grey = (shown @ LUMA if shown.shape[2] == 3 else shown[..., 0]) * 255 + 0.5
            heats = ((scores - low) * (255 / (high - low))).clip(0, 255).astype(np.intp)
            out[pixels] = _heat_table().take(heats * 256 + grey.astype(np.uint8), axis=0)

        for_each(fill, self._strips())
        line = 1 + min(raster.shape) // 500
        for x, y, width, height in self.verdict.boxes:
            frame = out[max(0, y - line) : y + height + line, max(0, x - line) : x + width + line]
            frame[:line] = frame[-line:] = frame[:, :line] = frame[:, -line:] = 255
        return out

    def patches(self, most: int = 6) -> list[tuple[Array, Array | None]]:
        """Cut out the worst defects, each with the most similar patch of a good picture.

        Parameters
        ----------
        most : int, default 6
            The greatest number of defects.

        Returns
        -------
        list of tuple
            Two uint8 arrays of shape (height, width, 1 or 3) for each box. The second is None if
            the detector keeps no good picture that is large enough.
        """
        boxes = [context_of(box, self.raster.shape) for box in self.verdict.boxes[:most]]
        patches = [patch_of(self.raster, box) for box in boxes]
        return [(p, self.references.nearest(p, box)) for p, box in zip(patches, boxes, strict=True)]
