"""Decoding a picture file to upright pixels in their stored dtype.

Pillow decodes what it can without loss. It truncates colour to 8 bits, so other decoders read
pictures of a higher bit depth.
"""

import io
import logging
import os
import re
import struct
from functools import cache
from importlib.util import find_spec
from typing import BinaryIO

import numpy as np
from PIL import Image, UnidentifiedImageError

from covdesc._errors import MediaError
from covdesc._types import Array
from covdesc.io.pixels import TOO_LARGE, check_size, from_pillow, orientation_of, upright
from covdesc.io.sources import CLIP_SUFFIXES, HEIF_SUFFIXES, Encoded, Source, opened, suffix_of

_A_CLIP = "is a clip, where a picture is needed"
_FORMATS = ["JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF"]
_PNG_EXTRAS, _PNG_TAIL = re.compile(b"acTL|eXIf|profile type exif|tiff:Orientation"), 1 << 17
"""Markers of animation or of an EXIF orientation. Only files that have one need Pillow."""
_TIFF_MAGIC = {b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"}
_HEIF_BRANDS = {b"heic", b"heix", b"hevc", b"heim", b"heis", b"mif1", b"msf1"}
_AVIF_BRANDS = re.compile(b"avif|avis")
_AV1_DEPTH = re.compile(b"av1C\x81.(.)", re.DOTALL)
"""Finds the byte of each AV1 configuration whose flags give the depth."""
_HIGH_DEPTH, _TWELVE_BITS = 0x40, 0x20

# These log harmless oddities of valid files, which Python prints if no handler is set.
for _library in "imagecodecs", "tifffile":
    logging.getLogger(_library).addHandler(logging.NullHandler())


def _png(data: bytes) -> Array:
    from imagecodecs import png_decode

    check_size(*struct.unpack_from(">II", data, 16))
    if (
        not _PNG_EXTRAS.search(data, 0, max(0, data.find(b"IDAT")))
        and b"eXIf" not in data[-_PNG_TAIL:]
    ):
        return png_decode(data)
    with Image.open(io.BytesIO(data), formats=["PNG"]) as image:
        if getattr(image, "is_animated", False):
            raise MediaError(_A_CLIP)
        return upright(png_decode(data), orientation_of(image))


def _deep_ppm(file: BinaryIO) -> Array:
    import av

    file.seek(0)
    codec = av.CodecContext.create("ppm", "r")
    (frame,) = codec.decode(av.Packet(file.read()))
    return frame.to_ndarray().astype(np.uint16)


def _deep_avif(file: BinaryIO) -> Array | None:
    """Floats from 0 to 1, if the picture has more than 8 bits."""
    from imagecodecs import avif_decode

    file.seek(0)
    data = file.read()
    flags = [found[0] for found in _AV1_DEPTH.findall(data.partition(b"mdat")[0])]
    if not any(f & _HIGH_DEPTH for f in flags) or (pixels := avif_decode(data)).dtype == np.uint8:
        return None
    return np.asarray(pixels / np.float32(4095 if any(f & _TWELVE_BITS for f in flags) else 1023))


@cache
def _has_heif() -> bool:
    return find_spec("pillow_heif") is not None


def _heif(file: BinaryIO) -> Array:
    if not _has_heif():
        raise MediaError("is HEIC, which needs the extra 'heif': pip install 'covdesc[heif]'")
    import pillow_heif

    picture = pillow_heif.open_heif(file, convert_hdr_to_8bit=False)
    check_size(*picture.size)
    return np.array(picture)


def _by_pillow(file: BinaryIO, suffix: str) -> Array:
    try:
        image = Image.open(file, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise MediaError(TOO_LARGE) from error
    except UnidentifiedImageError as error:
        fault = _A_CLIP if suffix in CLIP_SUFFIXES else "is not a picture in a known format"
        raise MediaError(fault) from error
    with image:
        check_size(*image.size)
        if image.format != "MPO" and getattr(image, "is_animated", False):
            raise MediaError(_A_CLIP)
        if image.format == "PPM" and image.mode == "RGB":
            arguments = image.tile[0].args
            if isinstance(arguments, tuple) and arguments[-1] > 255:
                return _deep_ppm(file)
        if image.format == "AVIF" and (pixels := _deep_avif(file)) is not None:
            return upright(pixels, orientation_of(image))
        return from_pillow(image)


def decode_channels(source: Source, page: int | None) -> Array | None:
    """The planes of a TIFF whose channels are not colours, on the last axis; else None."""
    if not isinstance(source, bytes | str | os.PathLike):
        return None
    with opened(source) as file:
        if file.peek(4)[:4] not in _TIFF_MAGIC:
            return None
        from covdesc.io.tiff_channels import read_channels

        return read_channels(file, page)


def decode(source: Encoded, page: int | None = None) -> Array:
    """A file's pixels, laid out as by `from_pillow`. Its content decides the format."""
    with opened(source) as file:
        head, suffix = file.peek(64)[:64], suffix_of(source)
        if head.startswith(b"\x89PNG"):
            return _png(file.read())
        if head[:4] in _TIFF_MAGIC:
            from covdesc.io.tiff import read_tiff

            return read_tiff(file, page)
        is_heif = head[4:8] == b"ftyp" and (head[8:12] in _HEIF_BRANDS or suffix in HEIF_SUFFIXES)
        if is_heif and not _AVIF_BRANDS.search(head, 8, int.from_bytes(head[:4])):
            return _heif(file)
        return _by_pillow(file, suffix)
