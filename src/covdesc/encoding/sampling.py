"""A bounded random sample of the covariances of many items."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from covdesc._runtime.pool import imap
from covdesc._runtime.progress import track
from covdesc.spd._stack import Stack


def _reservoir(stacks: Iterable[Stack], quota: int, rng: np.random.Generator) -> Stack:
    """A uniform sample from a stream: each gets a random key, and the least keys stay."""
    held: list[Stack] = []
    keys = np.empty(0)
    for stack in stacks:
        new_keys = rng.random(len(stack))
        best = np.argsort(new_keys)[:quota]
        held, keys = [*held, stack[best]], np.append(keys, new_keys[best])
        if len(keys) > 2 * quota:
            best = np.argsort(keys)[:quota]
            held, keys = [Stack.joined(held)[best]], keys[best]
    return Stack.joined(held)[np.argsort(keys)[:quota]]


def sample_covariances(
    stacks_of: Callable[[int], Iterable[Stack]], keys: Sequence[int], count: int, seed: int
) -> Stack:
    """An equal share of `count` from each item. Its key and the seed decide which of its own."""
    quotas = np.diff(np.arange(len(keys) + 1) * count // len(keys))
    chosen = np.flatnonzero(quotas).tolist()

    def draw(item: int) -> Stack:
        return _reservoir(stacks_of(item), quotas[item], np.random.default_rng([seed, keys[item]]))

    sample, filled = Stack.empty(0, 1), 0
    for drawn in track(imap(draw, chosen), "Sampling covariances", len(chosen)):
        if not filled:  # Pages that stay unwritten take no memory.
            sample = Stack.empty(count, drawn.dim)
        sample[filled : filled + len(drawn)] = drawn
        filled += len(drawn)
    return sample[:filled]
