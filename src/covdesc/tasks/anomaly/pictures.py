"""A checked set of good and defective pictures."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covdesc._types import Array, Ints
from covdesc.data.defects import defect_masks
from covdesc.data.index import DatasetIndex, inspect_items, read_paintings
from covdesc.data.items import Dataset
from covdesc.data.pixel_labels import PixelLabels
from covdesc.data.shapes import NO_SHAPES
from covdesc.data.splits import merged, numbered, pairs_within
from covdesc.io.reader import Reader


@dataclass(frozen=True)
class Pictures:
    index: DatasetIndex
    defective: Array
    masks: list[PixelLabels | None]

    @classmethod
    def read(cls, data: Dataset, defective: Array, reader: Reader, skip_bad: bool) -> Self:
        """Only exact copies are grouped, since sound parts of one kind all look like duplicates."""
        index = inspect_items(data, reader, skip_bad)
        groups = numbered(index.keys())
        if data.groups is not None:
            groups = merged(numbered(data.groups[index.positions]), pairs_within(groups))
        index = replace(index, groups=groups)
        annotations = data.annotations or [NO_SHAPES] * len(data)
        marked = np.flatnonzero([annotations[row] is not NO_SHAPES for row in index.positions])
        masks: dict[int, PixelLabels | None] = dict.fromkeys(set(range(len(index))) - set(marked))
        if len(marked):
            found = read_paintings(data, index[marked], reader.resolve(index.infos), skip_bad)
            masks |= zip(
                marked[list(found)].tolist(), defect_masks(list(found.values())), strict=True
            )
        rows = np.array(sorted(masks))
        flawed = defective[index.positions[rows]] | np.array([masks[r] is not None for r in rows])
        return cls(index[rows], flawed, [masks[row] for row in rows])

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Ints) -> Self:
        return type(self)(self.index[rows], self.defective[rows], [self.masks[r] for r in rows])

    def folds(self, count: int, seed: int) -> Ints:
        """Each picture's fold. Groups stay whole, and good and defective ones are spread evenly."""
        groups, rng = numbered(self.index.groups), np.random.default_rng(seed)
        has_good, has_defect = (
            np.bincount(groups, side) > 0 for side in (~self.defective, self.defective)
        )
        order = np.lexsort((rng.random(len(has_good)), has_defect, ~has_good))
        return np.asarray(order.argsort()[groups] % count)
