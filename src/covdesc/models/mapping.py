"""Which class is where in a picture, from overlapping windows.

The picture is cut into cells, and a window is a square of them. Where the features allow, each
cell's moments are summed once and shared by all windows over it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from msgspec.structs import replace

from covdesc._errors import InputError
from covdesc._runtime.pool import imap, serial_blas
from covdesc._runtime.progress import track
from covdesc._types import Array, Floats, Ints
from covdesc.data.items import Item
from covdesc.encoding.descriptors import Descriptors
from covdesc.encoding.encoder import encode
from covdesc.features.maps import FeatureMap, Pooling
from covdesc.media.pictures import Pictures
from covdesc.media.resizing import rescale, resize
from covdesc.media.sources import naming
from covdesc.models.model import Model
from covdesc.regions.grids import Regions
from covdesc.regions.pyramid import Pyramid, equal_parts, grid_moments
from covdesc.spd._stack import Stack

_CELLS_A_WINDOW = 5
_MOST_CELLS = 2500
_USUAL_WINDOW, _LEAST_WINDOW = 100, 16

Window = tuple[slice, slice]
"""In cells."""
Source = Callable[[Window], Iterator[tuple[Stack, Pooling]]]


@dataclass(frozen=True)
class LabelMap:
    """`labels` has the picture's height and width, and indexes `classes`."""

    labels: Ints
    classes: Array
    picture: Floats

    def shares(self) -> dict[object, float]:
        """The share of the picture that each class covers, largest first, where it is not 0."""
        counts = np.bincount(self.labels.ravel()) / self.labels.size
        return {self.classes.item(k): float(counts[k]) for k in np.argsort(-counts) if counts[k]}


def _samples(window: Window, cells: tuple[int, ...], shape: tuple[int, ...]) -> Window:
    parts = (
        equal_parts(length, count)[w]
        for w, count, length in zip(window, cells, shape, strict=False)
    )
    down, across = (slice(part[0][0], part[-1][1]) for part in parts)
    return down, across


def _shared(regions: Regions, features: FeatureMap, cells: tuple[int, int]) -> Source:
    if (within := features.within) is not None:

        def afresh(window: Window) -> Iterator[tuple[Stack, Pooling]]:
            part = within(*_samples(window, cells, features.shape))
            return ((stack, part.pooling) for stack in regions.stacks(part))

        return afresh
    moments = grid_moments(features, *cells)

    def summed(window: Window) -> Iterator[tuple[Stack, Pooling]]:
        yield regions.stack(moments[window].sum(axis=(0, 1))[None], features.dim), features.pooling

    return summed


def _window_scores(model: Model, picture: Floats, cells: tuple[int, int], span: int) -> Floats:
    """Each cell's mean probabilities over the windows that cover it, weighted to their middles."""
    recipe = model.recipe

    def cropped(window: Window) -> Iterator[tuple[Stack, Pooling]]:
        return recipe.regions_of(
            np.ascontiguousarray(picture[_samples(window, cells, picture.shape)])
        )

    sources: list[Source] = [cropped]
    if (
        recipe.features.is_local
        and isinstance(recipe.regions, Pyramid)
        and recipe.regions.levels == 1
    ):
        sources = list(
            imap(partial(_shared, recipe.regions, cells=cells), recipe.features.maps(picture))
        )

    def answer(window: Window) -> Floats:
        (parts,) = encode(
            [model.describer.coder], (found for source in sources for found in source(window))
        )
        return np.asarray(model.machine.probabilities(Descriptors.of_one(parts))[0])

    sides = [min(span, count) for count in cells]
    axes = (
        [slice(i, i + side) for i in range(count - side + 1)]
        for side, count in zip(sides, cells, strict=True)
    )
    windows: list[Window] = [(down, across) for down, across in product(*axes)]
    taper = np.outer(*(np.hanning(side + 2)[1:-1] for side in sides))[..., None]
    sums, weights = np.zeros((*cells, len(model.classes))), np.zeros((*cells, 1))
    for window, chances in zip(
        windows, track(imap(answer, windows), "Mapping", len(windows)), strict=True
    ):
        sums[window] += taper * chances
        weights[window] += taper
    return sums / weights


def map_picture(model: Model, item: Item, window: int | None, scale: float | None) -> LabelMap:
    if not isinstance(reader := model.recipe.reader, Pictures):
        raise InputError("only a model of pictures can draw a map")
    model.recipe.features.settled()
    with naming(item.name):
        whole = replace(reader, max_side=0).read(item.source)
    reduction = min(1.0, (reader.max_side or np.inf) / max(model.summary.typical_shape))
    scale = reduction if scale is None else scale
    if not 0 < scale <= 4:
        raise InputError(f"the scale must be above 0 and at most 4, not {scale}")
    usual = min(_USUAL_WINDOW, min(model.summary.typical_shape) * reduction)
    side = max(usual, _LEAST_WINDOW) if window is None else window * scale
    if side < _LEAST_WINDOW:
        raise InputError(f"the window must be at least {_LEAST_WINDOW / scale:.0f} pixels")
    picture = rescale(whole, scale)
    windows = picture[..., 0].size / side**2
    if windows > _MOST_CELLS:
        raise InputError(
            f"{item.name} holds over {_MOST_CELLS} windows; widen the window, or lower the scale"
        )
    span = min(_CELLS_A_WINDOW, int((_MOST_CELLS / windows) ** 0.5))
    rows, columns = (max(1, round(length * span / side)) for length in picture.shape[:2])
    with serial_blas:
        scores = _window_scores(model, picture, (rows, columns), span)
    labels, best = (
        np.zeros(whole.shape[:2], np.int32),
        np.full(whole.shape[:2], -np.inf, np.float32),
    )
    for k in np.unique(scores.argmax(axis=2)):
        plane = resize(scores[..., k, None], len(whole), whole.shape[1])[..., 0]
        labels[plane > best], best = k, np.maximum(best, plane)
    return LabelMap(labels, model.classes, whole)
