"""Writing a file so that a failure never damages the one that was there."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from covdesc._errors import OutputError

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def _blaming(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error


def check_writable(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Fail now if `replacing(path)` would fail after the work is done, or destroy an input."""
    target = Path(path).resolve()
    with _blaming(path):
        if target.exists() and not target.is_file():
            raise OSError("it is a folder" if target.is_dir() else "it is not a regular file")
        if target.exists() and any(Path(p).exists() and target.samefile(p) for p in inputs):
            raise OSError("it is one of the inputs")
        if not target.parent.is_dir():
            raise OSError(f"there is no folder {Path(path).parent}")
        tempfile.TemporaryFile(dir=target.parent).close()


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole and on disk."""
    check_writable(path)
    target = Path(path).resolve()
    draft = target.with_name(f".covdesc-{secrets.token_hex(8)}.part")
    with _blaming(path):
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
