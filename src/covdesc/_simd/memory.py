"""Memory for kernels, which cannot allocate their own."""

import math
import threading

import numpy as np

from covdesc._simd.lanes import WIDTH
from covdesc._types import Array

_CACHE_LINE = 64
_WORTH_ALIGNING = 1 << 12
_thread = threading.local()

# glibc hands freed memory back to the system unless it has seen a block as large freed before.
# Faulting those pages in again would take a third of the time of describing a picture.
np.empty(30 << 20, np.uint8)


def aligned(shape: tuple[int, ...], dtype: type = np.float64) -> Array:
    """Like `np.empty`, but large ones start on a cache line, so that no value straddles two."""
    if (count := math.prod(shape)) < _WORTH_ALIGNING:
        return np.empty(shape, dtype)
    room: Array = np.empty(count + _CACHE_LINE, dtype)
    start = -room.ctypes.data % _CACHE_LINE // room.itemsize
    return room[start : start + count].reshape(shape)


def scratch(values: int) -> Array:
    """Room for so many float64 `Lanes`, until this thread asks again. Reuse spares page faults."""
    if len(getattr(_thread, "room", ())) < values * WIDTH:
        _thread.room = aligned((max(values * WIDTH, _WORTH_ALIGNING),))
    room: Array = _thread.room
    return room
