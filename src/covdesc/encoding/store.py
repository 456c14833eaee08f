"""Descriptors that may lie on disk."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covdesc._runtime.pool import spans
from covdesc._types import Floats, Ints
from covdesc.encoding.descriptors import Descriptors, Part

_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class DescriptorStore:
    """Choosing rows copies nothing; only `loaded` brings them into memory."""

    fetch: Callable[[Ints], Floats]
    rows: Ints
    parts: dict[Part, int]
    contrast: Floats | None = None
    """Of all the rows that can be fetched."""

    @classmethod
    def of(cls, descriptors: Descriptors) -> Self:
        rows = np.arange(len(descriptors))
        return cls(descriptors.values.__getitem__, rows, descriptors.parts, descriptors.contrast)

    def __reduce__(self) -> tuple[Callable[[Descriptors], Self], tuple[Descriptors]]:
        return self.of, (self.loaded(),)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Ints | slice) -> Self:
        return replace(self, rows=self.rows[rows])

    def loaded(self) -> Descriptors:
        return Descriptors(self.fetch(self.rows), self.parts, self.contrasts())

    def contrasts(self) -> Floats | None:
        return None if self.contrast is None else self.contrast[self.rows]

    def batches(self) -> Iterator[Descriptors]:
        return (batch for _, batch in self.numbered_batches())

    def numbered_batches(self) -> Iterator[tuple[slice, Descriptors]]:
        return ((rows, self[rows].loaded()) for rows in spans(len(self), _ROWS_AT_ONCE))
