"""From a picture file or a Pillow image to upright pixels in their own number type.

Pillow reads what it reads exactly. It cuts deep colour to 8 bits, so other decoders take that.
"""

import io
import logging
import re
import struct
from functools import cache
from importlib.util import find_spec
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from covdesc._errors import MediaError
from covdesc._runtime.files import PathLike
from covdesc._types import Array
from covdesc.media.sources import CLIP_SUFFIXES, HEIF_SUFFIXES, opened, suffix_of

MAX_PIXELS = 178_956_970
"""Pillow's own ceiling."""

_TOO_LARGE = f"is larger than the limit of {MAX_PIXELS // 10**6} megapixels"
_A_CLIP = "is a clip, where a picture is needed"
_FORMATS = ["JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF"]
_PNG_EXTRAS, _PNG_TAIL = re.compile(b"acTL|eXIf|profile type exif|tiff:Orientation"), 1 << 17
"""Signs of animation or of an orientation, which Pillow is then asked about."""
_TIFF_MARKS = {b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"}
_HEIF_BRANDS = {b"heic", b"heix", b"hevc", b"heim", b"heis", b"mif1", b"msf1"}
_PLAIN_MODES = {"1", "L", "LA", "RGB", "RGBA", "F", "I;16", "I;16B", "I;16L", "I;16N", "I"}

# These log harmless oddities of valid files, which Python prints if nobody else listens.
for _library in "imagecodecs", "tifffile":
    logging.getLogger(_library).addHandler(logging.NullHandler())


def check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise MediaError(_TOO_LARGE)


def _upright(pixels: Array, orientation: object) -> Array:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    down, across = orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7)
    return pixels[:: -1 if down else 1, :: -1 if across else 1]


def _orientation(image: Image.Image) -> object:
    try:
        return image.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError):  # Viewers show a picture with garbled EXIF as it is stored.
        return None


def _wide_with_key(pixels: Array, transparent: object) -> Array:
    return np.dstack([pixels, np.where(pixels == transparent, 0, 65535).astype(np.uint16)])


def from_pillow(image: Image.Image) -> Array:
    """Pixels of shape (height, width) or (height, width, 2 to 4), with any alpha last."""
    check_size(*image.size)
    image.load()
    orientation, key = _orientation(image), image.info.get("transparency")
    if image.mode.startswith("I"):
        pixels = np.asarray(image)
        if pixels.size and pixels.min() >= 0 and pixels.max() < 1 << 16:
            pixels = pixels.astype(np.uint16)
        return _upright(pixels if key is None else _wide_with_key(pixels, key), orientation)
    if image.mode not in _PLAIN_MODES or key is not None:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return _upright(np.asarray(image), orientation)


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
        return _upright(png_decode(data), _orientation(image))


def _deep_ppm(file: BinaryIO) -> Array:
    import av

    file.seek(0)
    codec = av.CodecContext.create("ppm", "r")
    (frame,) = codec.decode(av.Packet(file.read()))
    return frame.to_ndarray().astype(np.uint16)


def _tiff(file: BinaryIO, page: int | None) -> Array:
    from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

    with TiffFile(file) as tiff:
        pages = [p for p in tiff.pages if isinstance(p, TiffPage) and not p.is_reduced]
        pages = pages or [tiff.pages.first]
        count = max(len(pages), (tiff.imagej_metadata or {}).get("images", 1), pages[0].imagedepth)
        if count > 1 and (page is None or page >= len(pages)):
            raise MediaError(f"has {count} pages; split it, or choose one with the setting page")
        chosen = pages[page if count > 1 and page else 0]
        check_size(chosen.imagelength, chosen.imagewidth)
        ends = np.add(chosen.dataoffsets, chosen.databytecounts)
        if not len(ends) or ends.max() > tiff.filehandle.size:
            raise MediaError("is cut off")
        colours = {PHOTOMETRIC.RGB: 3, PHOTOMETRIC.SEPARATED: 4}.get(
            PHOTOMETRIC(chosen.photometric), 1
        )
        if chosen.photometric not in range(3) and chosen.bitspersample <= 8:
            with Image.open(file, formats=["TIFF"]) as image:
                image.seek(chosen.index)
                return from_pillow(image)
        planes = chosen.asarray(squeeze=False, maxworkers=1)
        orientation = chosen.tags.valueof("Orientation")
    pixels = np.moveaxis(planes[:, 0], 0, -1).reshape(*planes.shape[2:4], -1)
    if chosen.photometric == PHOTOMETRIC.PALETTE and chosen.colormap is not None:
        return _upright(chosen.colormap.T[pixels[..., 0]], orientation)
    full = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
    if pixels.dtype.kind == "u" and (stored := 2**chosen.bitspersample - 1) < full:
        pixels = np.rint(pixels * (full / stored)).astype(pixels.dtype)
    colour, extra = pixels[..., :colours], pixels[..., colours:]
    if chosen.photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.SEPARATED):
        colour = (full - colour).astype(pixels.dtype)
    if colours == 4:
        colour = (colour[..., :3] * (colour[..., 3:] / full)).astype(pixels.dtype)
    role = chosen.extrasamples[0] if extra.size and chosen.extrasamples else None
    if role == EXTRASAMPLE.ASSOCALPHA:
        colour = colour + np.minimum(full - extra[..., :1], full - colour)
    elif role == EXTRASAMPLE.UNASSALPHA:
        colour = np.dstack([colour, extra[..., :1]])
    elif extra.size and colours == 1:
        raise MediaError(f"has {pixels.shape[-1]} channels that are not colours; save it as RGB")
    return _upright(colour, orientation)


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
        raise MediaError(_TOO_LARGE) from error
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
        return from_pillow(image)


def decode(path: PathLike, page: int | None = None) -> Array:
    """A file's pixels, laid out as by `from_pillow`. Its content decides the format."""
    with opened(path) as file:
        head, suffix = file.peek(12)[:12], suffix_of(path)
        if head.startswith(b"\x89PNG"):
            return _png(file.read())
        if head[:4] in _TIFF_MARKS:
            return _tiff(file, page)
        if head[4:8] == b"ftyp" and (head[8:] in _HEIF_BRANDS or suffix in HEIF_SUFFIXES):
            return _heif(file)
        return _by_pillow(file, suffix)
