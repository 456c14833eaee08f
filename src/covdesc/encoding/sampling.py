"""A bounded random sample of the covariances of many items."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from covdesc._runtime.cluster import spread
from covdesc._runtime.memory import check_fits
from covdesc._runtime.pool import serial_blas
from covdesc._runtime.progress import track
from covdesc.spd.packed import Stack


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


def _draw[T](stacks_of: Callable[[T], Iterable[Stack]], job: tuple[T, int, list[int]]) -> Stack:
    with serial_blas:
        return _reservoir(stacks_of(job[0]), job[1], np.random.default_rng(job[2]))


def sample_covariances[T](
    stacks_of: Callable[[T], Iterable[Stack]],
    items: Sequence[T],
    keys: Sequence[int],
    count: int,
    seed: int,
) -> Stack:
    """An equal share of `count` from each item. Its key and the seed decide which of its own."""
    quotas = np.diff(np.arange(len(items) + 1) * count // len(items)).tolist()
    jobs = [
        (item, quota, [seed, key])
        for item, quota, key in zip(items, quotas, keys, strict=True)
        if quota
    ]
    sample, filled = Stack.empty(0, 1), 0
    for drawn in track(spread(partial(_draw, stacks_of), jobs), "Sampling covariances", len(jobs)):
        if not filled:
            check_fits(
                count * drawn.values[0].nbytes, f"{count:,} samples", "lower the setting samples"
            )
            sample = Stack.empty(count, drawn.dim)  # Pages that stay unwritten take no memory.
        sample[filled : filled + len(drawn)] = drawn
        filled += len(drawn)
    return sample[:filled]
