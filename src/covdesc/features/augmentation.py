"""Data augmentation: what a changed camera or set-up does to a picture, at a random strength."""

import math
from collections.abc import Callable
from io import BytesIO
from typing import Literal

import numpy as np
from numpy.random import Generator
from PIL import Image

from covdesc._types import Floats
from covdesc.features.filters import blurred
from covdesc.io.resizing import mirror_padded, resize

Change = Literal["scale", "blur", "compression", "noise", "exposure", "colour", "rotation"]
"""A plain alias, since `get_args` and msgspec read its values."""
type Augmentation = Callable[[Floats, Generator], Floats]

_ZOOMS = 1.3, 1.8
_FILTERS = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS


def _as_image(picture: Floats) -> Image.Image:
    levels = picture * np.float32(255)
    return Image.fromarray(np.rint(levels, out=levels).clip(0, 255, out=levels).astype(np.uint8))


def _from_image(image: Image.Image) -> Floats:
    return resize(np.asarray(image), image.height, image.width, 1 / 255)


def _central_box(image: Image.Image, width: float, height: float) -> tuple[int, int, int, int]:
    x, y = int(image.width - width) // 2, int(image.height - height) // 2
    return x, y, image.width - x, image.height - y


def _nearer(picture: Floats, rng: Generator) -> Floats:
    image, zoom = _as_image(picture), rng.uniform(*_ZOOMS)
    box = _central_box(image, image.width / zoom, image.height / zoom)
    return _from_image(image.resize(image.size, _FILTERS[rng.integers(3)], box))


def _further(picture: Floats, rng: Generator) -> Floats:
    image, zoom = _as_image(picture), rng.uniform(*_ZOOMS)
    size = math.ceil(image.width / zoom), math.ceil(image.height / zoom)
    return _from_image(image.resize(size, _FILTERS[rng.integers(3)]))


def _blur(picture: Floats, rng: Generator) -> Floats:
    return _from_image(_as_image(blurred(picture, round(rng.uniform(0.6, 1.4), 1))))


def _compression(picture: Floats, rng: Generator) -> Floats:
    _as_image(picture).save(file := BytesIO(), "JPEG", quality=int(rng.integers(30, 70)))
    return _from_image(Image.open(file, formats=["JPEG"]))


def _noise(picture: Floats, rng: Generator) -> Floats:
    """Uniform noise is far quicker to draw than Gaussian, and the filters make it Gaussian."""
    shape = *picture.shape[:2], int(rng.choice([1, 3]))
    noise = np.frombuffer(rng.bytes(math.prod(shape)), np.int8).reshape(shape)
    deviation = rng.uniform(2.5, 6) / 255
    return np.maximum(picture + noise * np.float32(deviation * math.sqrt(12) / 256), 0)


def _exposure(picture: Floats, rng: Generator) -> Floats:
    return _from_image(_as_image(picture * np.float32(rng.uniform(0.45, 0.8))))


def _colour_cast(picture: Floats, rng: Generator) -> Floats:
    warmth, tint = rng.choice([-1, 1]) * rng.uniform(0.06, 0.15), rng.normal(0, 0.02)
    gains = np.tile(np.array([1 + warmth, 1 + tint, 1 - warmth], np.float32), (picture.shape[1], 1))
    return _from_image(_as_image(picture * gains))


def _rotation(picture: Floats, rng: Generator) -> Floats:
    """A strip is cut to twice its width. The corners are filled with mirror images."""
    longest = 2 * min(picture.shape[:2])
    height, width, _ = (picture := picture[:longest, :longest]).shape
    side, angle = math.ceil(math.hypot(height, width)), math.radians(rng.uniform(10, 80))
    padded, c, s = _as_image(mirror_padded(picture, side, side)), math.cos(angle), math.sin(angle)
    x, y = (padded.width - c * width - s * height) / 2, (padded.height + s * width - c * height) / 2
    rotated = padded.transform(
        (width, height), Image.Transform.AFFINE, (c, s, x, -s, c, y), _FILTERS[rng.integers(2)]
    )
    return _from_image(rotated)


AUGMENTATIONS: list[tuple[Change, Augmentation]] = [
    ("scale", _nearer),
    ("blur", _blur),
    ("rotation", _rotation),
    ("scale", _further),
    ("noise", _noise),
    ("compression", _compression),
    ("scale", _nearer),
    ("exposure", _exposure),
    ("rotation", _rotation),
    ("scale", _further),
    ("blur", _blur),
    ("colour", _colour_cast),
    ("compression", _compression),
]
"""Copies take these in turn. A change whose effect varies more between pictures comes up more."""
