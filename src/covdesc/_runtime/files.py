"""Writing outputs so that no other file is lost, and a failure never damages an earlier output."""

import os
import secrets
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from covdesc._errors import OutputError

type PathLike = str | os.PathLike[str]

_METADATA_BYTES = 1 << 14
"""Bytes at each end of a file in which formats keep their metadata."""


@dataclass(frozen=True)
class OutputKind:
    name: str
    suffixes: tuple[str, ...] | None
    """The allowed suffixes. None allows any that is not in `_OTHER_FORMATS`."""
    recognises: Callable[[Path], bool]
    """Whether a file is an earlier output of this kind, which may be replaced."""


_OTHER_FORMATS = {
    *(".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".avif", ".heic", ".svg"),
    *(".mp4", ".mov", ".mkv", ".avi", ".webm", ".pdf", ".csv", ".tsv", ".html", ".npy", ".npz"),
    *(".json", ".xlsx", ".parquet", ".onnx"),
}


def has_mark(path: Path, mark: bytes) -> bool:
    """Whether `mark` lies near the start or the end of a file."""
    with path.open("rb") as file:
        start = file.read(_METADATA_BYTES)
        file.seek(max(0, file.seek(0, os.SEEK_END) - _METADATA_BYTES))
        return mark in start or mark in file.read()


def has_arrays(path: Path, *names: str) -> bool:
    """Whether a file is an .npz archive of just these arrays."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return set(archive.namelist()) == {f"{name}.npy" for name in names}
    return False


@contextmanager
def _as_output_error(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error


def _check_name(path: PathLike, kind: OutputKind) -> None:
    target, suffix = Path(path).resolve(), Path(path).suffix.lower()
    if target.exists() and not target.is_file():
        raise OSError("it is a folder" if target.is_dir() else "it is not a regular file")
    if not target.parent.is_dir():
        raise OSError(f"there is no folder {Path(path).parent}")
    if kind.suffixes is None and suffix in _OTHER_FORMATS:
        raise OSError(f"a {kind.name} is not a {suffix} file; choose another suffix")
    if kind.suffixes is not None and suffix not in kind.suffixes:
        raise OSError(f"a {kind.name} must end in {' or '.join(filter(None, kind.suffixes))}")


def _check_replaceable(target: Path, kind: OutputKind, force: bool) -> None:
    if not force and target.exists() and target.stat().st_size and not kind.recognises(target):
        raise OSError(
            f"it exists, and is not an earlier {kind.name} that can safely be replaced; "
            "--force (force=True) replaces it"
        )


def _identity(path: PathLike) -> tuple[int, int] | None:
    """What all the names and links of one file have in common."""
    with suppress(OSError, ValueError):
        status = Path(path).stat()
        return status.st_dev, status.st_ino
    return None


def check_outputs(
    outputs: Sequence[tuple[PathLike | None, OutputKind]], inputs: Iterable[PathLike], force: bool
) -> None:
    """Fail before the work if an output could not be written, or would destroy a file.

    Not even `force` lets it replace an input or another output.
    """
    files, earlier = set(filter(None, map(_identity, inputs))), set[str]()
    for path, kind in ((path, kind) for path, kind in outputs if path is not None):
        target = Path(path).resolve()
        with _as_output_error(path):
            if target.is_file() and _identity(target) in files:
                raise OSError("it is one of the inputs")
            # Names that differ only in case are one file on Windows and macOS.
            if str(target).casefold() in earlier:
                raise OSError("another output has that name")
            _check_name(path, kind)
            with suppress(PermissionError):  # `replacing` keeps the output beside a locked file.
                _check_replaceable(target, kind, force)
            tempfile.TemporaryFile(dir=target.parent).close()
        earlier.add(str(target).casefold())


@contextmanager
def replacing(path: PathLike, kind: OutputKind, force: bool = False) -> Iterator[BinaryIO]:
    """Open a temporary file that atomically replaces `path` once it is complete and on disk.

    If another program has locked `path`, the output is kept beside it and the error says where.
    """
    target = Path(path).resolve()
    temporary = target.with_name(f".covdesc-{secrets.token_hex(8)}.part")
    with _as_output_error(path):
        _check_name(path, kind)
        try:
            with temporary.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, temporary)
                yield file
                file.flush()
                os.fsync(file.fileno())
            try:
                _check_replaceable(target, kind, force)
                temporary.replace(target)
            except PermissionError as error:
                fallback = temporary.rename(
                    target.with_stem(f"{target.stem}-{secrets.token_hex(3)}")
                )
                raise OSError(
                    f"it is locked, perhaps open in another program; the output is in {fallback}"
                ) from error
        finally:
            temporary.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    """Write a cache entry atomically, so that other processes never see part of it."""
    temporary = path.with_suffix(f".{secrets.token_hex(8)}.part")
    try:
        path.parent.mkdir(exist_ok=True)
        temporary.write_bytes(content)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def relative_path(path: Path, folder: Path) -> str:
    """`path` relative to `folder`, with forward slashes; absolute if it is on another drive."""
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:
        return path.absolute().as_posix()
