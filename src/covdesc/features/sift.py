"""The 135 channels of Faraki's eq. 12."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np

from covdesc._stage import setting
from covdesc._types import Floats
from covdesc.features import basic
from covdesc.features.colour import intensity
from covdesc.features.dense_sift import LENGTH, grid_length, write_descriptors
from covdesc.features.filters import blur, gaussian
from covdesc.features.maps import FeatureMap, Features, slabs_of

_DIM = basic.DIM + LENGTH
_FAINT = 1e-6
"""Below this a gradient is rounding error, which normalising must not blow up."""


class Sift(Features, frozen=True):
    """R, G, B, |Ix|, |Iy|, |Ixx|, |Iyy| and the 128 bins of dense SIFT, on a grid."""

    step: Annotated[int, setting("pixels between samples", 1, 64)] = 3
    sift_bin: Annotated[int, setting("side of one of SIFT's 4x4 bins, in pixels", 1, 64)] = 4
    smoothing: Annotated[float, setting("blur before SIFT, in pixels", 0, 32)] = 0.0
    colour_gain: Annotated[float, setting("scale of R, G and B", 0, 1000)] = 6.0

    def maps(self, media: Floats) -> Iterator[FeatureMap]:
        missing = [max(0, 3 * self.sift_bin + 1 + self.step - side) for side in media.shape[:2]]
        if any(missing):
            media = np.pad(media, [(0, missing[0]), (0, missing[1]), (0, 0)], "symmetric")
        grey, taps = intensity(media, margin=1), gaussian(self.smoothing)
        smooth = intensity(media, margin=len(taps) // 2)
        smooth = blur(smooth, taps) if self.smoothing else smooth
        height, width = (grid_length(side, self.step, self.sift_bin) for side in smooth.shape)
        centre = 3 * self.sift_bin // 2

        def slab(rows: slice) -> Floats:
            out, top = (
                np.empty((rows.stop - rows.start, width, _DIM), np.float32),
                rows.start * self.step,
            )
            basic.write_basic(media, grey, top + centre, centre, self.step, out)
            out[..., :3] *= self.colour_gain
            write_descriptors(smooth, top, self.step, self.sift_bin, _FAINT, out)
            return out

        yield FeatureMap(slabs_of(slab, height, width * _DIM), _DIM, height)
