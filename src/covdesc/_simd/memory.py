"""Memory for kernels, which cannot allocate their own."""

import math
import threading
import weakref
from collections import defaultdict

import numpy as np

from covdesc._simd.lanes import WIDTH
from covdesc._types import Array

_CACHE_LINE = 64
_WORTH_ALIGNING = 1 << 12
_RECYCLED_BYTES = range(1 << 16, 1 << 24)
_MOST_IDLE_BYTES = 1 << 24
"""For each size of buffer."""
_thread = threading.local()
_idle: defaultdict[int, list[memoryview]] = defaultdict(list)


def _new_buffer(size: int) -> memoryview:
    room = np.empty(size + _CACHE_LINE, np.uint8)
    return room[-room.ctypes.data % _CACHE_LINE :].data


def _release(buffer: memoryview, size: int) -> None:
    if len(_idle[size]) * size < _MOST_IDLE_BYTES:
        _idle[size].append(buffer)


def aligned(shape: tuple[int, ...], dtype: type = np.float64) -> Array:
    """Like `np.empty`, but large ones start on a cache line, so that no value straddles two.

    Their memory is reused once the last view of it is dropped. The allocator would hand it back to
    the system, and faulting it in again takes a third of the time of describing a picture.
    """
    # A range searches for a NumPy integer one value at a time, so the count is a Python one.
    if (count := int(math.prod(shape))) < _WORTH_ALIGNING:
        return np.empty(shape, dtype)
    if (size := count * np.dtype(dtype).itemsize) not in _RECYCLED_BYTES:
        return np.frombuffer(_new_buffer(size), dtype, count).reshape(shape)
    size = 1 << (size - 1).bit_length()
    try:
        buffer = _idle[size].pop()
    except IndexError:
        buffer = _new_buffer(size)
    flat: Array = np.frombuffer(buffer, dtype, count)
    weakref.finalize(flat, _release, buffer, size).atexit = False
    return flat.reshape(shape)


def zeros(shape: tuple[int, ...], dtype: type = np.float64) -> Array:
    """`aligned`, and filled with 0."""
    out = aligned(shape, dtype)
    out.fill(0)
    return out


def scratch(values: int) -> Array:
    """Room for so many float64 `Lanes`, until this thread asks again. Reuse spares page faults."""
    if len(getattr(_thread, "room", ())) < values * WIDTH:
        _thread.room = aligned((max(values * WIDTH, _WORTH_ALIGNING),))
    room: Array = _thread.room
    return room
