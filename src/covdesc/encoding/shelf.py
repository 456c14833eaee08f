"""Descriptors that may lie on disk."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covdesc._types import Floats, Ints
from covdesc.encoding.descriptors import Descriptors


@dataclass(frozen=True)
class Shelf:
    """Choosing rows copies nothing; only `loaded` brings them into memory."""

    fetch: Callable[[Ints], Floats]
    rows: Ints
    parts: dict[str, int]

    @classmethod
    def of(cls, descriptors: Descriptors) -> Self:
        return cls(descriptors.values.__getitem__, np.arange(len(descriptors)), descriptors.parts)

    def __reduce__(self) -> tuple[Callable[[Descriptors], Self], tuple[Descriptors]]:
        return self.of, (self.loaded(),)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Ints | slice) -> Self:
        return replace(self, rows=self.rows[rows])

    def loaded(self) -> Descriptors:
        return Descriptors(self.fetch(self.rows), self.parts)
