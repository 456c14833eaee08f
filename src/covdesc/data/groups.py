"""Merging groups of items."""

import numpy as np

from covdesc._types import Array, Ints


def numbered(values: Array) -> Ints:
    """A group for each distinct value, numbered in order of first appearance."""
    _, firsts, inverse = np.unique(values, return_index=True, return_inverse=True)
    return np.asarray(firsts.argsort().argsort()[inverse])


def pairs_within(groups: Ints) -> Ints:
    """Edges that connect each group: every member is paired with the group's first."""
    _, firsts, inverse = np.unique(groups, return_index=True, return_inverse=True)
    pairs = np.column_stack([np.arange(len(groups)), firsts[inverse]])
    return np.asarray(pairs[pairs[:, 0] != pairs[:, 1]])


def merged(groups: Ints, pairs: Ints, limits: Array | float = np.inf) -> Ints:
    """The groups after merging those of each pair of items in turn.

    A pair is skipped if the merged group would exceed the size limit of its first item.
    """
    if (groups[pairs[:, 0]] == groups[pairs[:, 1]]).all():
        return numbered(groups)
    from scipy.cluster.hierarchy import DisjointSet  # It takes a while to import.

    sets, limits = DisjointSet(range(len(groups))), np.broadcast_to(limits, groups.shape)
    for one, other in pairs_within(groups).tolist():
        sets.merge(one, other)
    for one, other in pairs.tolist():
        if sets.subset_size(one) + sets.subset_size(other) <= limits[one]:
            sets.merge(one, other)
    return numbered(np.array([sets[item] for item in range(len(groups))]))
