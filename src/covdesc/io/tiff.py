"""Reading one picture from a TIFF file, with its tags interpreted as libtiff does."""

from typing import Any, BinaryIO

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile

from covdesc._errors import MediaError
from covdesc._types import Array
from covdesc._words import how_to_set
from covdesc.io.pixels import check_size, from_pillow, upright

_FAX = {COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3, COMPRESSION.CCITTFAX4}
_COLOUR_COUNTS = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_CONVERTED_BY_PILLOW = {PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB}
_RAW = {PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW}


def _full_pages(tiff: TiffFile) -> list[Any]:
    """The pages that are not marked as a mask or as a reduced copy."""

    def is_full(page: Any) -> bool:
        return not (page.keyframe.is_reduced or page.keyframe.is_mask)

    # Slicing detects a circular chain of pages, which iterating does not.
    pages, first = tiff.pages[:], tiff.pages.first
    # A camera's raw file has a preview first, and the picture in a sub-directory.
    return [*filter(is_full, pages)] or [*filter(is_full, (first.pages or [])[:])] or [first]


def _is_well_formed(page: Any) -> bool:
    sizes = *page.shaped, page.samplesperpixel, *page.dataoffsets, *page.databytecounts
    return (
        all(isinstance(size, int) for size in sizes)
        and not any(isinstance(table, bytes) for table in (page.dataoffsets, page.databytecounts))
        and len(page.dataoffsets) == len(page.databytecounts)
        and min(page.shaped) > 0
        and page.dtype is not None
    )


def _without_thumbnails(pages: list[Any]) -> list[Any]:
    """Drop the pages that have at most half the height and width of the largest."""
    sizes = np.array([(page.keyframe.imagelength, page.keyframe.imagewidth) for page in pages])
    small = (sizes <= (sizes[sizes.prod(axis=1).argmax()] + 1) // 2).all(axis=1)
    return [page for page, dropped in zip(pages, small, strict=True) if not dropped] or pages


def _plane_count(tiff: TiffFile, page: Any) -> int:
    """The number of planes in one page. ImageJ and others list only a stack's first plane."""
    if (tiff.is_imagej or tiff.is_shaped or tiff.is_stk) and tiff.series[0].is_truncated:
        return int(tiff.series[0].size // page.size)
    return int(page.imagedepth)


def _samples(tiff: TiffFile, page: Any, plane: int) -> Array:
    """One plane's samples, of shape (height, width, samples)."""
    if plane < page.imagedepth:
        stack = page.asarray(squeeze=False, maxworkers=1)[:, plane]
    else:
        tiff.filehandle.seek(page.dataoffsets[0] + plane * page.nbytes)
        stack = tiff.filehandle.read_array(tiff.byteorder + page.dtype.char, page.size)
        stack = stack.reshape(page.shaped)[:, 0]
    return np.asarray(np.moveaxis(stack, 0, -1).reshape(*stack.shape[1:3], -1))


def _photometric(page: Any) -> Any:
    if "PhotometricInterpretation" in page.tags:
        return page.photometric
    if page.samplesperpixel >= 3:
        return PHOTOMETRIC.RGB
    return PHOTOMETRIC.MINISWHITE if page.compression in _FAX else PHOTOMETRIC.MINISBLACK


def _from_palette(page: Any, indices: Array) -> Array:
    if not isinstance(table := page.colormap, np.ndarray) or table.ndim != 2:
        raise MediaError("is damaged: its palette is missing")
    if table.max() < 256 or page.bitspersample <= 8:
        # Some writers store 8-bit colours where the standard asks for 16.
        table = (table if table.max() < 256 else table >> 8).astype(np.uint8)
    return np.asarray(table.T.take(indices[..., 0], axis=0, mode="clip"))


def _colours(page: Any, photometric: Any, pixels: Array) -> Array:
    """Grey or RGB, and then alpha if there is any."""
    count = _COLOUR_COUNTS[photometric]
    full = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
    colour, extra = pixels[..., :count], pixels[..., count:]
    if pixels.dtype.kind == "u" and (stored := 2**page.bitspersample - 1) < full:
        colour, extra = (np.rint(p * (full / stored)).astype(p.dtype) for p in (colour, extra))
    if photometric == PHOTOMETRIC.PALETTE:
        colour = _from_palette(page, pixels)
    elif photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.SEPARATED):
        colour = 1 - colour if colour.dtype.kind == "f" else ~colour
    if count == 4:
        colour = colour[..., :3] * (colour[..., 3:] / full)
        colour = (np.rint(colour) if full > 1 else colour).astype(pixels.dtype)
    if not extra.size:
        return colour
    # OpenCV writes RGBA without saying that the fourth sample is alpha.
    unstated = EXTRASAMPLE.UNASSALPHA if pixels.shape[2] == 4 and count == 3 else None
    role = page.extrasamples[0] if page.extrasamples else unstated
    if role == EXTRASAMPLE.ASSOCALPHA:
        return np.asarray(colour + np.minimum(full - extra[..., :1], full - colour))
    if role == EXTRASAMPLE.UNASSALPHA:
        return np.dstack([colour, extra[..., :1]])
    if count == 1:
        raise MediaError(f"has {pixels.shape[2]} channels that are not colours; save it as RGB")
    return colour


def read_tiff(file: BinaryIO, number: int | None) -> Array:
    """Upright pixels. `number` chooses among the pages, if there are several."""
    with TiffFile(file, is_ome=False) as tiff:
        pages = _full_pages(tiff)
        if not all(_is_well_formed(page.keyframe) for page in pages):
            raise MediaError("is damaged: its size or sample format makes no sense")
        pages = _without_thumbnails(pages) if number is None else pages
        count = len(pages) if pages[1:] else _plane_count(tiff, pages[0].keyframe)
        if count > 1 and (number is None or number >= count):
            raise MediaError(
                f"has {count} pages; choose one from 0 to {count - 1}: {how_to_set({'page': 0})}"
            )
        number = number if number and count > 1 else 0
        page, plane = (pages[number].aspage(), 0) if pages[1:] else (pages[0].aspage(), number)
        check_size(page.imagelength * page.imagedepth, page.imagewidth)
        check_size(page.tilelength * page.tiledepth, page.tilewidth)
        ends = np.add(page.dataoffsets, page.databytecounts)
        if not len(ends) or ends.max() > tiff.filehandle.size:
            raise MediaError("is cut off")
        if (photometric := _photometric(page)) in _RAW:
            raise MediaError("is a camera's raw file; develop it to TIFF, PNG or JPEG first")
        if photometric in _CONVERTED_BY_PILLOW and page.bitspersample == 8 and not page.is_subifd:
            with Image.open(file, formats=["TIFF"]) as image:
                image.seek(page.index)
                return from_pillow(image)
        if photometric not in _COLOUR_COUNTS or page.samplesperpixel < _COLOUR_COUNTS[photometric]:
            model = f"{page.bitspersample}-bit {getattr(photometric, 'name', 'unknown')}"
            raise MediaError(f"has {model} colours, which are not supported; save it as RGB")
        pixels = _colours(page, photometric, _samples(tiff, page, plane))
        return upright(pixels, page.tags.valueof("Orientation"))
