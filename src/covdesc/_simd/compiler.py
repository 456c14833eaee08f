"""How kernels are compiled and cached.

Kernels cannot allocate: their callers pass in all memory. That spares reference counting, and
keeps alive whatever a pointer from `covdesc._simd.pointers` points into.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import FunctionCache

from covdesc._runtime.progress import log

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


@cache
def _digest_of_kernel_sources() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    marks = (b"@kernel", b"@helper", b"llvmlite")
    return hashlib.sha256(b"".join(s for s in sources if any(m in s for m in marks))).hexdigest()


@cache
def _announce_compiling() -> None:
    log.info("Compiling for this processor; later runs start at once")


class _PackageCache(FunctionCache):  # type: ignore[misc]
    """Goes stale when any kernel changes. Numba's own misses a callee in another file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _digest_of_kernel_sources()

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all its implementations, which only compiling needs.
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            if (compiled := self._load_overload(signature, context)) is not None:
                return compiled
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk should cost time, not the result.
            super().save_overload(signature, compiled)


def kernel(function: F) -> F:
    """Compile a function that Python calls. It runs without the interpreter lock."""
    dispatcher = njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        dispatcher._cache = _PackageCache(function)
    return cast(F, dispatcher)


def helper(function: F) -> F:
    """Compile a function that only kernels call, into each of them."""
    return cast(F, njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))
