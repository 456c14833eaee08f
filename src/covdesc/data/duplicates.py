"""Grouping near-duplicates: other exposures, sizes, crops, turns or compressions of one picture."""

from collections.abc import Sequence

import numpy as np

from covdesc._types import Array
from covdesc.data.links import Links
from covdesc.data.signatures import Signatures
from covdesc.io.reader import ItemInfo

_LONGEST_CHAIN = 24
"""Without this limit, a slow pan would chain a whole class together."""
MOST_OF_A_CLASS = 0.8
"""A larger share in one group would leave too little of the class to learn from."""


def link_near_duplicates(
    infos: Sequence[ItemInfo], labels: Array, ungrouped: Array, links: Links
) -> None:
    """Join in `links` the pairs of near-duplicates of which at least one is `ungrouped`."""
    if not ungrouped.any() or (signatures := Signatures.of(infos, labels)) is None:
        return
    pairs = signatures.matches(infos, same_set=True)
    pairs = pairs[ungrouped[pairs].any(axis=1)]
    for one, other in pairs.tolist():
        if links.size(one) + links.size(other) <= _LONGEST_CHAIN:
            links.join(one, other)
    # Many shots of one specimen now form several groups. Unlike the stretches of a pan, those
    # match each other through any of their members, so one member stands for each.
    _, classes, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    limits, matched, merging = MOST_OF_A_CLASS * class_sizes[classes], np.unique(pairs), len(pairs)
    while merging:
        groups = links.groups()
        rows = matched[np.unique(groups[matched], return_index=True)[1]]
        pairs = rows[signatures[rows].matches([infos[row] for row in rows], same_set=True)]
        for one, other in pairs[ungrouped[pairs].any(axis=1)].tolist():
            if links.size(one) + links.size(other) <= limits[one]:
                links.join(one, other)
        merging = links.groups().max() < groups.max()
