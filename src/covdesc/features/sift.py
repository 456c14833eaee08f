"""The 135 channels of Faraki's eq. 12."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np

from covdesc._stage import setting
from covdesc._types import Floats
from covdesc.features import basic
from covdesc.features.base import FeatureMap, Features, slabs_of
from covdesc.features.colour import intensity
from covdesc.features.dense_sift import LENGTH, grid_length, write_descriptors
from covdesc.io.resizing import mirror_padded

_DIM = basic.DIM + LENGTH
_Bin = Annotated[int, setting("", 1, 64)]
_FAINT = 1e-6
"""Below this a gradient is rounding error, which normalising must not blow up."""


class Sift(Features, frozen=True):
    """R, G, B, |Ix|, |Iy|, |Ixx|, |Iyy| and the 128 bins of dense SIFT, on a grid."""

    step: Annotated[int, setting("pixels between samples", 1, 64)] = 3
    sift_bins: Annotated[
        tuple[_Bin, ...], setting("sides of SIFT's bins in pixels; a map for each", count=8)
    ] = (1, 3, 6)
    colour_gain: Annotated[float, setting("scale of R, G and B", 0, 1000)] = 6.0

    def _map(self, picture: Floats, with_margin: Floats, grey: Floats, bin_size: int) -> FeatureMap:
        height, width = (grid_length(side, self.step, bin_size) for side in grey.shape)
        centre = 3 * bin_size // 2

        def slab(rows: slice) -> Floats:
            out = np.empty((rows.stop - rows.start, width, _DIM), np.float32)
            top = rows.start * self.step
            basic.write_basic(picture, with_margin, top + centre, centre, self.step, out)
            out[..., :3] *= self.colour_gain
            write_descriptors(grey, top, self.step, bin_size, _FAINT, out)
            return out

        return FeatureMap(slabs_of(slab, height, width * _DIM), _DIM, height)

    def maps(self, media: Floats) -> Iterator[FeatureMap]:
        least = 3 * max(self.sift_bins) + 1 + self.step
        picture = mirror_padded(media, least, least)
        with_margin = intensity(picture, margin=1)
        grey = with_margin[1:-1, 1:-1].copy()
        return (self._map(picture, with_margin, grey, bin_size) for bin_size in self.sift_bins)
