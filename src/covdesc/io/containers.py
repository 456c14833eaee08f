"""Detecting truncated video files, which would otherwise decode without an error."""

import os
import struct
from typing import BinaryIO

_MATROSKA, _RIFF, _GIF = b"\x1aE\xdf\xa3", b"RIFF", b"GIF8"
_REQUIRED_BOXES = {b"mdat", b"moov", b"moof"}


def _read_at(file: BinaryIO, position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count).ljust(count, b"\0")


def _matroska_end(file: BinaryIO) -> int:
    end = 0
    for _ in "header", "segment":
        size = _read_at(file, end + 4, 8)
        width = min(8, 9 - size[0].bit_length())
        unknown = (1 << 7 * width) - 1
        if (length := int.from_bytes(size[:width]) & unknown) == unknown:
            return 0
        end += 4 + width + length
    return end


def _riff_end(file: BinaryIO) -> int:
    end = 0
    while (chunk := struct.unpack("<4sI", _read_at(file, end, 8)))[0] == _RIFF:
        if chunk[1] in (0, 0xFFFFFFFF):
            return 0
        end += 8 + chunk[1]
    return end


def _boxes_end(file: BinaryIO, size: int) -> int:
    position, end = 0, 0
    while position < size:
        length, kind, long_length = struct.unpack(">I4sQ", _read_at(file, position, 16))
        if (length := long_length if length == 1 else length) < 8:
            break
        position += length
        end = position if kind in _REQUIRED_BOXES else end
    return end


def _gif_has_trailer(file: BinaryIO) -> bool:
    """Whether a GIF's blocks lead to its trailer byte. Any data may follow the trailer."""

    def skip_header(length: int) -> None:
        """Skip a header, and the colour table whose length its last byte gives."""
        flags = file.read(length).ljust(length, b"\0")[-1]
        file.seek(6 << (flags & 7) if flags & 0x80 else 0, os.SEEK_CUR)

    file.seek(0)
    skip_header(11)
    file.seek(2, os.SEEK_CUR)
    while (mark := file.read(1)) not in (b";", b""):
        if mark == b",":
            skip_header(9)
        if mark in b",!":
            file.read(1)
            while length := int.from_bytes(file.read(1)):
                file.seek(length, os.SEEK_CUR)
    return mark == b";"


def is_cut_off(file: BinaryIO) -> bool:
    """Whether a file has fewer bytes than it declares.

    Declared frame counts and durations are often wrong, so they are not used.
    """
    size, mark = file.seek(0, os.SEEK_END), _read_at(file, 0, 4)
    if mark == _GIF:
        return not _gif_has_trailer(file)
    if mark == _MATROSKA:
        return _matroska_end(file) > size
    return (_riff_end(file) if mark == _RIFF else _boxes_end(file, size)) > size
