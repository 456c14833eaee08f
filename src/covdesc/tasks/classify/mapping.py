"""Which class is where in a picture, by a model that was trained on whole pictures.

The model classifies uniform windows of a few sizes. The most familiar ones label their pixels, as
strokes would, and a pixel classifier that is trained on this picture alone draws the borders.
This is done twice, since the first map shows where larger windows fit.
"""

import math

import numpy as np
from PIL import Image, ImageFilter

from covdesc._errors import InputError
from covdesc._runtime.pool import for_each, serial_blas, spans
from covdesc._stage import AUTO
from covdesc._types import Array, Floats, Ints
from covdesc.data.items import Item
from covdesc.data.pixel_labels import UNLABELLED, PixelLabels, histogram
from covdesc.extraction.dense import DenseExtractor
from covdesc.extraction.recipe import make_dense_recipe
from covdesc.features.jets import Components
from covdesc.io.pictures import Pictures
from covdesc.io.rasters import Raster
from covdesc.io.resizing import nearest, rescale
from covdesc.io.sources import naming
from covdesc.tasks.classify.model import Model
from covdesc.tasks.classify.windows import Judged, inscribed_windows, judge, uniform_windows
from covdesc.tasks.maps.label_map import LabelMap
from covdesc.tasks.maps.pixels import PixelClassifier
from covdesc.tasks.maps.sampling import PixelSampler

_USUAL_WINDOW, _LEAST_WINDOW = 192, 16
_SIZES = (0.8, 0.6, 0.45, 0.3)
_NOVELTY_EXPONENT = 8
"""A window's weight falls with this power of its novelty, and with its side."""
_CONFLICT = 0.03
"""A window is dropped if weightier ones of other classes cover more than this share of it."""
_INSET, _SMOOTHING, _CELL = 0.03, 0.06, 1 / 16
"""As shares of a side: a window's unlabelled rim, the blur of the borders, and the seeds' grid."""
_SEED_PIXELS = 6000
_STRIP_PIXELS = 1 << 22


def _seeds(judged: Judged, shape: tuple[int, int], cell: float) -> tuple[Array, Ints, Floats]:
    """Labels on a coarse grid, the classes that they index, and each class's mean probability.

    A window across a border resembles no training picture, so those on either side overrule it.
    """
    cells = [math.ceil(side / cell) for side in shape]
    sides = judged.boxes[:, 2:] - judged.boxes[:, :2]
    classes, probabilities = judged.probabilities.argmax(axis=1), judged.probabilities.max(axis=1)
    familiarity = judged.novelty.clip(1e-3, 1e3) ** -_NOVELTY_EXPONENT
    weights = probabilities * familiarity / np.sqrt(sides.prod(axis=1))
    per_pixel, inset = np.tile(np.divide(cells, shape), 2), _INSET * np.hstack([sides, -sides])
    boxes, cores = (
        np.rint(b * per_pixel).astype(int) for b in (judged.boxes, judged.boxes + inset)
    )
    claimed, seeds = np.full((2, *cells), UNLABELLED, np.uint8)
    numbers: dict[int, int] = {}
    kept = np.zeros(len(classes), bool)
    for k in np.argsort(-weights, kind="stable"):
        window, core = (
            np.s_[top:bottom, left:right] for top, left, bottom, right in (boxes[k], cores[k])
        )
        number, own = numbers.get(classes[k], len(numbers)), claimed[window]
        if number < UNLABELLED and np.mean((own != UNLABELLED) & (own != number)) <= _CONFLICT:
            seeds[core][claimed[core] == UNLABELLED] = number
            own[own == UNLABELLED], numbers[classes[k]], kept[k] = number, number, True
    means = [probabilities[kept & (classes == label)].mean() for label in numbers]
    return seeds, np.array(list(numbers)), np.array(means)


def _smoothed(
    labels: Array, levels: Array, gains: Floats, radius: float, shape: tuple[int, int]
) -> tuple[Array, Array]:
    """The labels after a weighted vote among neighbours, and their confidence, at a new size."""
    out, confidence = np.zeros(shape, np.uint8), np.zeros(shape, np.uint8)
    ratio, margin = len(labels) / shape[0], math.ceil(3 * radius + len(labels) / shape[0]) + 4

    def fill(rows: slice) -> None:
        top = rows.start * ratio
        bottom = min(rows.stop * ratio, len(labels))
        best = confidence[rows]
        near = slice(max(0, int(top) - margin), int(bottom) + margin)
        box = 0, top - near.start, labels.shape[1], bottom - near.start
        for label in np.flatnonzero(histogram(labels[near])).tolist():
            own = Image.fromarray(levels[near] * (labels[near] == label))
            own = own.filter(ImageFilter.GaussianBlur(radius))
            plane = np.asarray(own.resize(best.shape[::-1], Image.Resampling.BILINEAR, box))
            np.copyto(out[rows], label, where=plane > best)
            np.maximum(best, plane, out=best)
        best[:] = best * gains.astype(np.float32)[out[rows]]

    for_each(fill, spans(shape[0], max(4 * margin, _STRIP_PIXELS // shape[1])))
    return out, confidence


def _label_map(model: Model, whole: Raster, scale: float, step: int, side: float) -> LabelMap:
    """`scale` and the windows' `side` are for the picture as it is, reduced by `step`."""
    raster = whole
    if step > 1:
        colours, gain = whole.levels.colours(whole.pixels)
        raster = Raster(rescale(colours, 1 / step, gain))
    side = min(side, max(*raster.shape, _LEAST_WINDOW))
    extractor = DenseExtractor(make_dense_recipe(AUTO), Components.learn([raster.overview()]))
    sides = [side * size for size in _SIZES if side * size >= _LEAST_WINDOW] or [side]
    sampler = PixelSampler(extractor, False, 0, _SEED_PIXELS, augment=False)

    def draw(judged: Judged, shape: tuple[int, int]) -> tuple[Array, Array, Ints]:
        seeds, present, probabilities = _seeds(judged, raster.shape, _CELL * side)
        if len(present) == 1:
            levels = np.full(shape, int(255 * probabilities[0]), np.uint8)
            return np.zeros(shape, np.uint8), levels, present
        strokes = [PixelLabels.of(nearest(seeds, *raster.shape))]
        samples = sampler.sample(lambda _: raster, strokes, len(present))
        found = PixelClassifier.fit(extractor, samples, 0)[0].label(raster)
        return *_smoothed(*found, probabilities, _SMOOTHING * side, shape), present

    judged = judge(model, raster, scale, uniform_windows(extractor, raster, sides))
    height, width = (math.ceil(length / max(2, _CELL * side / 2)) for length in raster.shape)
    draft = draw(judged, (height, width))[0]
    if len(boxes := inscribed_windows(draft, raster.shape, min(sides), side)):
        judged = judged.joined(judge(model, raster, scale, boxes))
    labels, levels, present = draw(judged, whole.shape)
    indices = present.astype(np.min_scalar_type(len(model.classes) - 1))
    return LabelMap(indices[labels], model.classes, whole, levels)


def map_picture(model: Model, item: Item, window: int | None, scale: float | None) -> LabelMap:
    if not isinstance(reader := model.recipe.reader, Pictures):
        raise InputError("only a model of pictures can draw a label map")
    model.recipe.check_weights()
    factor = reader.reduction(model.summary.typical_shape)
    as_trained, enlargement = min(1, factor), max(1, factor)
    scale = as_trained if scale is None else scale
    if not 0 < scale <= 4:
        raise InputError(f"the scale must be above 0 and at most 4, not {scale}")
    usual = min(_USUAL_WINDOW, min(model.summary.typical_shape) * as_trained)
    side = max(usual, _LEAST_WINDOW) if window is None else window * scale
    if side < _LEAST_WINDOW:
        raise InputError(f"the window must be at least {_LEAST_WINDOW / scale:.0f} pixels")
    with naming(item.name):
        pixels = reader.pixels(item.source)
        whole = Raster(pixels, reader.levels(pixels))
    # The pixel classifier's windows are of a fixed size, so a large texture is reduced for it.
    step = max(1, int(1 / scale))
    with serial_blas:
        return _label_map(model, whole, scale * step * enlargement, step, side / scale / step)
