"""Which class is where in a picture.

The picture is cut into superpixels, which are merged hierarchically. The model classifies a window
inside each merged region as a picture by itself, so its neighbours do not affect it. A window's
vote falls steeply with its novelty, so a superpixel takes the label of a window that holds enough
of one material, and not that of one across a border.
"""

import math
from functools import partial

import numpy as np
from msgspec.structs import replace

from covdesc._errors import InputError
from covdesc._runtime.pool import imap, serial_blas
from covdesc._runtime.progress import track
from covdesc._types import Floats, Ints
from covdesc.data.items import Item
from covdesc.features.filters import blurred
from covdesc.features.local import STRIDE
from covdesc.io.pictures import Pictures
from covdesc.io.resizing import rescale, resize
from covdesc.io.sources import naming
from covdesc.regions.merging import inner_window, merged
from covdesc.regions.segments import Segments, segment
from covdesc.tasks.classify.model import Model
from covdesc.tasks.label_map import LabelMap

_USUAL_WINDOW, _LEAST_WINDOW = 192, 16
_MOST_WINDOWS = 2500
_SEGMENTS_ACROSS, _LEAST_SEGMENT = 3, 4
"""Segments along a window's side, and samples along a segment's."""
_INSET = 1.0
"""Samples that are left off each side of a window, where the border may lie."""
_NOVELTY_EXPONENT = 8
"""A window's vote falls with this power of its novelty, and with its side."""
_LEAST_SHARE = 0.03
"""The share of a region's vote that a member gets even if it lies outside the window."""
_LARGEST_REGION = 2
"""In the area of a window."""


def _in_pixels(part: slice, samples: int, pixels: int) -> slice:
    inset = min(_INSET, (part.stop - part.start) / 4)
    start, stop = part.start + inset * (part.start > 0), part.stop - inset * (part.stop < samples)
    return slice(int(start * pixels / samples), math.ceil(stop * pixels / samples))


def _votes(
    model: Model, enlargement: float, picture: Floats, segments: Segments, members: list[int]
) -> Floats:
    """A region's votes, by member and class, weighted by each member's overlap with its window."""
    window, numbers = inner_window(segments, members), segments.numbers
    down, across = map(_in_pixels, window, numbers.shape, picture.shape)
    crop = rescale(picture[down, across], enlargement)
    # With class-wise thresholds, a varied class would claim every window that resembles none.
    answers = model.head.answers(model.describer.of_media(crop), by_class=False)
    weight = np.clip(answers.novelty.item(), 1e-3, 1e3) ** -_NOVELTY_EXPONENT / math.sqrt(crop.size)
    inside = np.array([np.count_nonzero(numbers[window] == member) for member in members])
    return np.outer(
        weight * (inside / segments.sizes[members] + _LEAST_SHARE), answers.probabilities
    )


def _sample_labels(model: Model, enlargement: float, picture: Floats, window: float) -> Ints:
    factor = min(1, _USUAL_WINDOW / window)
    side = window * factor / STRIDE
    segments = segment(rescale(picture, factor), max(_LEAST_SEGMENT, side / _SEGMENTS_ACROSS))
    regions = merged(segments, _LARGEST_REGION * side**2)
    ballots = track(
        imap(partial(_votes, model, enlargement, picture, segments), regions),
        "Mapping",
        len(regions),
    )
    votes = np.zeros((len(segments.windows), len(model.classes)))
    for members, more in zip(regions, ballots, strict=True):
        votes[members] += more
    return np.asarray(votes.argmax(axis=1)[segments.numbers])


def _enlarged(labels: Ints, height: int, width: int) -> Ints:
    """The labels at a new size, with smooth borders."""
    out, best = np.zeros((height, width), np.int32), np.zeros((height, width), np.float32)
    for label in np.unique(labels):
        presence = blurred(np.where(labels == label, 1.0, 0.0), 2.0)
        plane = resize(presence[..., None], height, width)[..., 0]
        out[plane > best] = label
        np.maximum(best, plane, out=best)
    return out


def map_picture(model: Model, item: Item, window: int | None, scale: float | None) -> LabelMap:
    if not isinstance(reader := model.recipe.reader, Pictures):
        raise InputError("only a model of pictures can draw a label map")
    model.recipe.check_weights()
    with naming(item.name):
        whole = replace(reader, max_side=0, scale=1.0).read(item.source)
    factor = reader.reduction(model.summary.typical_shape)
    as_trained, enlargement = min(1, factor), max(1, factor)
    scale = as_trained if scale is None else scale
    if not 0 < scale <= 4:
        raise InputError(f"the scale must be above 0 and at most 4, not {scale}")
    usual = min(_USUAL_WINDOW, min(model.summary.typical_shape) * as_trained)
    side = max(usual, _LEAST_WINDOW) if window is None else window * scale
    if side < _LEAST_WINDOW:
        raise InputError(f"the window must be at least {_LEAST_WINDOW / scale:.0f} pixels")
    picture = rescale(whole, scale)
    if picture[..., 0].size > _MOST_WINDOWS * side**2:
        raise InputError(
            f"{item.name} holds over {_MOST_WINDOWS} windows; widen the window, or lower the scale"
        )
    with serial_blas:
        labels = _sample_labels(model, enlargement, picture, side)
    return LabelMap(_enlarged(labels, *whole.shape[:2]), model.classes, whole)
