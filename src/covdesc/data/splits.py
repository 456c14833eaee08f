"""Folds that keep each group together and each class spread out."""

import numpy as np

from covdesc._types import Ints

NEVER_HELD_OUT = -1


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
