"""Indexing a data set before any long work: which items are readable, and which are duplicates."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from covdesc._errors import InputError, MediaError
from covdesc._runtime.cache import cached
from covdesc._runtime.cluster import spread
from covdesc._runtime.pool import imap
from covdesc._runtime.progress import log, track
from covdesc._stage import cache_key_of
from covdesc._types import Array, Ints
from covdesc._words import counted, some_of
from covdesc.data.duplicates import Signatures, merge_near_duplicates
from covdesc.data.items import Dataset, Item
from covdesc.data.labels import group_names
from covdesc.data.splits import merged, numbered, pairs_within
from covdesc.io.reader import ItemInfo, Reader
lazy from covdesc.data.annotations import Annotation, Painting


@dataclass(frozen=True)
class DatasetIndex:
    """Readable items, ordered by content so that names and listing order change no result."""

    items: list[Item]
    labels: Array
    infos: list[ItemInfo]
    groups: Ints
    positions: Ints
    """The row of each item in the original data set."""
    group_names: Array
    """Each item's group name in the data set, or "" if it has none."""
    signatures: Signatures | None = None

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: Ints) -> Self:
        items, infos = [self.items[i] for i in rows], [self.infos[i] for i in rows]
        columns = self.groups[rows], self.positions[rows], self.group_names[rows]
        signatures = self.signatures and self.signatures[rows]
        return type(self)(items, self.labels[rows], infos, *columns, signatures)

    @property
    def fully_grouped(self) -> bool:
        return bool((self.group_names != "").all())

    def typical_shape(self) -> tuple[int, int]:
        height, width = np.median([info.shape for info in self.infos], axis=0)
        return int(height), int(width)

    def keys(self) -> Array:
        """A 64-bit digest of each item's content."""
        return np.frombuffer(b"".join(info.digest[:8] for info in self.infos), "<u8")


def _inspect(reader: Reader, item: Item) -> ItemInfo | str:
    cache_key = cache_key_of("info", reader)
    try:
        return ItemInfo.from_arrays(
            cached(cache_key, lambda: reader.inspect(item.source).as_arrays(), item.source)
        )
    except MediaError as error:
        return str(item.fault(error))


def inspect_items(data: Dataset, reader: Reader, skip_bad: bool) -> DatasetIndex:
    """An index in which every item is a group of its own, and which has no signatures."""
    outcomes = list(
        track(spread(partial(_inspect, reader), data.items), "Checking files", len(data))
    )
    good = {row: found for row, found in enumerate(outcomes) if isinstance(found, ItemInfo)}
    if faults := [f"\n  {found}" for found in outcomes if isinstance(found, str)]:
        listing = (
            f"{counted(len(faults), 'item')} of {len(data):,} cannot be read:{''.join(faults)}"
        )
        if not good:
            raise MediaError(listing)
        if not skip_bad:
            raise MediaError(
                f"{listing}\nFix them, or leave them out with --skip-bad (skip_bad=True)"
            )
        log.warning("Skipping bad items, since %s", listing)
    if not good:
        raise InputError("there are no items")
    rows = sorted(good, key=lambda row: good[row].digest)
    items, infos = [data.items[row] for row in rows], [good[row] for row in rows]
    names = group_names(data.groups, len(data))[rows]
    return DatasetIndex(
        items, data.labels[rows], infos, np.arange(len(rows)), np.array(rows), names
    )


def _warn_of_conflicts(found: DatasetIndex, groups: Ints) -> None:
    members: dict[int, dict[object, str]] = defaultdict(dict)
    for item, label, group in zip(found.items, found.labels.tolist(), groups, strict=True):
        members[group].setdefault(label, f"{item.name} ({label})")
    if conflicts := [" = ".join(names.values()) for names in members.values() if len(names) > 1]:
        listing = some_of((f"\n  {conflict}" for conflict in conflicts), 20)
        log.warning("Duplicates with different labels:%s", listing.replace(", \n", "\n"))


def index_dataset(data: Dataset, reader: Reader, skip_bad: bool = False) -> DatasetIndex:
    """Index a data set, and group the items that must share a fold.

    The data set's own groups are merged over exact copies, and over pairs of near-duplicates of
    which at least one has no group.
    """
    found = inspect_items(data, reader, skip_bad)
    signatures, groups = Signatures.of(found.infos, found.labels), numbered(found.keys())
    if signatures and (ungrouped := found.group_names == "").any():
        groups = merge_near_duplicates(found.infos, signatures, found.labels, ungrouped, groups)
    sizes = np.bincount(groups)
    if copies := int(sizes[sizes > 1].sum()):
        sets = counted(int((sizes > 1).sum()), "set")
        log.info(
            "Found %s of duplicates (%s); each stays in one fold", sets, counted(copies, "item")
        )
        _warn_of_conflicts(found, groups)
    if data.groups is not None:
        groups = merged(numbered(data.groups[found.positions]), pairs_within(groups))
        log.info("The data set has %s; each stays in one fold", counted(groups.max() + 1, "group"))
    return replace(found, groups=groups, signatures=signatures)


def read_paintings(
    data: Dataset, index: DatasetIndex, reader: Reader, skip_bad: bool
) -> dict[int, Painting]:
    """The annotation of each row of the index, unless it is bad and to be skipped."""

    def painting(row: int) -> Painting | str:
        item, shape = index.items[row], index.infos[row].shape
        annotation: Annotation = (data.annotations or [])[index.positions[row]]
        try:
            return annotation.read(shape, lambda: reader.read(item.source))
        except MediaError as error:
            return str(item.fault(error))

    outcomes = list(track(imap(painting, range(len(index))), "Reading labels", len(index)))
    good = {row: found for row, found in enumerate(outcomes) if not isinstance(found, str)}
    if faults := sorted(f"\n  {found}" for found in outcomes if isinstance(found, str)):
        listing = (
            f"the labels of {counted(len(faults), 'picture')} cannot be used:{''.join(faults)}"
        )
        if not (good and skip_bad):
            raise MediaError(listing)
        log.warning("Skipping bad items, since %s", listing)
    return good
