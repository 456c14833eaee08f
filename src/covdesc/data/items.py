"""Items, and labelled sets of them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from covdesc._errors import InputError, MediaError
from covdesc._types import Array, Ints
from covdesc.media.sources import Kind, Source, kind_of

UNGROUPED = "\n"
"""Starts the made-up name of a group of one, which no typed name can."""


@dataclass(frozen=True, eq=False)
class Item:
    source: Source
    name: str
    """Its path as given, or its place in a list."""

    def __reduce__(self) -> tuple[type, tuple[Source, str]]:
        """Another process may have another working folder."""
        return Item, (
            self.source.absolute() if isinstance(self.source, Path) else self.source,
            self.name,
        )

    def fault(self, error: InputError) -> MediaError:
        """An error with this item's name before it."""
        return MediaError(f"{self.name}{' ' if isinstance(error, MediaError) else ': '}{error}")


def item_at(path: Path) -> Item:
    return Item(path, str(path))


def _item(position: int, source: Any) -> Item:
    if isinstance(source, Item):
        return source
    if isinstance(source, str | os.PathLike):
        return Item(source if isinstance(source, Path) else Path(source), os.fspath(source))
    if not isinstance(source, Image.Image):
        try:
            return Item(np.asarray(source), f"item {position}")
        except ValueError as error:
            raise InputError(f"item {position} is not a path, a picture or an array") from error
    # An image that Pillow has not decoded yet is still its file, which is read without loss.
    untouched = getattr(source, "tile", None) and not getattr(source, "is_animated", False)
    if untouched and (path := getattr(source, "filename", "")) and not source.decoderconfig:  # type: ignore[attr-defined]
        return Item(Path(path), path)
    return Item(source, f"item {position}")


def as_items(sources: Iterable[Any]) -> Iterable[Item]:
    """Items from paths, Pillow images and arrays, as lazily as they come."""
    shape: tuple[int, ...] = (
        sources.shape if isinstance(sources, np.ndarray) and sources.dtype.kind in "fuib" else ()
    )
    if 0 < len(shape) < 3 or (len(shape) == 3 and shape[2] <= 4):
        raise InputError(f"an array of shape {shape} is not a list of pictures; write [picture]")
    if isinstance(sources, str | bytes | os.PathLike) or not isinstance(sources, Iterable):
        raise InputError("expected a list of paths, pictures or arrays; for one, write [item]")
    return (_item(position, source) for position, source in enumerate(sources))


def most_common_kind(items: Iterable[Item]) -> Kind:
    kinds = [kind_of(item.source) for item in items]
    return "clip" if 2 * kinds.count("clip") > len(kinds) else "picture"


def column(values: ArrayLike, name: str, length: int) -> Array:
    """One value for each item, such as its label."""
    array = np.asarray(values)
    array = np.array(array.tolist()) if array.dtype == object else array
    if array.shape != (length,):
        raise InputError(f"there are {length} items, but {name} has the shape {array.shape}")
    if array.dtype.kind not in "Uiubf" or (array.dtype.kind == "f" and np.isnan(array).any()):
        raise InputError(f"{name} must be all text or all numbers, with none missing")
    return array


@dataclass(frozen=True)
class Dataset:
    """Labelled items. Those that share a group are never split between training and testing."""

    items: list[Item]
    labels: Array
    groups: Array | None = None

    @classmethod
    def of(cls, sources: Iterable[Any], labels: ArrayLike, groups: ArrayLike | None = None) -> Self:
        items = list(as_items(sources))
        grouping = None if groups is None else column(groups, "groups", len(items))
        return cls(items, column(labels, "labels", len(items)), grouping)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: Ints) -> Self:
        groups = None if self.groups is None else self.groups[rows]
        return type(self)([self.items[row] for row in rows], self.labels[rows], groups)
