"""Marks that the user has accepted, having seen them make good pictures fail.

A region is excused if it has such a mark's texture and colour, and is not much stronger or larger.
That can only lower a score, so the threshold's false-reject rate still holds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from covdesc._stage import stored
from covdesc._types import Array, Arrays, Floats
from covdesc.features.octaves import RESPONSES
from covdesc.tasks.anomaly.hot_regions import HotRegion
from covdesc.tasks.anomaly.normality import LayerModel
from covdesc.tasks.anomaly.views import View

_LEAST_COSINE, _LENGTH_SLACK = 0.6, 1.3
_COLOUR_SLACK, _COLOUR_SHARE = 1.0, 0.6
"""Colours may differ by so many standard deviations, plus this share of the mark's contrast."""
_SCORE_SLACK, _AREA_SLACK, _SPARE_NODES = 1.2, 2.0, 8


def _core_means(model: LayerModel, view: View, regions: Sequence[HotRegion]) -> Floats:
    """For each region, the mean of a layer's standardised features over its core."""
    cores = [region.core for region in regions]
    rows = view.gather(model.layer, np.hstack(cores), lambda window: model.tile(view, window).rows)
    bounds = np.cumsum([core.shape[1] for core in cores])[:-1]
    return np.array([own.mean(axis=0) for own in np.split(rows, bounds)])


def _whitened(model: LayerModel, means: Floats) -> Floats:
    dim, factor = model.layer.dim, np.linalg.cholesky(model.density.covariance)
    return np.hstack([np.linalg.solve(factor, means[:, :dim].T).T, means[:, dim:]], dtype="f4")


@dataclass(frozen=True)
class Marks:
    descriptors: Floats
    colours: Floats
    """These tell a bright mark from a dark one, whose edges look the same."""
    peaks: Floats
    areas: Floats

    @classmethod
    def of(cls, models: Sequence[LayerModel], view: View, regions: Sequence[HotRegion]) -> Self:
        means = [_core_means(model, view, regions) for model in models]
        colours = means[0][:, RESPONSES : RESPONSES + view.viewer.channels]
        peaks, areas = np.array([(one.peak, one.area) for one in regions], np.float32).T
        return cls(
            np.hstack(list(map(_whitened, models, means, strict=True))), colours, peaks, areas
        )

    @classmethod
    def from_arrays(
        cls, arrays: Arrays, models: Sequence[LayerModel], channels: int
    ) -> Self | None:
        if "marks.peaks" not in arrays:
            return None
        count = len(stored(arrays, "marks.peaks", np.float32, None))
        width = sum(model.layer.width for model in models)
        shapes = {"descriptors": [width], "colours": [channels], "peaks": [], "areas": []}
        return cls(
            *(stored(arrays, f"marks.{k}", np.float32, count, *s) for k, s in shapes.items())
        )

    @classmethod
    def joined(cls, several: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(one).values() for one in several), strict=True)))

    def as_arrays(self) -> Arrays:
        return {f"marks.{name}": array for name, array in vars(self).items()}

    def excuse(self, found: Self) -> Array:
        """Which of the marks that were `found` are like one of these."""
        new, known = (np.linalg.norm(one.descriptors, axis=1) for one in (found, self))
        gaps = np.linalg.norm(found.colours[:, None] - self.colours, axis=2)
        alike = found.descriptors @ self.descriptors.T > _LEAST_COSINE * new[:, None] * known
        alike &= new[:, None] <= _LENGTH_SLACK * known
        alike &= gaps <= _COLOUR_SLACK + _COLOUR_SHARE * np.linalg.norm(self.colours, axis=1)
        alike &= found.peaks[:, None] <= _SCORE_SLACK * self.peaks
        alike &= found.areas[:, None] <= _AREA_SLACK * self.areas + _SPARE_NODES
        return np.asarray(alike.any(axis=1))
