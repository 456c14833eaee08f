"""An on-disk cache of results, keyed by everything that they depend on.

The key covers the stages' settings and versions, and the versions of covdesc and its decoders.
Entries are written atomically and carry a checksum, so runs can share a folder or be killed.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from importlib import metadata
from pathlib import Path
from stat import S_ISREG

import numpy as np
import safetensors.numpy

from covdesc import __version__
from covdesc._runtime.files import write_whole
from covdesc._types import Arrays

folder: ContextVar[Path | None] = ContextVar("cache", default=None)

_LIBRARIES = (
    "numpy",
    "numba",
    "pillow",
    "pillow-heif",
    "imagecodecs",
    "tifffile",
    "av",
    "torch",
    "transformers",
)


@cache
def _software_digest() -> bytes:
    digest = hashlib.sha256(__version__.encode())
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            digest.update(f"{library} {metadata.version(library)}".encode())
    return digest.digest()


def digest_of_arrays(arrays: Arrays) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.ravel().data)
    return digest.hexdigest()


def _file_state(path: Path) -> tuple[int, ...]:
    """Whether `path` is a regular file, then the fields that change when it is modified."""
    status = path.stat()
    return (
        S_ISREG(status.st_mode),
        status.st_ino,
        status.st_size,
        status.st_mtime_ns,
        status.st_ctime_ns,
    )


def _store(entry: Path, arrays: Arrays) -> None:
    # safetensors sorts the names, so a numeric prefix keeps their order.
    data = safetensors.numpy.save(
        {f"{i:04} {n}": np.ascontiguousarray(a) for i, (n, a) in enumerate(arrays.items())}
    )
    write_whole(entry, hashlib.sha256(data).digest() + data)


def cached(cache_key: str | None, compute: Callable[[], Arrays], source: object = None) -> Arrays:
    """Memoise `compute()`, which must depend only on `cache_key` and the content of `source`.

    The cache is bypassed if none is in use, if there is no key, or if `source` is given but is
    neither a path nor a file's bytes.
    """
    if (
        (root := folder.get()) is None
        or cache_key is None
        or not isinstance(source, str | os.PathLike | bytes | None)
    ):
        return compute()
    digest = hashlib.sha256(_software_digest() + cache_key.encode())
    if isinstance(source, bytes):
        digest.update(source)
    path = None if source is None or isinstance(source, bytes) else Path(source)
    before = None
    if path:
        with suppress(OSError):
            if (state := _file_state(path))[0]:
                with path.open("rb") as file:
                    digest.update(
                        hashlib.file_digest(file, "sha256").digest() + os.fsencode(path.suffix)
                    )
                before = state
        if before is None:
            return compute()  # The reader gives a better error for an unreadable file.
    entry = root / digest.hexdigest()[:2] / digest.hexdigest()[2:]
    with suppress(OSError):
        if (data := entry.read_bytes())[:32] == hashlib.sha256(data[32:]).digest():
            return {
                name[5:]: array for name, array in sorted(safetensors.numpy.load(data[32:]).items())
            }
    arrays = compute()
    with suppress(OSError):  # A failed write, as on a full disk, must not lose the result.
        if not path or _file_state(path) == before:
            _store(entry, arrays)
    return arrays
