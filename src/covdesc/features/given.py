"""Users' own channels, with their edges."""

from collections.abc import Iterator
from typing import Annotated, ClassVar

import numpy as np

from covdesc._stage import setting
from covdesc._types import Floats
from covdesc.features.base import FeatureMap, Features, LazyRows
from covdesc.features.filters import differences

_MOST_WITH_EDGES = 32


class Given(Features, frozen=True):
    """Each channel as it is. With `edges`, also the roots of |Ix|, |Iy|, |Ixx| and |Iyy|: of each
    channel if there are at most 32, and otherwise of their mean."""

    takes: ClassVar[str] = "channels"

    edges: Annotated[bool, setting("add derivatives, which carry the texture")] = True

    def feature_maps(self, media: Floats) -> Iterator[FeatureMap]:
        height, width, count = media.shape
        if not self.edges:
            copied = LazyRows(lambda rows, out: np.copyto(out, media[rows]), (height, width, count))
            yield FeatureMap(copied, count, height)
            return
        edged = media if count <= _MOST_WITH_EDGES else media.mean(axis=2, keepdims=True)
        padded, dim = np.pad(edged, [(1, 1), (1, 1), (0, 0)], "edge"), count + 4 * edged.shape[2]

        def write(rows: slice, out: Floats) -> None:
            changes = differences(padded[rows.start : rows.stop + 2])
            np.concatenate([media[rows], *(np.sqrt(abs(d)) for d in changes)], axis=2, out=out)

        yield FeatureMap(LazyRows(write, (height, width, dim)), dim, height)
