"""A few good pictures that a model keeps, to show the nearest good patch beside a defect."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from covdesc._errors import InputError
from covdesc._stage import stored
from covdesc._types import Array, Arrays, Floats
from covdesc.io.pictures import LUMA
from covdesc.io.rasters import Raster
from covdesc.io.resizing import resize

type Box = tuple[int, int, int, int]
"""x, y, width and height in pixels."""

PICTURES = 4
_SIDE = 448
"""A reference has about this square's area at most."""
_SEARCH_SIDE, _LEAST_CONTEXT, _PATCH_SIDE = 24, 64, 256


def _as_bytes(values: Floats) -> Array:
    return np.asarray(np.rint(values.clip(0, 1) * 255), np.uint8)


def _reduced(raster: Raster, box: Box, side: float) -> Array:
    """A part of a picture as it is displayed, with about the area of a square of `side` at most."""
    x, y, width, height = box
    factor = min(1, side / math.sqrt(width * height))
    step = max(1, int(0.5 / factor))
    values = raster.display(
        raster.levels.to_floats(raster.pixels[y : y + height : step, x : x + width : step])
    )
    return _as_bytes(resize(values, *(max(1, round(n * factor)) for n in (height, width))))


def context_of(box: Box, shape: tuple[int, int]) -> Box:
    """A box with some of its surroundings, inside the picture."""
    side = max(_LEAST_CONTEXT, round(1.6 * max(box[2:])))
    width, height = min(side, shape[1]), min(side, shape[0])
    x = min(max(0, box[0] + (box[2] - width) // 2), shape[1] - width)
    return x, min(max(0, box[1] + (box[3] - height) // 2), shape[0] - height), width, height


def patch_of(raster: Raster, box: Box) -> Array:
    return _reduced(raster, box, _PATCH_SIDE)


def _grey(pixels: Array, height: int, width: int) -> Floats:
    values = resize(pixels, height, width)
    return np.asarray(values @ LUMA if values.shape[2] == 3 else values[..., 0], float)


@dataclass(frozen=True)
class References:
    pictures: list[Array]
    scales: Floats
    """The factor by which each was reduced."""

    @classmethod
    def of(cls, rasters: Iterable[Raster]) -> Self:
        """Large pictures take turns to give their whole, and their middle at full size."""
        pictures, scales = [], []
        for k, raster in enumerate(rasters):
            height, width = raster.shape
            box = 0, 0, width, height
            if k != 1 and height * width > (3 * _SIDE) ** 2:
                box = context_of((width // 2, height // 2, int(_SIDE / 1.6), 1), raster.shape)
            pictures.append(_reduced(raster, box, _SIDE))
            scales.append(pictures[-1].shape[1] / box[2])
        return cls(pictures, np.array(scales))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        scales = stored(arrays, "reference_scales", np.float64, None)
        pictures = [
            stored(arrays, f"reference{k}", np.uint8, None, None, None) for k in range(len(scales))
        ]
        if not all(
            p.size and p.shape[2] in (1, 3) and 0 < s <= 1
            for p, s in zip(pictures, scales, strict=True)
        ):
            raise InputError("its reference pictures are malformed")
        return cls(pictures, scales)

    def as_arrays(self) -> Arrays:
        return {"reference_scales": self.scales} | {
            f"reference{k}": p for k, p in enumerate(self.pictures)
        }

    def nearest(self, patch: Array, box: Box) -> Array | None:
        """The part of a reference of the size of `box` whose pattern is most like `patch`."""
        from scipy.signal import fftconvolve

        best: tuple[float, Array | None] = math.inf, None
        for picture, scale in zip(self.pictures, self.scales.tolist(), strict=True):
            width, height = (max(1, round(n * scale)) for n in box[2:])
            if height > 1.1 * len(picture) or width > 1.1 * picture.shape[1]:
                continue
            factor = min(1, _SEARCH_SIDE / max(height, width))
            scene = _grey(picture, *(max(1, round(n * factor)) for n in picture.shape[:2]))
            query = _grey(
                patch,
                *(
                    min(max(1, round(n * factor)), m)
                    for n, m in zip((height, width), scene.shape, strict=True)
                ),
            )
            query *= (mean := query.mean() + 1) ** -1
            sums, squares, products = (
                fftconvolve(a, b, "valid") / query.size
                for a, b in (
                    (scene, np.ones(query.shape)),
                    (scene**2, np.ones(query.shape)),
                    (scene, query[::-1, ::-1]),
                )
            )
            # Patterns are compared at equal exposure, and a like exposure only breaks ties.
            errors = squares / (sums + 1) ** 2 - 2 * products / (sums + 1) + np.square(query).mean()
            errors += 0.02 * np.log((sums.clip(0) + 1) / mean) ** 2
            y, x = (round(k / factor) for k in np.unravel_index(errors.argmin(), errors.shape))
            # A reference that is too coarse to show this patch is the last resort.
            if (error := errors.min() + (max(height, width) < _SEARCH_SIDE)) < best[0]:
                best = error, picture[y : y + height, x : x + width]
        return (
            None
            if best[1] is None
            else _as_bytes(resize(best[1], len(patch), patch.shape[1], 1 / 255))
        )
