"""Grouping near-duplicates: other exposures, sizes, crops, turns or compressions of one picture."""

from collections.abc import Sequence

import numpy as np

from covdesc._types import Array, Ints
from covdesc.data.groups import merged
from covdesc.data.signatures import Signatures
from covdesc.io.reader import ItemInfo

_MAX_CHAIN = 24
"""The largest group that chained matches may form, or a slow pan would join a whole class."""
MAX_CLASS_FRACTION = 0.8
"""The largest fraction of a class in one group. More would leave too little to learn from."""


def merge_near_duplicates(
    infos: Sequence[ItemInfo], signatures: Signatures, labels: Array, ungrouped: Array, groups: Ints
) -> Ints:
    """`groups`, merged over the pairs of near-duplicates of which at least one is `ungrouped`."""
    pairs = signatures.matches(infos, same_set=True)
    pairs = pairs[ungrouped[pairs].any(axis=1)]
    groups, matched = merged(groups, pairs, _MAX_CHAIN), np.unique(pairs)
    # The limit on chains has cut many shots of one specimen into several groups. Unlike the
    # pieces of a slow pan, any members of those match, so compare one member of each group.
    _, classes, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    while len(matched):
        rows, before = matched[np.unique(groups[matched], return_index=True)[1]], groups.max()
        pairs = rows[signatures[rows].matches([infos[row] for row in rows], same_set=True)]
        pairs = pairs[ungrouped[pairs].any(axis=1)]
        groups = merged(groups, pairs, MAX_CLASS_FRACTION * class_sizes[classes])
        if groups.max() == before:
            break
    return groups
