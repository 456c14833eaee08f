"""Grouping near-duplicates: other exposures, sizes, crops, turns or compressions of one picture."""

from collections.abc import Sequence

import numpy as np

from covdesc._types import Array, Ints
from covdesc.data.groups import merged
from covdesc.data.signatures import Signatures
from covdesc.io.reader import ItemInfo

_LONGEST_CHAIN = 24
"""Without this limit, a slow pan would chain a whole class together."""
MOST_OF_A_CLASS = 0.8
"""A larger share in one group would leave too little of the class to learn from."""


def merge_near_duplicates(
    infos: Sequence[ItemInfo], signatures: Signatures, labels: Array, ungrouped: Array, groups: Ints
) -> Ints:
    """`groups`, merged over the pairs of near-duplicates of which at least one is `ungrouped`."""
    pairs = signatures.matches(infos, same_set=True)
    pairs = pairs[ungrouped[pairs].any(axis=1)]
    groups, matched = merged(groups, pairs, _LONGEST_CHAIN), np.unique(pairs)
    # Many shots of one specimen now form several groups. Unlike the pieces of a slow pan, those
    # match each other through any of their members, so one member stands for each.
    _, classes, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    while len(matched):
        rows, before = matched[np.unique(groups[matched], return_index=True)[1]], groups.max()
        pairs = rows[signatures[rows].matches([infos[row] for row in rows], same_set=True)]
        pairs = pairs[ungrouped[pairs].any(axis=1)]
        groups = merged(groups, pairs, MOST_OF_A_CLASS * class_sizes[classes])
        if groups.max() == before:
            break
    return groups
