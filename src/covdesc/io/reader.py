"""The stage that reads an item, and what it notes about one before training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from covdesc._stage import Stage
from covdesc._types import Array, Arrays, Floats
from covdesc.io.sources import Kind, Source


@dataclass(frozen=True)
class ItemInfo:
    """What is known of an item before it is described."""

    digest: bytes
    """Of its content as displayed, whatever the file's name or metadata."""
    thumbnail: Array | None
    """Small and grey, for finding near-duplicates."""
    shape: tuple[int, ...]
    """Height and width."""
    statistics: Arrays
    """What the reader resolves its automatic settings from."""

    def as_arrays(self) -> Arrays:
        own = {"digest": np.frombuffer(self.digest, np.uint8), "shape": np.array(self.shape)}
        return (
            own
            | self.statistics
            | ({} if self.thumbnail is None else {"thumbnail": self.thumbnail})
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        statistics = dict(arrays)
        digest, shape = statistics.pop("digest").tobytes(), tuple(statistics.pop("shape").tolist())
        return cls(digest, statistics.pop("thumbnail", None), shape, statistics)


class Reader(Stage, frozen=True):
    kind: ClassVar[Kind] = "picture"
    gives: ClassVar[str] = "rgb"

    def read(self, source: Source) -> Any:
        """What the feature stage takes. Faults are `MediaError`s that leave out the item's name."""
        raise NotImplementedError

    def inspect(self, source: Source) -> ItemInfo:
        """Check that a source can be read, and note what it is like."""
        raise NotImplementedError

    def resolve(self, infos: Sequence[ItemInfo]) -> Self:
        """This reader, with its automatic settings chosen to suit a training set."""
        return self

    def reduction(self, shape: tuple[int, ...]) -> float:
        """The factor by which `read` resizes a picture of this height and width."""
        return 1.0

    def preview(self, source: Source) -> Floats:
        """An RGB picture in [0, 1] that stands for the item."""
        return np.asarray(self.read(source))
