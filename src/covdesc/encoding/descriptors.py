"""Descriptors: rows of numbers that are made of named parts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self

import numpy as np

from covdesc._types import Floats


class View(StrEnum):
    """What a part keeps of a log-covariance whose channels are oriented."""

    PLAIN = "plain"
    """All of it, or a vector that has no orientation."""
    INVARIANT = "invariant"
    """The mean over rotations and mirrorings."""
    ANISOTROPY = "anisotropy"
    """The standard deviation over them, which is rotation-invariant too."""
    POLARITY = "polarity"
    """The share of that deviation which a half turn reverses, if it is split off."""
    UPRIGHT = "upright"
    """The mean over mirrorings alone, which keeps the direction."""


class Part(NamedTuple):
    """Names a stretch of a descriptor."""

    name: str
    view: str = View.PLAIN
    region: int = 0
    """In a spatial pyramid."""
    branch: str = ""


type Parts = dict[Part, Floats]
type Weighting = dict[Part, float]
"""Each part's share of the squared distance. Parts that it omits are left out."""


@dataclass(frozen=True)
class Descriptors:
    values: Floats
    """A row for each item."""
    parts: dict[Part, int]
    """The length of each part, in order."""
    contrast: Floats | None = None
    """Of each item as it was read, which tells a blank one; None where no media were read."""

    @classmethod
    def of_one(cls, parts: Parts, contrast: Floats | None = None) -> Self:
        values = np.concatenate([part.ravel() for part in parts.values()])
        return cls(values[None], {name: part.size for name, part in parts.items()}, contrast)

    @classmethod
    def joined(cls, several: Sequence[Self]) -> Self:
        contrasts = [each.contrast for each in several if each.contrast is not None]
        values = np.concatenate([each.values for each in several])
        return cls(values, several[0].parts, np.concatenate(contrasts) if contrasts else None)

    def __len__(self) -> int:
        return len(self.values)

    def mean(self) -> Self:
        """One row for all."""
        contrast = None if self.contrast is None else self.contrast.mean(keepdims=True)
        return type(self)(self.values.mean(axis=0, keepdims=True), self.parts, contrast)

    def columns(self) -> Iterator[slice]:
        stops = np.cumsum(list(self.parts.values())).tolist()
        return map(slice, [0, *stops], stops, strict=False)
