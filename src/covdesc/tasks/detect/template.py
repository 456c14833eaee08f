"""A template at one scale, and its distance to windows of the same size."""

from functools import cached_property

import numpy as np

from covdesc._runtime.pool import imap, spans
from covdesc._types import Floats, Ints
from covdesc.io.resizing import rescale
from covdesc.regions.cells import box_moments
from covdesc.spd.packed import METRICS, Factors, Stack, factors
from covdesc.tasks.detect.channels import Channels

MIN_SIDE = 4
_AIRM, _STEIN = METRICS["airm"], METRICS["stein"]
_REGIONS_OF_QUARTERS = np.array(
    [[1, 1, 1, 1], [1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 1, 0], [0, 1, 0, 1]], float
)
"""The whole, and its upper, lower, left and right halves."""


class ScaledTemplate:
    """The covariances of a template at one scale. Positions are the (x, y) of top-left corners.

    The border of every window is left out, because the template's features there depend on its
    unknown surroundings. So an exact copy is at distance 0.
    """

    def __init__(self, picture: Floats, scale: float, channels: Channels) -> None:
        scaled = rescale(picture, scale)
        self.channels, (self.height, self.width) = channels, scaled.shape[:2]
        margin = min(channels.margin, (min(self.height, self.width) - MIN_SIDE) // 4)
        x, y = (max(margin, round(side * channels.border)) for side in (self.width, self.height))
        self.inner = (x, y, self.width - 2 * x, self.height - 2 * y)
        self._regions = self._five_regions(channels.of(scaled), np.zeros((1, 2), np.intp))

    @cached_property
    def _factors(self) -> Factors:
        return factors(self._regions)

    def _five_regions(self, feature_map: Floats, positions: Ints) -> Stack:
        x, y, width, height = self.inner
        columns = (x, width // 2), (x + width // 2, width - width // 2)
        rows = (y, height // 2), (y + height // 2, height - height // 2)
        quarters = np.array([(left, top, w, h) for top, h in rows for left, w in columns])
        boxes = quarters + np.pad(positions, [(0, 0), (0, 2)])[:, None]
        moments = box_moments(feature_map, self.channels.dim, boxes.reshape(-1, 4))
        return self.channels.stack(_REGIONS_OF_QUARTERS @ moments.reshape(len(positions), 4, -1))

    def _distances(self, windows: Stack, regions: Ints) -> Floats:
        rows = np.arange(len(windows))
        return np.sqrt(_AIRM.paired(_AIRM.prepare(windows), rows, self._factors, regions))

    def distances(self, windows: Stack) -> Floats:
        """The affine-invariant distance from the whole template to each window.

        It is the root of the summed squared logarithms of the generalised eigenvalues.
        """
        return self._distances(windows, np.zeros(len(windows), np.intp))

    def lower_bounds(self, windows: Stack) -> Floats:
        """Lower bounds on `distances`, from the cheaper Stein divergence.

        They hold since log cosh(l / 2) <= l^2 / 8 for the logarithm l of each generalised
        eigenvalue.
        """
        rows = np.arange(len(windows))
        divergences = _STEIN.squares(windows, rows, self._regions, np.zeros_like(rows))
        return np.asarray(np.sqrt(8 * np.maximum(divergences - 1e-9, 0)))

    def distances_at(self, feature_map: Floats, positions: Ints, five_regions: bool) -> Floats:
        """Distances of whole windows, or Tuzel's mean over the best four of five regions."""

        def measure(part: slice) -> Floats:
            regions = self._five_regions(feature_map, positions[part])
            each = self._distances(regions, np.arange(len(regions)) % 5).reshape(-1, 5)
            return np.asarray(np.sort(each)[:, :4].mean(axis=1) if five_regions else each[:, 0])

        length = max(8, (1 << 20) // (self.width * self.height))
        return np.concatenate([[], *imap(measure, spans(len(positions), length))])
