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
from typing import Any, cast

import numba
from numba import njit
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from covdesc._runtime.files import write_whole
from covdesc._runtime.progress import log

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


@cache
def _digest_of_kernel_sources() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    marks = (b"@kernel", b"@helper", b"llvmlite")
    return hashlib.sha256(b"".join(s for s in sources if any(m in s for m in marks))).hexdigest()


@cache
def _announce_compiling() -> None:
    log.info("Compiling for this processor; later runs start at once")


class _CheckedFiles:
    """One file for each compiled form, with a checksum, since loading damaged code would crash.

    It takes the place of Numba's index and data files, which are trusted as they are.
    """

    def __init__(self, folder: str, function_name: str) -> None:
        self._folder, self._function_name = Path(folder), function_name

    def _path(self, key: tuple[Any, ...]) -> Path:
        signature_and_processor = hashlib.sha256(repr(key[:2]).encode()).hexdigest()[:16]
        return self._folder / f"{self._function_name}.{signature_and_processor}.nbc"

    def _checksum(self, key: tuple[Any, ...], content: bytes) -> bytes:
        """It covers all kernels' source, as Numba's own stamp misses a callee in another file."""
        origin = f"{key[:2]!r} {numba.__version__} {_digest_of_kernel_sources()}"
        return hashlib.sha256(origin.encode() + content).digest()

    def load(self, key: tuple[Any, ...]) -> Any:
        stored = self._path(key).read_bytes()
        checksum, content = stored[:32], stored[32:]
        return pickle.loads(content) if checksum == self._checksum(key, content) else None

    def save(self, key: tuple[Any, ...], compiled: Any) -> None:
        content = dumps(compiled)
        write_whole(self._path(key), self._checksum(key, content) + content)

    def flush(self) -> None:
        for path in self._folder.glob(f"{self._function_name}.*.nbc"):
            path.unlink(missing_ok=True)


class _PackageCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(self._cache_path, self._impl.filename_base)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all its implementations, which only compiling needs.
        with suppress(OSError):
            if (compiled := self._load_overload(signature, context)) is not None:
                return compiled
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk should cost time, not the result.
            super().save_overload(signature, compiled)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls. It runs without the interpreter lock."""
    dispatcher = njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        dispatcher._cache = _PackageCache(function)
    return cast(F, dispatcher)


def helper[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only kernels call, into each of them."""
    return cast(F, njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))
