"""Pictures from files, Pillow images and arrays, all by one rule."""

import hashlib
from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from msgspec.structs import replace
from PIL import Image

from covdesc._errors import MediaError
from covdesc._stage import setting
from covdesc._types import Array, Arrays, Floats
from covdesc.media.decoding import check_size, decode, from_pillow
from covdesc.media.reader import Glance, Reader
from covdesc.media.resizing import reduction, rescale, resize
from covdesc.media.sources import Source, is_path, naming, opened, suffix_of

THUMBNAIL = 64
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_SENSOR_BITS = (8, 10, 12, 14, 16)
_OVERSHOOT = 0.05
"""How far resampling may have pushed a float picture out of [0, 1]."""


def as_array(source: Source, page: int | None = None) -> tuple[Array, bool]:
    """A source's numbers, and whether a picture format vouches for the meaning of its axes."""
    if isinstance(source, np.ndarray):
        return source, False
    if isinstance(source, Image.Image):
        if (
            source.format != "MPO"
            and (pages := getattr(source, "n_frames", 1)) > 1
            and not source.tell()
        ):
            raise MediaError(f"has {pages} pages or frames; pass image.copy() to use the first")
        try:
            return from_pillow(source), True
        except OSError as error:
            raise MediaError(f"is damaged or cut off ({error})") from error
    if suffix_of(source) != ".npy":
        return decode(source, page), True
    with opened(source):
        return np.asarray(np.load(source, mmap_mode="r")), False


def check_numbers(pixels: Array) -> None:
    if pixels.dtype.kind not in "fuib":
        raise MediaError(f"holds {pixels.dtype}, not numbers")
    if not pixels.size:
        raise MediaError(f"is empty: its shape is {pixels.shape}")
    if pixels.dtype.kind == "f" and not np.isfinite([pixels.min(), pixels.max()]).all():
        raise MediaError("holds NaN or infinity")


def white_of(pixels: Array, white: float | None) -> float:
    """The value of white in `pixels`, if their type or the setting `white` makes it plain."""
    if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
        return float(np.iinfo(pixels.dtype).max)
    if pixels.dtype.kind == "b":
        return 1.0
    low, high, scale = float(pixels.min()), float(pixels.max()), white or 1.0
    plain = white or pixels.dtype.kind == "f"
    if plain and low >= -_OVERSHOOT * scale and high <= (1 + _OVERSHOOT) * scale:
        return scale
    raise MediaError(
        f"holds {pixels.dtype} from {low:g} to {high:g}, so white is unknown; "
        "use uint8, uint16 or floats from 0 to 1, or give the setting white"
    )


def _sensor_bits(pixels: Array) -> int | None:
    """How many of a 16-bit picture's bits are in use."""
    if pixels.dtype.kind != "u" or pixels.itemsize != 2:
        return None
    colours = pixels[..., : 3 if pixels.shape[2] > 2 else 1]
    bits = next(bits for bits in _SENSOR_BITS if colours.max() < 1 << bits)
    stretched_from_8 = bits < 16 and colours.any() and not (colours % 257).any()
    return 16 if stretched_from_8 else bits


def _over_white(pixels: Array, white: float, opaque: float) -> Floats:
    """Colours in [0, 1], as seen against white."""
    alpha = np.multiply(pixels[..., -1:], np.float32(1 / opaque), dtype=np.float32)
    colours = np.multiply(pixels[..., :-1], np.float32(1 / white), dtype=np.float32)
    return np.asarray(colours * alpha + (1 - alpha))


def _plainest(colours: Array, gain: float) -> Array:
    """One form for all the ways of storing the same picture."""
    if colours.shape[2] == 3 and all(
        (c[..., 1:] == c[..., :1]).all() for c in (colours[::16], colours)
    ):
        colours = colours[..., :1]
    if colours.dtype == np.uint8:
        return colours
    levels = np.multiply(colours, np.float32(255 * gain), dtype=np.float32)
    whole = np.rint(levels)
    return whole.clip(0, 255).astype(np.uint8) if abs(levels - whole).max() < 1e-3 else colours


class Pictures(Reader, frozen=True):
    """Reads RGB in [0, 1], upright, with transparency over white."""

    max_side: Annotated[int, setting("reduce longer pictures to this; 0 keeps all", 0)] = 640
    bits: Annotated[int, setting("bits in use in 16-bit pictures", 8, 16)] | None = None
    white: Annotated[float, setting("white in float or 32-bit pictures", 1e-30, 1e30)] | None = None
    page: Annotated[int, setting("page of a multi-page TIFF, from 0", 0)] | None = None

    def pixels(self, source: Source) -> Array:
        """Checked (height, width, 1 to 4) pixels."""
        pixels, vouched = as_array(source, self.page)
        pixels = pixels[..., None] if pixels.ndim == 2 else pixels
        if pixels.ndim != 3 or not (vouched or pixels.shape[2] in (1, 3, 4)):
            raise MediaError(
                f"has the shape {pixels.shape}; a picture's is (height, width) or (height, width, "
                "1, 3 or 4). Move the channels last, or use the recipe channels or video"
            )
        check_size(*pixels.shape[:2])
        check_numbers(pixels)
        return pixels

    def _white(self, pixels: Array) -> float:
        if (used := _sensor_bits(pixels)) is None:
            return white_of(pixels, self.white)
        if self.bits is None:
            return 4095.0 if used <= 12 else 65535.0
        return 2.0 ** (self.bits if used <= self.bits + 2 and used < 16 else used) - 1

    def colours(self, pixels: Array) -> tuple[Array, float]:
        """One or three channels, and the gain that takes them to [0, 1]."""
        white = self._white(pixels)
        if pixels.shape[2] in (1, 3):
            return pixels, 1 / white
        opaque = white_of(pixels, self.white)
        if pixels[..., -1].min() == opaque:
            return pixels[..., :-1], 1 / white
        return _over_white(pixels, white, opaque), 1.0

    def reduction(self, shape: tuple[int, ...]) -> float:
        return reduction(shape, self.max_side)

    def read(self, source: Source) -> Floats:
        colours, gain = self.colours(self.pixels(source))
        picture = rescale(colours, self.reduction(colours.shape), gain)
        return picture.repeat(3, axis=2) if picture.shape[2] == 1 else picture

    def glance(self, source: Source) -> Glance:
        pixels = self.pixels(source)
        colours, gain = self.colours(pixels)
        digest, bits = digest_of(_plainest(colours, gain)), _sensor_bits(pixels)
        thumbnail, facts = thumbnail_of(colours)
        return Glance(
            digest,
            thumbnail,
            pixels.shape[:2],
            facts | ({"bits": np.array([bits])} if bits else {}),
        )

    def settled(self, glances: Sequence[Glance]) -> Self:
        bits = [glance.facts["bits"].item() for glance in glances if "bits" in glance.facts]
        return replace(self, bits=max(bits)) if bits and self.bits is None else self


def thumbnail_of(pixels: Array) -> tuple[Array, Arrays]:
    """A small grey picture, and as a fact the "tint": each channel's share of the light."""
    small = resize(pixels, THUMBNAIL, THUMBNAIL).clip(0)
    grey, light = np.einsum("yxc->yx", small), np.einsum("yxc->c", small)
    facts = {"tint": light / light.sum()} if len(light) == 3 and light.any() else {}
    return np.rint(grey * (255 / (grey.max() or 1))).astype(np.uint8), facts


def digest_of(pixels: Array) -> bytes:
    digest = hashlib.sha256(f"{pixels.shape}{pixels.dtype}".encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.digest()


def read_image(source: Source) -> Floats:
    """A picture as displayed: float32 of shape (height, width, 3) in [0, 1], at full size.

    `source` is a path, a Pillow image, or an array of uint8, uint16 or floats from 0 to 1.
    """
    with naming(source if is_path(source) else "the picture"):
        picture = Pictures(max_side=0, bits=16).read(source)
    return picture.clip(0, 1, out=picture)
