"""Rows that spill from memory to a temporary file past a size limit."""

import shutil
import tempfile
import threading
import weakref
from typing import Any

import numpy as np

from covdesc._errors import OutputError
from covdesc._types import Array, Ints

_IN_MEMORY = 1 << 27


def _no_room(reason: str) -> OutputError:
    return OutputError(
        f"cannot keep descriptors in {tempfile.gettempdir()}: {reason}; set TMPDIR to a larger disk"
    )


def check_disk_fits(size: int) -> None:
    if size > _IN_MEMORY and size > (free := shutil.disk_usage(tempfile.gettempdir()).free):
        raise _no_room(f"they take {size / 1e9:.3g} GB, and {free / 1e9:.3g} GB are free")


class SpooledRows:
    """Rows of equal length. Reading is thread-safe, and the file is deleted with this object."""

    def __init__(self, among: int = 1) -> None:
        """`among` is the number of instances that share the in-memory limit."""
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY // among)  # noqa: SIM115
        self._reading = threading.Lock()
        weakref.finalize(self, self._file.close)
        self.count, self.length = 0, 0
        self.dtype: np.dtype[Any] = np.dtype(np.float32)

    def append(self, row: Array) -> None:
        try:
            self._file.write(np.ascontiguousarray(row).data)
        except OSError as error:
            raise _no_room(str(error.strerror)) from error
        self.count, self.length, self.dtype = self.count + 1, row.size, row.dtype

    def take(self, rows: Ints) -> Array:
        out = np.empty((len(rows), self.length), self.dtype)
        with self._reading:
            for row, target in zip(rows.tolist(), out, strict=True):
                self._file.seek(row * target.nbytes)
                self._file.readinto(target.data.cast("B"))
        return out
