"""From items to descriptors: the unit of work for threads."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from covdesc._errors import InputError, MediaError
from covdesc._runtime.pool import imap, serial_blas
from covdesc._runtime.progress import track
from covdesc._types import Arrays
from covdesc.data.items import Item
from covdesc.encoding.descriptors import Descriptors
from covdesc.encoding.encoder import Coder, encode
from covdesc.models.recipe import Recipe


class Describer:
    """A recipe with its learnt encoder. Calling it is pure, and it can be pickled."""

    def __init__(self, recipe: Recipe, learnt: Arrays) -> None:
        self.recipe, self.learnt = recipe, learnt

    def __reduce__(self) -> tuple[type, tuple[Recipe, Arrays]]:
        return Describer, (self.recipe, self.learnt)

    @cached_property
    def coder(self) -> Coder:
        return self.recipe.encoder.coder(self.learnt)

    def of_media(self, media: Any) -> Descriptors:
        with serial_blas:
            return encode(self.coder, self.recipe.regions_of(media))

    def __call__(self, item: Item) -> Descriptors | MediaError:
        try:
            return self.of_media(self.recipe.reader.read(item.source))
        except InputError as error:
            joint = " " if isinstance(error, MediaError) else ": "
            return MediaError(f"{item.name}{joint}{error}")

    def each(self, items: Iterable[Item]) -> Iterator[tuple[Item, Descriptors | MediaError]]:
        """Descriptors or faults, in order and in bounded memory."""
        return imap(lambda item: (item, self(item)), items)

    def all(self, items: Sequence[Item]) -> Descriptors:
        """The first fault is raised."""
        out = Descriptors(np.empty((0, 0)), {})
        described = track(self.each(items), f"Describing {self.recipe.reader.kind}s", len(items))
        for row, (item, found) in enumerate(described):
            if isinstance(found, MediaError):
                raise found
            if not row:
                out = Descriptors(
                    np.empty((len(items), found.values.size), found.values.dtype), found.parts
                )
            if found.parts != out.parts:
                raise MediaError(f"{item.name} has other channels or regions than {items[0].name}")
            out.values[row] = found.values
        return out
