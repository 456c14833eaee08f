"""Fingerprints of a model's training items, to detect leakage into a test set."""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.progress import log
from covdesc._stage import stored
from covdesc._types import Array, Arrays
from covdesc._words import some_of
from covdesc.data.duplicates import Signatures
from covdesc.data.index import DatasetIndex


def _keys_of(names: Array) -> Array:
    digests = (
        hashlib.sha256(name.encode(errors="surrogatepass")).digest()[:8] for name in names.tolist()
    )
    return np.frombuffer(b"".join(digests), "<u8")


@dataclass(frozen=True)
class Provenance:
    keys: Array
    """Digests of the items' content."""
    group_keys: Array
    """Digests of their groups' names."""
    fully_grouped: bool
    signatures: Signatures | None

    @classmethod
    def of(cls, data: DatasetIndex) -> Self:
        names = np.unique(data.group_names[data.group_names != ""])
        return cls(np.sort(data.keys()), _keys_of(names), data.fully_grouped, data.signatures)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(
            stored(arrays, "keys", np.uint64, None),
            stored(arrays, "group_keys", np.uint64, None),
            bool(stored(arrays, "fully_grouped", np.bool_, 1)[0]),
            Signatures.from_arrays(arrays),
        )

    def as_arrays(self) -> Arrays:
        return {
            "keys": self.keys,
            "group_keys": self.group_keys,
            "fully_grouped": np.array([self.fully_grouped]),
        } | (self.signatures.as_arrays() if self.signatures else {})

    def extended(self, data: DatasetIndex) -> Self:
        """With more items. Their near-duplicates are not looked for."""
        more = self.of(data)
        keys = np.union1d(self.keys, more.keys)
        groups = np.union1d(self.group_keys, more.group_keys)
        return type(self)(keys, groups, self.fully_grouped and more.fully_grouped, self.signatures)

    def relatives(self, test: DatasetIndex) -> dict[str, Array]:
        """Masks of the test items that are copies, in a training group, or near-duplicates."""
        near = np.zeros(len(test), bool)
        # If both sides have groups, trust them and skip the search for near-duplicates.
        unchecked = np.flatnonzero((test.group_names == "") | (not self.fully_grouped))
        if self.signatures and len(unchecked) and test.infos[0].thumbnail is not None:
            near[unchecked[self.signatures.matches(test[unchecked].infos)[:, 0]]] = True
        exact = np.isin(test.keys(), self.keys)
        grouped = np.isin(_keys_of(test.group_names), self.group_keys) & ~exact
        return {
            "copies of": exact,
            "in a group of": grouped,
            "near-duplicates of": near & ~exact & ~grouped,
        }

    def related(self, test: DatasetIndex, fate: str = "Scored apart") -> tuple[Array, str]:
        """A mask of the test items that are related to training items, and how they are."""
        found = {how: mask for how, mask in self.relatives(test).items() if mask.any()}
        related = np.any([np.zeros(len(test), bool), *found.values()], axis=0)
        if related.all():
            raise InputError(
                f"all test items are {' or '.join(found)} training items, which would inflate "
                "the score"
            )
        for how, mask in found.items():
            names = sorted(test.items[row].name for row in np.flatnonzero(mask))
            log.warning("%s, being %s training items: %s", fate, how, some_of(names, 5))
        return related, " or ".join(found)
