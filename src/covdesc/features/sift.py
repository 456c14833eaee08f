"""The 135 channels of Faraki's eq. 12."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np

from covdesc._stage import setting
from covdesc._types import Floats
from covdesc.features.dense_sift import LENGTH, grid_length, write_descriptors
from covdesc.features.filters import blur, gaussian, intensity, rows_with_margin
from covdesc.features.maps import FeatureMap, Features, slabs_of

_DIM = 7 + LENGTH
_FAINTEST = 1e-6
"""Below this a gradient is rounding error, which normalising must not blow up."""


class Sift(Features, frozen=True):
    """R, G, B, |Ix|, |Iy|, |Ixx|, |Iyy| and the 128 bins of dense SIFT, on a grid."""

    step: Annotated[int, setting("pixels between samples", 1, 64)] = 3
    sift_bin: Annotated[int, setting("side of one of SIFT's 4x4 bins, in pixels", 1, 64)] = 4
    smoothing: Annotated[float, setting("blur before SIFT, in pixels", 0, 32)] = 0.0
    faint: Annotated[float, setting("contrast at which SIFT fades to half", 0, 1)] = 0.0
    colour_gain: Annotated[float, setting("scale of R, G and B", 0, 1000)] = 1.0
    derivative_gain: Annotated[float, setting("scale of the derivatives", 0, 1000)] = 1.0

    def maps(self, media: Floats) -> Iterator[FeatureMap]:
        missing = [max(0, 3 * self.sift_bin + 1 + self.step - side) for side in media.shape[:2]]
        if any(missing):
            media = np.pad(media, [(0, missing[0]), (0, missing[1]), (0, 0)], "symmetric")
        grey = intensity(media)
        taps = gaussian(self.smoothing)
        smooth = blur(rows_with_margin(grey, 0, len(grey), len(taps) // 2), taps)
        height, width = (grid_length(side, self.step, self.sift_bin) for side in grey.shape)
        origin = 3 * self.sift_bin // 2

        def slab(rows: slice) -> Floats:
            out = np.empty((rows.stop - rows.start, width, _DIM), np.float32)
            top = rows.start * self.step

            def sampled(values: Floats, down: int = 0, right: int = 0) -> Floats:
                corner = values[top + origin + down :, origin + right :]
                return corner[:: self.step, :: self.step][: len(out), :width]

            out[..., :3] = sampled(media) * self.colour_gain
            for axis, (down, right) in enumerate([(0, 1), (1, 0)]):
                ahead, behind = sampled(grey, down, right), sampled(grey, -down, -right)
                out[..., 3 + axis] = abs(ahead - behind) * (self.derivative_gain / 2)
                out[..., 5 + axis] = abs(ahead + behind - 2 * sampled(grey)) * self.derivative_gain
            faint = max(self.faint, _FAINTEST)
            write_descriptors(smooth, top, self.step, self.sift_bin, faint, out)
            return out

        yield FeatureMap(slabs_of(slab, height, width * _DIM), _DIM, height, origin, self.step)
