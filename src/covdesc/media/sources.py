"""What an item can be, and which files are pictures or clips."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from typing import Literal, TypeAlias, cast

from PIL import Image

from covdesc._errors import MediaError
from covdesc._runtime.files import PathLike
from covdesc._types import Array

Source: TypeAlias = PathLike | Image.Image | Array
Kind: TypeAlias = Literal["picture", "clip"]

HEIF_SUFFIXES = {".heic", ".heif", ".hif"}
_PICTURE_SUFFIXES = HEIF_SUFFIXES | {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".avif"),
    *(".gif", ".pbm", ".pgm", ".ppm", ".pnm", ".npy"),
}
CLIP_SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm"}
_BUFFER = 1 << 18


def suffix_of(path: PathLike) -> str:
    return os.path.splitext(path)[1].lower()  # noqa: PTH122


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


@contextmanager
def opened(path: PathLike) -> Iterator[BufferedReader]:
    """A media file, where whatever a decoder raises becomes a `MediaError`."""
    try:
        about = os.stat(path)  # noqa: PTH116 (making a Path takes longer than the call)
        if not stat.S_ISREG(about.st_mode) or not about.st_size:
            raise MediaError("is empty" if stat.S_ISREG(about.st_mode) else "is not a file")
        with open(path, "rb", buffering=min(about.st_size + 1, _BUFFER)) as file:  # noqa: PTH123
            yield cast(BufferedReader, file)
    except (MediaError, MemoryError):
        raise
    except (FileNotFoundError, NotADirectoryError) as error:
        raise MediaError("does not exist") from error
    except PermissionError as error:
        raise MediaError("cannot be read: permission denied") from error
    except Exception as error:  # Decoders raise nearly anything at damaged input.
        raise MediaError(f"is damaged or cut off ({error})") from error


@contextmanager
def naming(name: object) -> Iterator[None]:
    """Put an item's name before the fault that a `MediaError` states."""
    try:
        yield
    except MediaError as error:
        raise MediaError(f"{name} {error}") from error.__cause__


def kind_of_file(path: PathLike) -> Kind | None:
    """By the name, except that a GIF is a clip if it moves."""
    suffix = suffix_of(path)
    if suffix == ".gif":
        try:
            with opened(path) as file, Image.open(file, formats=["GIF"]) as image:
                return "clip" if getattr(image, "is_animated", False) else "picture"
        except MediaError:
            return "picture"
    return "picture" if suffix in _PICTURE_SUFFIXES else "clip" if suffix in CLIP_SUFFIXES else None


def kind_of(source: Source) -> Kind:
    """What a source most likely is. An array is a clip only if it cannot be a picture."""
    if isinstance(source, str | os.PathLike):
        return kind_of_file(source) or "picture"
    return "clip" if not isinstance(source, Image.Image) and source.ndim == 4 else "picture"
