"""The seven channels that both papers start from: R, G, B, |Ix|, |Iy|, |Ixx| and |Iyy|."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from covdesc._simd.compiler import kernel
from covdesc._simd.pointers import pointer
from covdesc._types import Floats
from covdesc.features.base import FeatureMap, Features, LazyRows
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


def write_basic_rows(picture: Floats, rows: slice, out: Floats) -> None:
    """Fill the first channels of `out` for some whole rows."""
    first = max(rows.start - 1, 0)
    piece = picture[first : rows.stop + 1]
    write_basic(piece, intensity(piece, margin=1), rows.start - first, 0, 1, out)


class Basic(Features, frozen=True):
    """At every pixel, by central differences of the intensity."""

    def feature_maps(self, media: Floats) -> Iterator[FeatureMap]:
        height, width, _ = media.shape
        yield FeatureMap(
            LazyRows(partial(write_basic_rows, media), (height, width, DIM)), DIM, height
        )
