"""From items to descriptors: the unit of work for threads, the cache and the cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import tee
from typing import Any

import numpy as np

from covdesc._errors import InputError, MediaError
from covdesc._runtime.cache import cached, digest_of_arrays
from covdesc._runtime.cluster import spread
from covdesc._runtime.memory import check_fits
from covdesc._runtime.pool import serial_blas
from covdesc._runtime.progress import track
from covdesc._runtime.spill import SpooledRows, check_disk_fits
from covdesc._types import Arrays
from covdesc.data.items import Item
from covdesc.encoding.descriptors import Descriptors
from covdesc.encoding.encoder import Coder, encode
from covdesc.encoding.store import DescriptorStore
from covdesc.extraction.recipe import Recipe
from covdesc.io.contrast import ContrastMeter


@dataclass(frozen=True, eq=False)
class Describer:
    """A recipe with what its encoder learnt. Calling it is pure, and it can be pickled."""

    recipe: Recipe
    learnt: Arrays

    def __reduce__(self) -> tuple[type, tuple[Recipe, Arrays]]:
        return Describer, (self.recipe, self.learnt)

    @cached_property
    def coder(self) -> Coder:
        return self.recipe.encoder.coder(self.learnt)

    @cached_property
    def cache_key(self) -> str | None:
        return self.recipe.cache_key(f"descriptor {digest_of_arrays(self.learnt)}")

    def of_media(self, media: Any) -> Descriptors:
        """The descriptor of what the reader returned."""
        with serial_blas:
            return _as_descriptor(_encode(self.recipe, [self.coder], media)[0])

    def __call__(self, item: Item) -> Descriptors | MediaError:
        try:
            return _describe_by_all([self], item)[0]
        except MediaError as fault:
            return fault

    def each(self, items: Iterable[Item]) -> Iterator[tuple[Item, Descriptors | MediaError]]:
        """Descriptors or faults, in order and in bounded memory."""
        ours, theirs = tee(items)
        return ((next(ours), found) for found in spread(self, theirs))

    def all(self, items: Sequence[Item]) -> Descriptors:
        """The first fault is raised."""

        def check(size: int) -> None:
            advice = "take them in batches, or write them to a file with `covdesc embed`"
            check_fits(len(items) * size, f"{len(items):,} descriptors", advice)

        return extract_to_stores([self], items, check)[0].loaded()


def _encode(recipe: Recipe, coders: Sequence[Coder], media: Any) -> list[Arrays]:
    """Under each coder, the parts of a descriptor and then the item's contrast."""
    meter = ContrastMeter(media)
    encoded = encode(coders, recipe.regions_of(meter.media))
    return [parts | {"contrast": np.array([meter.contrast()])} for parts in encoded]


def _as_descriptor(arrays: Arrays) -> Descriptors:
    parts = dict(arrays)
    return Descriptors.of_one(parts, parts.pop("contrast"))


def _describe_by_all(describers: Sequence[Describer], item: Item) -> list[Descriptors]:
    """They are of one recipe, and share the work of finding the item's covariances."""
    recipe, coders = describers[0].recipe, [describer.coder for describer in describers]
    shared = cache(lambda: _encode(recipe, coders, recipe.reader.read(item.source)))

    def describe(i: int) -> Descriptors:
        return _as_descriptor(cached(describers[i].cache_key, lambda: shared()[i], item.source))

    try:
        with serial_blas:
            return list(map(describe, range(len(coders))))
    except InputError as error:
        raise item.fault(error) from error


def extract_to_stores(
    describers: Sequence[Describer], items: Sequence[Item], check: Callable[[int], None]
) -> list[DescriptorStore]:
    """Each one's descriptors, from one pass. `check` is told the first descriptor's bytes."""
    spills = [SpooledRows(len(describers)) for _ in describers]
    parts: list[dict[str, int]] = [{} for _ in describers]
    contrast = np.empty(len(items))
    described = spread(partial(_describe_by_all, describers), items)
    title = f"Describing {describers[0].recipe.reader.kind}s"
    for row, found in enumerate(track(described, title, len(items))):
        if not row:
            check(found[0].values.nbytes)
            check_disk_fits(len(items) * sum(each.values.nbytes for each in found))
            parts = [each.parts for each in found]
        if found[0].parts != parts[0]:
            raise MediaError(
                f"{items[row].name} has other channels or regions than {items[0].name}"
            )
        contrast[row : row + 1] = found[0].contrast
        for spill, descriptor in zip(spills, found, strict=True):
            spill.append(descriptor.values)
    rows = np.arange(len(items))
    return [
        DescriptorStore(spill.take, rows, own, contrast)
        for spill, own in zip(spills, parts, strict=True)
    ]
