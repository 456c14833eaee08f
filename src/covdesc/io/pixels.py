"""What every decoder shares: the limit on size, orientation, and Pillow's modes."""

import numpy as np
from PIL import ExifTags, Image

from covdesc._errors import MediaError
from covdesc._runtime.pool import spans
from covdesc._types import Array

MAX_PIXELS = 178_956_970
"""The size at which Pillow refuses a picture as a decompression bomb."""

MAX_CHANNELS = 512

TOO_LARGE = f"is larger than the limit of {MAX_PIXELS // 10**6} megapixels"
_STRIP_PIXELS = 1 << 24
_PLAIN_MODES = {"1", "L", "LA", "RGB", "RGBA", "F", "I;16", "I;16B", "I;16L", "I;16N", "I"}


def check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise MediaError(TOO_LARGE)


def upright(pixels: Array, orientation: object) -> Array:
    """Apply an EXIF orientation."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    down, across = orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7)
    return pixels[:: -1 if down else 1, :: -1 if across else 1]


def orientation_of(image: Image.Image) -> object:
    try:
        return image.getexif().get(ExifTags.Base.Orientation)
    except SyntaxError, ValueError:  # Viewers show a picture with garbled EXIF as it is stored.
        return None


def _with_colour_key_alpha(pixels: Array, transparent: object) -> Array:
    return np.dstack([pixels, np.where(pixels == transparent, 0, 65535).astype(np.uint16)])


def _copied(image: Image.Image) -> Array:
    """A large picture goes by strips, since Pillow would hold two more copies of it meanwhile."""
    if (height := _STRIP_PIXELS // max(image.width, 1) + 1) >= image.height:
        return np.asarray(image)
    row = np.asarray(image.crop((0, 0, image.width, 1)))
    out = np.empty((image.height, *row.shape[1:]), row.dtype)
    for rows in spans(image.height, height):
        out[rows] = image.crop((0, rows.start, image.width, rows.stop))
    return out


def from_pillow(image: Image.Image) -> Array:
    """Pixels of shape (height, width) or (height, width, 2 to 4), with any alpha last."""
    check_size(*image.size)
    image.load()
    orientation, key = orientation_of(image), image.info.get("transparency")
    if image.mode.startswith("I"):
        pixels = np.asarray(image)
        if pixels.size and pixels.min() >= 0 and pixels.max() < 1 << 16:
            pixels = pixels.astype(np.uint16)
        return upright(pixels if key is None else _with_colour_key_alpha(pixels, key), orientation)
    if image.format == "BMP" and image.mode == "RGBA" and not image.getchannel("A").getbbox():
        image = image.convert("RGB")  # Many writers leave a BMP's fourth byte at 0.
    if image.mode not in _PLAIN_MODES or key is not None:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return upright(_copied(image), orientation)
