"""The memory limit of this process, and a check that a job fits within it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from covdesc._errors import InputError

_ROOT = Path("/")


def _cgroup_files() -> Iterator[Path]:
    """The memory limits of this process's cgroup and of all above it, in versions 2 and 1."""
    groups = {"/"}
    with suppress(OSError):
        lines = (_ROOT / "proc/self/cgroup").read_text("utf-8", "surrogateescape").splitlines()
        entries = (line.split(":", 2) for line in lines)
        groups |= {path for _, kinds, path in entries if not kinds or "memory" in kinds.split(",")}
    for group in (Path(path.lstrip("/")) for path in groups):
        for level in group, *group.parents:
            yield _ROOT / "sys/fs/cgroup" / level / "memory.max"
            yield _ROOT / "sys/fs/cgroup/memory" / level / "memory.limit_in_bytes"


@cache
def memory_limit() -> float:
    """In bytes: the machine's memory, or a container's or a batch job's limit if that is less."""
    limits = [np.inf]
    with suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in _cgroup_files():
        with suppress(OSError, ValueError):
            limits.append(int(path.read_text(encoding="ascii")))
    return min(limits)


def check_fits(size: float, what: str, advice: str) -> None:
    if size > 0.8 * memory_limit():
        sizes = f"{size / 1e9:.3g} GB, and there are {memory_limit() / 1e9:.3g} GB"
        raise InputError(f"{what} would take {sizes}; {advice}")
