"""The labelled pixels of one picture."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from covdesc._types import Array, Ints

UNLABELLED = 255
LABELS_MARK = "covdesc labels"
"""In the description of every label image that covdesc writes."""

_STRIP_PIXELS = 1 << 22


def histogram(values: Array, length: int = 256) -> Ints:
    """`np.bincount` by strips, since it would copy the whole array as 64-bit integers."""
    strips = np.array_split(values, 1 + values.size // _STRIP_PIXELS)
    return np.asarray(sum(np.bincount(strip.ravel(), minlength=length) for strip in strips))


@dataclass(frozen=True)
class PixelLabels:
    """Class indices, kept compressed so that many pictures' labels take little memory."""

    shape: tuple[int, int]
    content: bytes
    counts: Ints
    """The pixels of each index, up to `UNLABELLED`."""
    boxed: bool = False
    """Whether the classes above 0 fill boxes, which also hold some of class 0."""

    @classmethod
    def of(cls, indices: Array, boxed: bool = False) -> Self:
        indices = np.ascontiguousarray(indices, np.uint8)
        content = zlib.compress(indices.data, 1)
        return cls((indices.shape[0], indices.shape[1]), content, histogram(indices), boxed)

    def indices(self) -> Array:
        return np.frombuffer(zlib.decompress(self.content), np.uint8).reshape(self.shape)

    def remapped(self, table: Array, boxed: bool) -> Self:
        """With each index replaced by its entry in a table of 256."""
        content = zlib.compress(zlib.decompress(self.content).translate(table.tobytes()), 1)
        counts = np.bincount(table, self.counts, 256).astype(np.int64)
        return type(self)(self.shape, content, counts, boxed)
