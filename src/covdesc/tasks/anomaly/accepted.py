"""Marks that the user has accepted, having seen them make good pictures fail.

A region is excused if it looks like such a mark, and is not much stronger or larger. That can only
lower a score, so the threshold's false-reject rate still holds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from covdesc._stage import stored
from covdesc._types import Array, Arrays, Floats
from covdesc.tasks.anomaly.hot_regions import HotRegion
from covdesc.tasks.anomaly.normality import LayerModel
from covdesc.tasks.anomaly.views import View

_LEAST_COSINE = 0.6
_LENGTH_SLACK = 1.3
_SCORE_SLACK, _AREA_SLACK, _SPARE_NODES = 1.2, 2.0, 8


def _mean_features(model: LayerModel, view: View, regions: Sequence[HotRegion]) -> Floats:
    """For each region, the whitened mean of a layer's features over its core."""
    cores, dim = [region.core for region in regions], model.layer.dim
    rows = view.gather(model.layer, np.hstack(cores), lambda window: model.tile(view, window).rows)
    means = np.array(
        [own.mean(axis=0) for own in np.split(rows, np.cumsum([c.shape[1] for c in cores])[:-1])]
    )
    factor = np.linalg.cholesky(model.density.covariance)
    means[:, :dim] = np.linalg.solve(factor, means[:, :dim].T).T
    return means


@dataclass(frozen=True)
class Marks:
    descriptors: Floats
    peaks: Floats
    areas: Floats

    @classmethod
    def of(cls, models: Sequence[LayerModel], view: View, regions: Sequence[HotRegion]) -> Self:
        rows = np.hstack([_mean_features(model, view, regions) for model in models])
        peaks, areas = np.array([(one.peak, one.area) for one in regions], np.float32).T
        return cls(rows, peaks, areas)

    @classmethod
    def from_arrays(cls, arrays: Arrays, models: Sequence[LayerModel]) -> Self | None:
        if "marks.descriptors" not in arrays:
            return None
        rows = stored(
            arrays, "marks.descriptors", np.float32, None, sum(m.layer.width for m in models)
        )
        return cls(
            rows,
            *(
                stored(arrays, f"marks.{name}", np.float32, len(rows))
                for name in ("peaks", "areas")
            ),
        )

    @classmethod
    def joined(cls, several: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(one).values() for one in several), strict=True)))

    def as_arrays(self) -> Arrays:
        return {f"marks.{name}": array for name, array in vars(self).items()}

    def excuse(self, found: Self) -> Array:
        """Which of the marks that were `found` are like one of these."""
        new, known = (np.linalg.norm(one.descriptors, axis=1) for one in (found, self))
        alike = found.descriptors @ self.descriptors.T > _LEAST_COSINE * new[:, None] * known
        alike &= new[:, None] <= _LENGTH_SLACK * known
        alike &= found.peaks[:, None] <= _SCORE_SLACK * self.peaks
        alike &= found.areas[:, None] <= _AREA_SLACK * self.areas + _SPARE_NODES
        return np.asarray(alike.any(axis=1))
