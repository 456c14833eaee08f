"""Which class is where in a picture.

The picture is cut into cells, and a window is a square of them. Windows of several sizes vote, and
those most like a training picture count far the most: so a cell goes by a large window that holds
one material, and not by one across a border. Where the features allow, each cell's moments are
summed once and shared by all windows over it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise

import numpy as np
from msgspec.structs import replace

from covdesc._errors import InputError
from covdesc._runtime.pool import imap, serial_blas, spans
from covdesc._runtime.progress import track
from covdesc._simd.lanes import WIDTH
from covdesc._types import Array, Floats, Ints
from covdesc.data.items import Item
from covdesc.encoding.descriptors import Descriptors
from covdesc.encoding.encoder import encode
from covdesc.features.maps import FeatureMap, Pooling
from covdesc.media.pictures import Pictures
from covdesc.media.resizing import reduction, rescale, resize
from covdesc.media.sources import naming
from covdesc.models.model import Model
from covdesc.models.recipe import Recipe
from covdesc.regions.grids import Regions
from covdesc.regions.pyramid import Pyramid, equal_parts, grid_moments
from covdesc.spd._spectral import logarithms
from covdesc.spd._stack import Stack

_SPANS = (8, 6, 4)
"""Sides of the windows, in cells."""
_MOST_CELLS = 2500
_USUAL_WINDOW, _LEAST_WINDOW = 144, 16
_DISTRUST = 24
"""A window's vote falls with this power of its novelty."""

Window = tuple[slice, slice]
"""In cells."""
Found = list[tuple[Stack, Pooling]]
Source = Callable[[list[Window]], list[Found]]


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

        def afresh(window: Window) -> Found:
            part = within(*_samples(window, cells, features.shape))
            return [(stack, part.pooling) for stack in regions.stacks(part)]

        return lambda windows: list(map(afresh, windows))
    table = np.pad(grid_moments(features, *cells), [(1, 0), (1, 0), (0, 0)])
    for axis in table, table.swapaxes(0, 1):
        for before, line in pairwise(axis):
            line += before

    def summed(windows: list[Window]) -> list[Found]:
        top, bottom, left, right = np.transpose(
            [(y.start, y.stop, x.start, x.stop) for y, x in windows]
        )
        moments = table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]
        stack = regions.stack(moments, features.dim)
        logarithms(stack)  # Taken together they fill the lanes, and each slice keeps its own.
        return [[(stack[i : i + 1], features.pooling)] for i in range(len(stack))]

    return summed


def _sources(recipe: Recipe, picture: Floats, cells: tuple[int, int]) -> list[Source]:
    if (
        recipe.features.is_local
        and isinstance(recipe.regions, Pyramid)
        and recipe.regions.levels == 1
    ):
        return list(
            imap(partial(_shared, recipe.regions, cells=cells), recipe.features.maps(picture))
        )

    def cropped(window: Window) -> Found:
        return list(recipe.regions_of(picture[_samples(window, cells, picture.shape)].copy()))

    return [lambda windows: list(map(cropped, windows))]


def _windows(cells: tuple[int, int], sides: list[int]) -> list[Window]:
    found: list[Window] = []
    for height, width in dict.fromkeys((min(s, cells[0]), min(s, cells[1])) for s in sides):
        corners = np.ndindex(cells[0] - height + 1, cells[1] - width + 1)
        found += [(slice(y, y + height), slice(x, x + width)) for y, x in corners]
    return found


def _cell_probabilities(
    model: Model, picture: Floats, cells: tuple[int, int], sides: list[int]
) -> Floats:
    sources, windows = _sources(model.recipe, picture, cells), _windows(cells, sides)

    def answers(batch: list[Window]) -> list[tuple[Window, Floats, float]]:
        regions = zip(*(source(batch) for source in sources), strict=True)
        each = [
            Descriptors.of_one(encode([model.describer.coder], chain(*found))[0])
            for found in regions
        ]
        chances, novelty = model.machine.answers(
            Descriptors(np.vstack([d.values for d in each]), each[0].parts)
        )
        return list(zip(batch, chances, novelty.tolist(), strict=True))

    votes, batches = (
        np.zeros((*cells, len(model.classes))),
        (windows[part] for part in spans(len(windows), WIDTH)),
    )
    for window, chances, novelty in track(
        chain.from_iterable(imap(answers, batches)), "Mapping", len(windows)
    ):
        votes[window] += chances * np.clip(novelty, 1e-3, 1e3) ** -_DISTRUST
    return np.asarray(votes / votes.sum(axis=2, keepdims=True))


def map_picture(model: Model, item: Item, window: int | None, scale: float | None) -> LabelMap:
    if not isinstance(reader := model.recipe.reader, Pictures):
        raise InputError("only a model of pictures can draw a map")
    model.recipe.features.settled()
    with naming(item.name):
        whole = replace(reader, max_side=0).read(item.source)
    as_trained = reduction(model.summary.typical_shape, reader.max_side)
    scale = as_trained if scale is None else scale
    if not 0 < scale <= 4:
        raise InputError(f"the scale must be above 0 and at most 4, not {scale}")
    usual = min(_USUAL_WINDOW, min(model.summary.typical_shape) * as_trained)
    side = max(usual, _LEAST_WINDOW) if window is None else window * scale
    if side < _LEAST_WINDOW:
        raise InputError(f"the window must be at least {_LEAST_WINDOW / scale:.0f} pixels")
    picture = rescale(whole, scale)
    windows = picture[..., 0].size / side**2
    if windows > _MOST_CELLS:
        raise InputError(
            f"{item.name} holds over {_MOST_CELLS} windows; widen the window, or lower the scale"
        )
    span = min(_SPANS[0], int((_MOST_CELLS / windows) ** 0.5))
    rows, columns = (max(1, round(length * span / side)) for length in picture.shape[:2])
    with serial_blas:
        scores = _cell_probabilities(
            model, picture, (rows, columns), [max(1, s * span // _SPANS[0]) for s in _SPANS]
        )
    labels, best = (
        np.zeros(whole.shape[:2], np.int32),
        np.full(whole.shape[:2], -np.inf, np.float32),
    )
    for k in np.unique(scores.argmax(axis=2)):
        plane = resize(scores[..., k, None], len(whole), whole.shape[1])[..., 0]
        labels[plane > best], best = k, np.maximum(best, plane)
    return LabelMap(labels, model.classes, whole)
