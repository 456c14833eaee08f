"""The flat colours of a mask that antialiasing or JPEG has blurred, and each pixel's colour.

Pixels are RGBA in uint8, and are either opaque or (0, 0, 0, 0).
"""

from itertools import combinations

import numpy as np

from covdesc._errors import MediaError
from covdesc._simd.compiler import helper, kernel
from covdesc._types import Array, Floats, Ints

MAX_CLASSES = 64

_EDGE, _BLEND, _SMOOTH, _FLAT = range(4)
"""A blend lies between its neighbours. Smooth pixels are like their neighbours, and flat ones are
all but equal to those two away too."""
_SMOOTH_TOLERANCE, _FLAT_TOLERANCE = 12, 2
_SAME, _NEAR, _FAR = 8, 40, 72
"""Distances in RGBA: the error in a flat area, the error near an edge, and another colour."""
_LEAST_PIXELS = 16
_FEW_COLOURS = 32
_STRIP_PIXELS = 1 << 22
_REACH = 3
_GREYS = [np.array([level, level, level, 255.0]) for level in (0, 85, 170, 255)]
"""What paint on a picture blends with."""


@helper
def _gap(pixels: Array, y: int, x: int, distance: int) -> int:
    """The largest difference in any channel from the four pixels at a distance."""
    height, width, _ = pixels.shape
    up, down = max(y - distance, 0), min(y + distance, height - 1)
    left, right, gap = max(x - distance, 0), min(x + distance, width - 1), 0
    for v, u in (up, x), (down, x), (y, left), (y, right):
        for c in range(4):
            gap = max(gap, int(abs(float(pixels[y, x, c]) - float(pixels[v, u, c]))))
    return gap


@helper
def _lies_between(pixel: Array, one: Array, other: Array) -> bool:
    product, first, second = 0.0, 0.0, 0.0
    for c in range(4):
        a, b = float(one[c]) - float(pixel[c]), float(other[c]) - float(pixel[c])
        product, first, second = product + a * b, first + a * a, second + b * b
    return product < 0 and 10 * product * product > 9 * first * second


@kernel
def _classify_pixels(pixels: Array, kinds: Array) -> None:
    height, width, _ = pixels.shape
    for y in range(height):
        for x in range(width):
            gap = _gap(pixels, y, x, 1)
            if gap <= _SMOOTH_TOLERANCE:
                is_flat = max(gap, _gap(pixels, y, x, 2)) <= _FLAT_TOLERANCE
                kinds[y, x] = _FLAT if is_flat else _SMOOTH
                continue
            left, right = pixels[y, max(x - 1, 0)], pixels[y, min(x + 1, width - 1)]
            above, below = pixels[max(y - 1, 0), x], pixels[min(y + 1, height - 1), x]
            here = pixels[y, x]
            is_blend = _lies_between(here, left, right) or _lies_between(here, above, below)
            kinds[y, x] = _BLEND if is_blend else _EDGE


@helper
def _nearest(pixel: Array, colours: Ints, allowed: Array) -> tuple[int, int]:
    best, least = 0, 1 << 30
    for k in range(len(colours)):
        if allowed[k]:
            square = 0
            for c in range(4):
                square += (pixel[c] - colours[k, c]) ** 2
            if square < least:
                best, least = k, square
    return best, least


@kernel
def _snap(pixels: Array, kinds: Array, colours: Ints, allowed: Array, out: Array) -> None:
    """A blend takes the nearest colour of those around it, or it could pass for a third class."""
    height, width, _ = pixels.shape
    allowed[:] = True
    for y in range(height):
        for x in range(width):
            out[y, x], square = _nearest(pixels[y, x], colours, allowed)
            if square > _NEAR**2:
                kinds[y, x] = _BLEND
    for y in range(height):
        for x in range(width):
            if kinds[y, x] == _BLEND:
                allowed[:], count = False, 0
                for v in range(max(y - _REACH, 0), min(y + _REACH + 1, height)):
                    for u in range(max(x - _REACH, 0), min(x + _REACH + 1, width)):
                        if kinds[v, u] != _BLEND and not allowed[out[v, u]]:
                            allowed[out[v, u]], count = True, count + 1
                if count > 1:
                    out[y, x] = _nearest(pixels[y, x], colours, allowed)[0]


def _census(pixels: Array, kinds: Array) -> tuple[Floats, Ints]:
    """The distinct colours, and how many pixels of each kind have each."""
    keys, counts, pieces = np.empty(0, np.int64), np.empty(0), 1 + kinds.size // _STRIP_PIXELS
    for part, own in zip(
        np.array_split(pixels, pieces), np.array_split(kinds, pieces), strict=True
    ):
        new, more = np.unique(
            part.view("<u4")[..., 0].astype(np.int64) * 4 + own, return_counts=True
        )
        keys, places = np.unique(np.r_[keys, new], return_inverse=True)
        counts = np.asarray(np.bincount(places, np.r_[counts, more]), np.float64)
    codes, rows = np.unique(keys // 4, return_inverse=True)
    table = np.zeros((len(codes), 4), np.int64)
    table[rows, keys % 4] = counts
    return codes.astype("<u4").view(np.uint8).reshape(-1, 4).astype(np.float64), table


def _distances(colours: Floats, found: list[Floats], blends: bool = False) -> Floats:
    """From each colour to the nearest of those found or, with `blends`, to a mixture of two."""
    least = np.full(len(colours), np.inf)
    for one in found:
        least = np.minimum(least, np.linalg.norm(colours - one, axis=1))
    for one, other in combinations(found if blends else [], 2):
        share = ((colours - one) @ (other - one) / max(np.sum((other - one) ** 2), 1)).clip(0, 1)
        least = np.minimum(
            least, np.linalg.norm(colours - one - np.outer(share, other - one), axis=1)
        )
    return least


def _add_modes(colours: Floats, counts: Ints, least: float, found: list[Floats]) -> None:
    counts = counts * (_distances(colours, found) > _NEAR)
    while counts.sum() >= least and len(found) <= _FEW_COLOURS:
        mode = colours[counts.argmax()]
        near = _distances(colours, [mode]) <= _NEAR
        if counts[near].sum() >= least:
            found.append(mode)
        counts = counts * ~near


def _blurred_colours(colours: Floats, table: Ints, grounds: list[Floats]) -> list[Floats]:
    found: list[Floats] = []
    _add_modes(colours, table[:, _FLAT], min(_LEAST_PIXELS, int(table.sum())), found)
    # A thin line has no flat part, and is at its purest where it is furthest from other colours.
    peaks = table.sum(axis=1) - table[:, _BLEND]
    least = max(_LEAST_PIXELS, 0.01 * (table[:, _EDGE].sum() + table[:, _BLEND].sum()))
    while found and len(found) <= _FEW_COLOURS:
        distances = _distances(colours, [*found, *grounds], blends=True)
        if (weights := peaks * (distances > _FAR)).sum() < least:
            break
        far = np.quantile(distances, 0.95, weights=weights, method="inverted_cdf")
        found.append(colours[np.argmax(distances == far)])
    # A thin grey line also looks like a blend of black and white, but has a level crest.
    _add_modes(colours, table[:, _SMOOTH] * (np.ptp(colours[:, :3], axis=1) < _SAME), least, found)
    distances = _distances(colours, found)
    doubtful = table[(distances > _SAME) & (distances <= _NEAR), _FLAT].sum()
    if (
        not 0 < len(found) <= _FEW_COLOURS
        or doubtful > 0.02 * table[:, _FLAT].sum()
        or table[distances <= _SAME].sum() < 0.4 * table.sum()
    ):
        raise MediaError(
            f"has {len(colours):,} shades that do not fall into a few distinct colours. If it is a "
            "mask and not a photograph, save it as PNG, with one value for each class"
        )
    return found


def flat_colours(pixels: Array, lossy: bool, over_picture: bool) -> tuple[Ints, Array, bool]:
    """The colours, each pixel's index into them, and whether they are only approximate."""
    kinds = np.empty(pixels.shape[:2], np.uint8)
    _classify_pixels(pixels, kinds)
    colours, table = _census(pixels, kinds)
    solid = table[:, _BLEND] < 0.9 * table.sum(axis=1)
    has_flat_areas = (
        np.mean(table[:, _FLAT] > 0) > 0.5 and not table[:, _BLEND].sum() > table[:, _EDGE].sum()
    )
    approximate = lossy or not (len(colours) <= _FEW_COLOURS or has_flat_areas)
    if not approximate and solid.sum() > MAX_CLASSES:
        raise too_many_classes(int(solid.sum()))
    found = np.array(
        _blurred_colours(colours, table, _GREYS * over_picture) if approximate else colours[solid],
        np.int64,
    )
    if solid.all() and not approximate:
        kinds[:] = _EDGE  # Every pixel keeps its colour.
    indices = np.empty_like(kinds)
    _snap(pixels, kinds, found, np.empty(len(found), bool), indices)
    return found, indices, approximate


def too_many_classes(count: int) -> MediaError:
    return MediaError(
        f"has {count:,} values, and the limit is {MAX_CLASSES} classes. If it numbers objects, "
        "give all objects of a class one value"
    )
