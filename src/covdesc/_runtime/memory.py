"""Refusing a job that cannot fit, and keeping rows on disk."""

import os
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from covdesc._errors import InputError
from covdesc._types import Array, Ints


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


class Spill:
    """Rows of one length in a temporary file, which moves from memory to disk when it is large."""

    def __init__(self, in_memory: int) -> None:
        self._file = tempfile.SpooledTemporaryFile(in_memory)  # noqa: SIM115
        self.count, self.length = 0, 0
        self.dtype: np.dtype[Any] = np.dtype(np.float32)

    def append(self, row: Array) -> None:
        self._file.write(np.ascontiguousarray(row).data)
        self.count, self.length, self.dtype = self.count + 1, row.size, row.dtype

    def take(self, rows: Ints) -> Array:
        out = np.empty((len(rows), self.length), self.dtype)
        for row, target in zip(rows.tolist(), out, strict=True):
            self._file.seek(row * target.nbytes)
            self._file.readinto(target.data.cast("B"))
        return out

    def close(self) -> None:
        self._file.close()
