"""Items, and labelled sets of them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from covdesc._errors import InputError, MediaError
from covdesc._types import Array, Ints
from covdesc.data.labels import checked_groups, checked_labels
from covdesc.io.sources import Kind, Source, kind_of, snapshot
lazy from covdesc.data.annotations import Annotation


@dataclass(frozen=True, eq=False)
class Item:
    source: Source
    name: str
    """Its path as given, or "item N" for its position in a list."""

    def __reduce__(self) -> tuple[type, tuple[Source, str]]:
        """Pickle a path as absolute, since another process may have another working directory."""
        return Item, (
            self.source.absolute() if isinstance(self.source, Path) else self.source,
            self.name,
        )

    def fault(self, error: InputError) -> MediaError:
        """Prefix an error's message with this item's name."""
        return MediaError(f"{self.name}{' ' if isinstance(error, MediaError) else ': '}{error}")

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Turn bad input inside the block into a `MediaError` that names this item."""
        try:
            yield
        except InputError as error:
            raise self.fault(error) from error


def item_at(path: Path) -> Item:
    return Item(path, str(path))


def _item(position: int, source: Any, copy: bool) -> Item:
    if isinstance(source, Item):
        return source
    if isinstance(source, str | os.PathLike):
        return Item(source if isinstance(source, Path) else Path(source), os.fspath(source))
    name = f"item {position}"
    if isinstance(source, Image.Image):
        kept, path = snapshot(source, copy), os.fsdecode(getattr(source, "filename", ""))
        return Item(kept, name if isinstance(kept, Image.Image) else path or name)
    on_disk = isinstance(source, np.memmap) and source.mode == "r"
    try:
        return Item(np.array(source) if copy and not on_disk else np.asarray(source), name)
    except ValueError as error:
        raise InputError(f"{name} is not a path, a picture or an array") from error


def listed_items(sources: Iterable[Any]) -> list[Item]:
    """Items for immediate use. Pixels are copied unless they are already in a list or array."""
    return list(as_items(sources, copy=not isinstance(sources, list | tuple | np.ndarray)))


def as_items(sources: Iterable[Any], copy: bool = True) -> Iterator[Item]:
    """Lazily wrap paths, Pillow images and arrays as items.

    Pixels are copied as each is taken, since a camera may refill its buffer before they are read.
    """
    shape: tuple[int, ...] = (
        sources.shape if isinstance(sources, np.ndarray) and sources.dtype.kind in "fuib" else ()
    )
    if 0 < len(shape) < 3 or (len(shape) == 3 and shape[2] <= 4):
        raise InputError(f"an array of shape {shape} is not a list of pictures; write [picture]")
    if isinstance(sources, str | bytes | os.PathLike) or not isinstance(sources, Iterable):
        raise InputError("expected a list of paths, pictures or arrays; for one, write [item]")
    return (_item(position, source, copy) for position, source in enumerate(sources))


def most_common_kind(items: Iterable[Item]) -> Kind:
    kinds = [kind_of(item.source) for item in items]
    return "clip" if 2 * kinds.count("clip") > len(kinds) else "picture"


@dataclass(frozen=True)
class Dataset:
    """Labelled items. Build one with `Dataset.of`, `Dataset.of_masks` or `read_dataset`.

    Indexing with an array of rows gives a subset.

    Attributes
    ----------
    items : list
        Each has a `name`, and any estimator takes it as an item.
    labels : ndarray of shape (n,)
        The class of each item.
    groups : ndarray of shape (n,) or None
        Items that share a group are never split between training and testing.
    annotations : list or None
        What labels each picture's pixels, if the data set is for segmentation.

    Examples
    --------
    >>> len(Dataset.of(["a.png", "b.png", "c.png"], ["cork", "cork", "wool"], groups=[1, 1, 2]))
    3
    """

    items: list[Item]
    labels: Array
    groups: Array | None = None
    annotations: list[Annotation] | None = None

    @classmethod
    def of(cls, sources: Iterable[Any], labels: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Build a data set. Pixels are copied, and files are not read yet.

        Parameters
        ----------
        sources : iterable
            Paths, Pillow images or arrays.
        labels : array_like of shape (n,)
            A class for each item.
        groups : array_like of shape (n,), optional
            The specimen that each item shows. An item whose group is None, NaN or "" has none.

        Returns
        -------
        Dataset

        Raises
        ------
        InputError
            If the lengths differ, or the labels are missing or continuous.

        Examples
        --------
        >>> data = Dataset.of(["a.png", "b.png", "c.png"], ["cork", "cork", "wool"])
        >>> data[np.array([0, 2])].labels.tolist()
        ['cork', 'wool']
        """
        items = list(as_items(sources))
        return cls(items, checked_labels(labels, len(items)), checked_groups(groups, len(items)))

    @classmethod
    def of_masks(
        cls, pictures: Iterable[Any], masks: Iterable[Any], groups: ArrayLike | None = None
    ) -> Dataset:
        """Build a data set for segmentation. Pixels are copied, and files are not read yet.

        Parameters
        ----------
        pictures : iterable
            Paths, Pillow images or arrays.
        masks : iterable
            For each picture, its mask or strokes, as an integer array or an image.
        groups : array_like of shape (n,), optional
            The specimen that each picture shows.

        Returns
        -------
        Dataset

        Raises
        ------
        InputError
            If the lengths differ.

        Examples
        --------
        >>> len(Dataset.of_masks(["a.png", "b.png"], ["a_mask.png", "b_mask.png"]))
        2
        """
        # Masks need Numba, which a command that only lists files should not wait for.
        from covdesc.data.mask_images import MaskImage

        items, others = list(as_items(pictures)), list(as_items(masks))
        if len(others) != len(items):
            raise InputError(f"there are {len(items)} pictures, but {len(others)} masks")
        return annotated_dataset(items, [MaskImage(m.source, "as given") for m in others], groups)

    def paths(self) -> list[Path]:
        """List the paths of the items and annotations that are files.

        Returns
        -------
        list of pathlib.Path
            Items that were given as arrays or Pillow images are left out.

        Examples
        --------
        >>> data = Dataset.of(["a.png", np.zeros((8, 8))], ["cork", "wool"])
        >>> [path.name for path in data.paths()]
        ['a.png']
        """
        own = [item.source for item in self.items if isinstance(item.source, Path)]
        return own + [path for found in self.annotations or () for path in found.paths()]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: Ints) -> Self:
        groups = None if self.groups is None else self.groups[rows]
        annotations = self.annotations and [self.annotations[row] for row in rows]
        return type(self)([self.items[row] for row in rows], self.labels[rows], groups, annotations)


def annotated_dataset(
    items: list[Item], annotations: Sequence[Annotation], groups: ArrayLike | None = None
) -> Dataset:
    if not items:
        raise InputError("there are no labelled pictures")
    labels = np.zeros(len(items), np.intp)
    return Dataset(items, labels, checked_groups(groups, len(items)), list(annotations))
