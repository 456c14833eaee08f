"""Refusing a job that cannot fit."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from covdesc._errors import InputError


@cache
def memory_limit() -> float:
    """In bytes: the machine's memory, or the container's if that is less."""
    limits = [np.inf]
    with suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for name in "memory.max", "memory/memory.limit_in_bytes":
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text(encoding="ascii")))
    return min(limits)


def check_fits(size: float, what: str, advice: str) -> None:
    if size > 0.8 * memory_limit():
        sizes = f"{size / 1e9:.3g} GB, and there are {memory_limit() / 1e9:.3g} GB"
        raise InputError(f"{what} would take {sizes}; {advice}")
