"""Descriptors of a bounded sample of the training pictures, before and after augmentation."""

from collections.abc import Collection
from functools import cache, partial

import numpy as np

from covdesc._runtime.cluster import spread
from covdesc._runtime.progress import track
from covdesc._types import Floats
from covdesc.data.index import DatasetIndex
from covdesc.data.items import Item
from covdesc.encoding.descriptors import Descriptors, Part
from covdesc.extraction.describing import Describer
from covdesc.features.augmentation import AUGMENTATIONS, Augmentation, Change
from covdesc.heads.base import Copies
from covdesc.io.pictures import Pictures
from covdesc.io.resizing import rescale

_MAX_ITEMS, _COPIES_PER_ITEM = 80, 4
_MAX_SIDE = 288
"""A change moves the descriptor of a central crop much as it moves that of the whole."""

type KnownCopies = dict[tuple[str | None, int], list[Descriptors]]
"""By the describer's cache key and the original's content key, so that folds can share them."""


def _augmentations(key: int) -> list[tuple[Change, Augmentation]]:
    return [AUGMENTATIONS[(key + n) % len(AUGMENTATIONS)] for n in range(_COPIES_PER_ITEM)]


def _central_crop(picture: Floats) -> Floats:
    top, left = (max(0, side - _MAX_SIDE) // 2 for side in picture.shape[:2])
    return np.ascontiguousarray(picture[top : top + _MAX_SIDE, left : left + _MAX_SIDE])


def _describe(
    describer: Describer, reader: Pictures, seed: int, job: tuple[Item, int]
) -> list[Descriptors]:
    """The crop and then its copies. A camera changes its own pixels, so enlargement comes last."""
    item, key = job
    whole = cache(lambda: reader.without_enlargement().read(item.source))

    def variant(number: int) -> Floats:
        picture, rng = _central_crop(whole()), np.random.default_rng([seed, key, number])
        picture = _augmentations(key)[number - 1][1](picture, rng) if number else picture
        scale = reader.reduction(whole().shape)
        return rescale(picture, scale) if scale > 1 else picture

    return [
        describer.of_variant(item, f"copy {seed} {number}", partial(variant, number))
        for number in range(1 + _COPIES_PER_ITEM)
    ]


def augmented_copies(
    describer: Describer, data: DatasetIndex, seed: int, known: KnownCopies, parts: Collection[Part]
) -> Copies | None:
    """Their descriptors have at least these parts. None if the items are not pictures."""
    if not isinstance(reader := describer.recipe.reader, Pictures):
        return None
    describer = describer.limited_to(parts)
    name, known = describer.cache_key, known if describer.cache_key else {}
    # The index is ordered by a digest of the content, so its start is a random sample.
    sample = list(zip(data.items[:_MAX_ITEMS], data.keys().tolist(), strict=False))
    jobs = [(item, key) for item, key in sample if (name, key) not in known]
    described = spread(partial(_describe, describer, reader, seed), jobs)
    for (_, key), found in zip(jobs, track(described, "Augmenting", len(jobs)), strict=True):
        known[name, key] = found
    variants = [known[name, key] for _, key in sample]
    return Copies(
        Descriptors.joined([found[0] for found in variants for _ in found[1:]]),
        Descriptors.joined([copy for found in variants for copy in found[1:]]),
        np.array([change for _, key in sample for change, _ in _augmentations(key)]),
    )
