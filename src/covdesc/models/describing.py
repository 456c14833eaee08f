"""From items to descriptors: the unit of work for threads, the cache and the cluster."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import tee
from typing import Any

import numpy as np

from covdesc._errors import InputError, MediaError
from covdesc._runtime.cache import cached, digest_of_arrays
from covdesc._runtime.cluster import spread
from covdesc._runtime.memory import check_fits
from covdesc._runtime.pool import serial_blas
from covdesc._runtime.progress import track
from covdesc._types import Arrays
from covdesc.data.items import Item
from covdesc.encoding.descriptors import Descriptors
from covdesc.encoding.encoder import Coder, encode
from covdesc.models.recipe import Recipe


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
    def purpose(self) -> str | None:
        return self.recipe.purpose(f"descriptor {digest_of_arrays(self.learnt)}")

    def parts_of(self, media: Any) -> Arrays:
        with serial_blas:
            return encode([self.coder], self.recipe.regions_of(media))[0]

    def __call__(self, item: Item) -> Descriptors | MediaError:
        try:
            parts = cached(
                self.purpose,
                lambda: self.parts_of(self.recipe.reader.read(item.source)),
                item.source,
            )
        except InputError as error:
            return item.fault(error)
        return Descriptors.of_one(parts)

    def each(self, items: Iterable[Item]) -> Iterator[tuple[Item, Descriptors | MediaError]]:
        """Descriptors or faults, in order and in bounded memory."""
        ours, theirs = tee(items)
        return ((next(ours), found) for found in spread(self, theirs))

    def all(self, items: Sequence[Item]) -> Descriptors:
        """The first fault is raised."""
        out = Descriptors(np.empty((0, 0)), {})
        described = track(self.each(items), f"Describing {self.recipe.reader.kind}s", len(items))
        for row, (item, found) in enumerate(described):
            if isinstance(found, MediaError):
                raise found
            if not row:
                advice = "use fewer items or codewords, or a recipe with shorter descriptors"
                check_fits(len(items) * found.values.nbytes, f"{len(items):,} descriptors", advice)
                out = Descriptors(
                    np.empty((len(items), found.values.size), found.values.dtype), found.parts
                )
            if found.parts != out.parts:
                raise MediaError(f"{item.name} has other channels or regions than {items[0].name}")
            out.values[row] = found.values
        return out


@dataclass(frozen=True)
class Describers:
    """Several of one recipe, which share the work of finding an item's covariances."""

    members: Sequence[Describer]

    def __call__(self, item: Item) -> list[Descriptors]:
        recipe, coders = self.members[0].recipe, [member.coder for member in self.members]
        shared = cache(lambda: encode(coders, recipe.regions_of(recipe.reader.read(item.source))))

        def describe(i: int) -> Descriptors:
            return Descriptors.of_one(
                cached(self.members[i].purpose, lambda: shared()[i], item.source)
            )

        try:
            with serial_blas:
                return list(map(describe, range(len(coders))))
        except InputError as error:
            raise item.fault(error) from error
