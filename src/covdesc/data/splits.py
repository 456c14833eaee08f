"""Groups of items, and stratified folds that keep each group together."""

import numpy as np

from covdesc._types import Array, Ints

NEVER_HELD_OUT = -1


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


def assign_folds(classes: Ints, groups: Ints, count: int, seed: int) -> Ints:
    """Stratified group k-fold: each item's fold, from 0 to at most `count` - 1.

    A group that holds a whole class is `NEVER_HELD_OUT`, since the class cannot be learnt without
    it.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    members = np.zeros((groups.max() + 1, classes.max() + 1), np.int32)
    np.add.at(members, (groups, classes), 1)
    sizes = np.maximum(members.sum(axis=0), 1)
    needed = (members == sizes).any(axis=1)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(~needed))
    order = order[np.argsort(-(members[order] / sizes).max(axis=1), kind="stable")]
    folds, loads = np.full(len(members), NEVER_HELD_OUT), np.zeros((count, len(sizes)), np.int64)
    for group in order:
        share = members[group]
        takes_a_whole_class = (loads + share == sizes).any(axis=1)
        crowding = loads @ (share / sizes**2)
        fold = np.lexsort((loads.sum(axis=1), crowding, takes_a_whole_class))[0]
        if not takes_a_whole_class[fold]:
            folds[group], loads[fold] = fold, loads[fold] + share
    held = folds != NEVER_HELD_OUT
    folds[held] = np.unique(folds[held], return_inverse=True)[1]
    return folds[groups]
