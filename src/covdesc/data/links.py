"""Joining items into groups."""

import numpy as np

from covdesc._types import Array, Ints


class Links:
    """Items that are joined into groups."""

    def __init__(self, count: int) -> None:
        self._parents, self._sizes = list(range(count)), [1] * count

    def root(self, item: int) -> int:
        while self._parents[item] != item:
            item = self._parents[item]
        return item

    def size(self, item: int) -> int:
        return self._sizes[self.root(item)]

    def join(self, one: int, other: int) -> None:
        small, large = sorted((self.root(one), self.root(other)), key=self.size)
        if small != large:
            self._parents[small] = large
            self._sizes[large] += self._sizes[small]

    def join_equals(self, values: Array) -> None:
        _, firsts, kinds = np.unique(values, return_index=True, return_inverse=True)
        for item, first in enumerate(firsts[kinds].tolist()):
            self.join(item, first)

    def groups(self) -> Ints:
        """Numbered in order of first appearance."""
        numbers: dict[int, int] = {}
        roots = map(self.root, range(len(self._parents)))
        return np.array([numbers.setdefault(root, len(numbers)) for root in roots])
