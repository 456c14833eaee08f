"""From items to descriptors: the unit of work for threads, the cache and the cluster."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import tee
from typing import Any, Self

import numpy as np

from covdesc._errors import MediaError
from covdesc._runtime.cache import cached, digest_of_arrays
from covdesc._runtime.cluster import spread
from covdesc._runtime.memory import check_fits
from covdesc._runtime.pool import serial_blas
from covdesc._runtime.progress import track
from covdesc._runtime.spill import SpooledRows, check_disk_fits
from covdesc._types import Arrays
from covdesc.data.index import DatasetIndex
from covdesc.data.items import Item
from covdesc.encoding.descriptors import Descriptors, Part
from covdesc.encoding.encoder import Coder, encode
from covdesc.encoding.sampling import sample_covariances
from covdesc.encoding.store import DescriptorStore
from covdesc.extraction.recipe import Recipe
from covdesc.io.contrast import ContrastMeter
from covdesc.spd.packed import Stack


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

    def limited_to(self, parts: Collection[Part]) -> Self:
        """A describer that computes as little as it can beyond these parts."""
        branches = {
            kind: features.limited_to({part.name for part in parts if part.branch == kind})
            for kind, features in self.recipe.branches.items()
        }
        return replace(self, recipe=replace(self.recipe, branches=branches))

    def of_media(self, media: Any) -> Descriptors:
        """The descriptor of what the reader returned."""
        with serial_blas:
            return _as_descriptor(_encode(self.recipe, [self.coder], media)[0])

    def of_variant(self, item: Item, name: str, read: Callable[[], Any]) -> Descriptors:
        """The descriptor of something that `read` makes of an item, cached under a `name`.

        The item as the reader returns it has the empty name.
        """
        key = self.cache_key and self.cache_key + name
        with item.named_in_errors(), serial_blas:
            return _as_descriptor(
                cached(key, lambda: _encode(self.recipe, [self.coder], read())[0], item.source)
            )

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
        """All the items' descriptors in memory. The first fault is raised."""

        def check(size: int) -> None:
            advice = "take them in batches, or write them to a file with `covdesc embed`"
            check_fits(len(items) * size, f"{len(items):,} descriptors", advice)

        return extract_to_stores([self], items, check)[0].loaded()


def _stacks_of(recipe: Recipe, item: Item) -> Iterator[Stack]:
    with item.named_in_errors():
        yield from (batch.stack for batch in recipe.all_covariances(item.source))


def learn_describer(recipe: Recipe, data: DatasetIndex, seed: int) -> Describer:
    """Everything before the head, fitted to `data` without its labels."""
    reader, shape = recipe.reader.resolve(data.infos), data.typical_shape()
    side = math.sqrt(math.prod(shape)) * reader.reduction(shape)
    branches = {kind: features.resolve(side) for kind, features in recipe.branches.items()}
    recipe = replace(recipe, reader=reader, branches=branches)
    sample = partial(
        sample_covariances, partial(_stacks_of, recipe), data.items, data.keys().tolist(), seed=seed
    )
    cache_key = recipe.cache_key(f"encoder {seed} {digest_of_arrays({'keys': data.keys()})}")
    return Describer(recipe, cached(cache_key, partial(recipe.encoder.learn, sample, seed)))


def _encode(recipe: Recipe, coders: Sequence[Coder], media: Any) -> list[Arrays]:
    """Under each coder, a descriptor's parts and the item's contrast, as the cache keeps them."""
    meter, encoded = ContrastMeter(media), [dict[str, Any]() for _ in coders]
    for branch in recipe.branches:
        by_coder = encode(coders, recipe.covariances(branch, meter.media))
        for arrays, parts in zip(encoded, by_coder, strict=True):
            arrays |= {f"{p.name}/{p.view}/{p.region}/{branch}": v for p, v in parts.items()}
    return [arrays | {"contrast": np.array([meter.contrast()])} for arrays in encoded]


@cache
def _part_named(key: str) -> Part:
    name, view, region, branch = key.rsplit("/", 3)
    return Part(name, view, int(region), branch)


def _as_descriptor(arrays: Arrays) -> Descriptors:
    parts = {_part_named(key): values for key, values in arrays.items() if key != "contrast"}
    return Descriptors.of_one(parts, arrays["contrast"])


def _describe_by_all(describers: Sequence[Describer], item: Item) -> list[Descriptors]:
    """The describers differ only in their codebooks, so they share the item's covariances."""
    recipe, coders = describers[0].recipe, [describer.coder for describer in describers]
    shared = cache(lambda: _encode(recipe, coders, recipe.reader.read(item.source)))

    def describe(i: int) -> Descriptors:
        return _as_descriptor(cached(describers[i].cache_key, lambda: shared()[i], item.source))

    with item.named_in_errors(), serial_blas:
        return list(map(describe, range(len(coders))))


def extract_to_stores(
    describers: Sequence[Describer],
    items: Sequence[Item],
    check: Callable[[int], None],
    describe: Callable[[Item], list[Descriptors]] | None = None,
) -> list[DescriptorStore]:
    """A store for each describer, from one pass. `check` gets the bytes of one descriptor.

    `describe` takes the place of calling each describer.
    """
    spills = [SpooledRows(len(describers)) for _ in describers]
    parts: list[dict[Part, int]] = [{} for _ in describers]
    contrast = np.empty(len(items))
    described = spread(describe or partial(_describe_by_all, describers), items)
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
