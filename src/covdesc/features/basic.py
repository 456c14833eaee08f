"""The seven channels that both papers start from: R, G, B, |Ix|, |Iy|, |Ixx| and |Iyy|."""

from collections.abc import Iterator

import numpy as np

from covdesc._simd.compiler import kernel
from covdesc._simd.pointers import pointer
from covdesc._types import Floats
from covdesc.features.base import FeatureMap, Features, slabs_of
from covdesc.features.colour import intensity

DIM = 7


@kernel
def write_basic(picture: Floats, grey: Floats, top: int, left: int, step: int, out: Floats) -> None:
    """Fill the first channels of `out` from (left, top) on. `grey` has a margin of one pixel."""
    down, half = grey.shape[1], np.float32(0.5)
    for r in range(out.shape[0]):
        colours, greys = pointer(picture[top + r * step], 1), pointer(grey[top + r * step + 1], 1)
        for c in range(out.shape[1]):
            x, target = left + c * step, pointer(out[r, c], 1)
            here, before, after = greys[x + 1], greys[x], greys[x + 2]
            above, below = greys[x + 1 - down], greys[x + 1 + down]
            target[0], target[1], target[2] = colours[3 * x], colours[3 * x + 1], colours[3 * x + 2]
            target[3], target[4] = half * abs(after - before), half * abs(below - above)
            target[5] = abs(after + before - here - here)
            target[6] = abs(below + above - here - here)


class Basic(Features, frozen=True):
    """At every pixel, by central differences of the intensity."""

    def maps(self, media: Floats) -> Iterator[FeatureMap]:
        grey, (height, width, _) = intensity(media, margin=1), media.shape

        def slab(rows: slice) -> Floats:
            out = np.empty((rows.stop - rows.start, width, DIM), np.float32)
            write_basic(media, grey, rows.start, 0, 1, out)
            return out

        yield FeatureMap(slabs_of(slab, height, width * DIM), DIM, height)
