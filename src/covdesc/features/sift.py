"""The 135 channels of Faraki's eq. 12."""

from collections.abc import Iterator
from typing import Annotated

from covdesc._stage import setting
from covdesc._types import Floats
from covdesc.features import basic
from covdesc.features.base import FeatureMap, Features, LazyRows, SampleGrid
from covdesc.features.colour import intensity
from covdesc.features.dense_sift import LENGTH, grid_length, write_descriptors
from covdesc.io.resizing import mirror_padded

_DIM = basic.DIM + LENGTH
_Bin = Annotated[int, setting("", 1, 64)]
_LEAST_GRADIENT = 1e-6
"""Below this a gradient is rounding error, which normalising must not blow up."""


class Sift(Features, frozen=True):
    """R, G, B, |Ix|, |Iy|, |Ixx|, |Iyy| and the 128 bins of dense SIFT, on a grid."""

    step: Annotated[int, setting("pixels between samples", 1, 64)] = 3
    sift_bins: Annotated[
        tuple[_Bin, ...], setting("sides of SIFT's bins in pixels; a feature map for each", count=8)
    ] = (1, 3, 6)
    colour_gain: Annotated[float, setting("scale of R, G and B", 0, 1000)] = 6.0

    def feature_maps(self, media: Floats) -> Iterator[FeatureMap]:
        least = 3 * max(self.sift_bins) + 1 + self.step
        picture = mirror_padded(media, least, least)
        with_margin = intensity(picture, margin=1)
        grey = with_margin[1:-1, 1:-1].copy()

        def at_scale(bin_size: int) -> FeatureMap:
            height, width = (grid_length(side, self.step, bin_size) for side in grey.shape)
            centre = 3 * bin_size // 2

            def write(rows: slice, out: Floats) -> None:
                top = rows.start * self.step
                basic.write_basic(picture, with_margin, top + centre, centre, self.step, out)
                out[..., :3] *= self.colour_gain
                write_descriptors(grey, top, self.step, bin_size, _LEAST_GRADIENT, out)

            corner = centre + (1 - self.step) / 2
            grid = SampleGrid((corner, corner), (self.step, self.step))
            rows = LazyRows(write, (height, width, _DIM))
            return FeatureMap(rows, _DIM, height, grid.unpadded(picture.shape, media.shape))

        return map(at_scale, self.sift_bins)
