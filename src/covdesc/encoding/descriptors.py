"""Descriptors: rows of numbers that are made of named parts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from covdesc._types import Arrays, Floats


@dataclass(frozen=True)
class Descriptors:
    values: Floats
    """A row for each item."""
    parts: dict[str, int]
    """The length of each part, in order."""
    contrast: Floats | None = None
    """Of each item as it was read, which tells a blank one; None where no media were read."""

    @classmethod
    def of_one(cls, parts: Arrays, contrast: Floats | None = None) -> Self:
        values = np.concatenate([part.ravel() for part in parts.values()])
        return cls(values[None], {name: part.size for name, part in parts.items()}, contrast)

    @classmethod
    def joined(cls, several: Sequence[Self]) -> Self:
        contrasts = [each.contrast for each in several if each.contrast is not None]
        values = np.concatenate([each.values for each in several])
        return cls(values, several[0].parts, np.concatenate(contrasts) if contrasts else None)

    def __len__(self) -> int:
        return len(self.values)

    def columns(self) -> Iterator[slice]:
        stops = np.cumsum(list(self.parts.values())).tolist()
        return map(slice, [0, *stops], stops)
