"""Users' own channels, with their edges."""

from collections.abc import Iterator
from typing import Annotated, ClassVar

import numpy as np

from covdesc._stage import setting
from covdesc._types import Floats
from covdesc.features.base import FeatureMap, Features, slabs_of
from covdesc.features.filters import differences

_MOST_WITH_EDGES = 32


class Given(Features, frozen=True):
    """Each channel as it is. With `edges`, also the roots of |Ix|, |Iy|, |Ixx| and |Iyy|: of each
    channel if there are at most 32, and otherwise of their mean."""

    takes: ClassVar[str] = "channels"

    edges: Annotated[bool, setting("add derivatives, which carry the texture")] = True

    def maps(self, media: Floats) -> Iterator[FeatureMap]:
        height, width, count = media.shape
        if not self.edges:
            yield FeatureMap(
                slabs_of(lambda rows: media[rows], height, width * count), count, height
            )
            return
        edged = media if count <= _MOST_WITH_EDGES else media.mean(axis=2, keepdims=True)
        padded, dim = np.pad(edged, [(1, 1), (1, 1), (0, 0)], "edge"), count + 4 * edged.shape[2]

        def slab(rows: slice) -> Floats:
            changes = differences(padded[rows.start : rows.stop + 2])
            return np.concatenate(
                [media[rows], *(np.sqrt(abs(change)) for change in changes)], axis=2
            )

        yield FeatureMap(slabs_of(slab, height, width * dim), dim, height)
