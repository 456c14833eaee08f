"""What an item can be, and which files are pictures or clips."""

import os
import stat
import struct
import sys
import traceback
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedReader, BytesIO
from typing import Literal, cast

from PIL import Image

from covdesc._errors import MediaError
from covdesc._runtime.files import PathLike
from covdesc._types import Array


@dataclass(frozen=True)
class Unreadable:
    """A placeholder for a Pillow image that failed to load. Reading it raises the error."""

    fault: str


type Encoded = PathLike | bytes
"""A file, or its content."""
type Source = Encoded | Image.Image | Array | Unreadable
type Kind = Literal["picture", "clip"]

HEIF_SUFFIXES = {".heic", ".heif", ".hif"}
_PICTURE_SUFFIXES = HEIF_SUFFIXES | {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".avif"),
    *(".gif", ".pbm", ".pgm", ".ppm", ".pnm", ".npy"),
}
CLIP_SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm"}
_DECODED_FORMATS = {"JPEG", "MPO", "PNG", "TIFF", "BMP", "PPM", "AVIF"}
_BUFFER = 1 << 18

_DATA_ERRORS = OSError, EOFError, SyntaxError, ValueError, struct.error, zlib.error
_PARSERS = "PIL.", "tifffile.", "numpy.lib.", "pillow_heif."
"""Pure-Python parsers, which also raise errors such as KeyError or TypeError on bad data."""


def suffix_of(path: Encoded) -> str:
    return "" if isinstance(path, bytes) else os.path.splitext(path)[1].lower()  # noqa: PTH122


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _means_bad_data(error: Exception) -> bool:
    """Whether a decoder raised this because of bad data, and not because of a bug in covdesc."""
    modules = [
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    ffmpeg_errors = getattr(sys.modules.get("av"), "FFmpegError", ())
    return (
        isinstance(error, (*_DATA_ERRORS, ffmpeg_errors))
        or type(error).__module__.startswith("imagecodecs")
        or any(module.startswith(_PARSERS) for module in modules)
    )


@contextmanager
def decoder_faults() -> Iterator[None]:
    """Turn what decoders raise for a bad file into a `MediaError`."""
    try:
        yield
    except MediaError, MemoryError:
        raise
    except (FileNotFoundError, NotADirectoryError) as error:
        raise MediaError("does not exist") from error
    except PermissionError as error:
        raise MediaError("cannot be read: permission denied") from error
    except Exception as error:
        if not _means_bad_data(error):
            raise
        raise MediaError(f"is damaged or cut off ({error})") from error


@contextmanager
def opened(source: Encoded) -> Iterator[BufferedReader]:
    """A media file, to be decoded under `decoder_faults`."""
    with decoder_faults():
        if isinstance(source, bytes):
            yield BufferedReader(BytesIO(source))
            return
        status = os.stat(source)  # noqa: PTH116 (making a Path takes longer than the call)
        if not stat.S_ISREG(status.st_mode) or not status.st_size:
            raise MediaError("is empty" if stat.S_ISREG(status.st_mode) else "is not a file")
        with open(source, "rb", buffering=min(status.st_size + 1, _BUFFER)) as file:  # noqa: PTH123
            yield cast(BufferedReader, file)


def check_single_frame(image: Image.Image) -> None:
    """Refuse an image of several frames, unless the caller has moved to one of them."""
    if image.format != "MPO" and (count := getattr(image, "n_frames", 1)) > 1 and not image.tell():
        raise MediaError(f"has {count} pages or frames; pass image.copy() to use the first")


def _undecoded_file(image: Image.Image) -> bytes | None:
    """The file of an image that is not loaded yet. Pillow would cut its 16-bit colour to 8 bits."""
    if image.format not in _DECODED_FORMATS or not getattr(image, "tile", None) or image.tell():
        return None
    if getattr(image, "decoderconfig", None):  # The caller has asked for a draft.
        return None
    if (file := getattr(image, "fp", None)) and not getattr(file, "closed", False):
        file.seek(0)  # The path may lead to another file by now.
        return bytes(file.read())
    with opened(getattr(image, "filename", "")) as reopened:
        return reopened.read()


def snapshot(image: Image.Image, copy: bool) -> Source:
    """Capture a Pillow image's content, so that later changes to it or its file do not matter."""
    try:
        with decoder_faults():
            if (content := _undecoded_file(image)) is not None:
                return content
            check_single_frame(image)
            image.load()
            return image.copy() if copy else image
    except MediaError as error:
        return Unreadable(str(error))


@contextmanager
def naming(name: object) -> Iterator[None]:
    """Prefix the message of any `MediaError` with an item's name."""
    try:
        yield
    except MediaError as error:
        raise MediaError(f"{name} {error}") from error.__cause__


def kind_of_file(path: PathLike) -> Kind | None:
    """The kind of a file by its suffix, except that an animated GIF is a clip."""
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
    return "clip" if getattr(source, "ndim", 0) == 4 else "picture"
