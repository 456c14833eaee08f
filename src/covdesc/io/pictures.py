"""Pictures from files, Pillow images and arrays, all by one rule."""

import hashlib
import logging
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from msgspec.structs import replace
from PIL import Image

from covdesc._errors import InputError, MediaError
from covdesc._runtime.progress import log
from covdesc._stage import Migration, adding, parsed_settings, setting
from covdesc._types import Array, Arrays, Floats
from covdesc._words import how_to_set
from covdesc.io.decoding import decode
from covdesc.io.levels import (
    Bits,
    Black,
    Levels,
    White,
    bits_in_use,
    check_range,
    is_16_bit,
    is_stretched_from_8_bits,
    resolve_black,
    signed_statistic,
    value_range,
    without_alpha,
)
from covdesc.io.pixels import check_size, from_pillow
from covdesc.io.reader import ItemInfo, Reader
from covdesc.io.resizing import rescale, resize
from covdesc.io.sources import (
    Source,
    Unreadable,
    check_single_frame,
    decoder_faults,
    is_path,
    naming,
    opened,
    snapshot,
    suffix_of,
)

THUMBNAIL = 64
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_HEADROOM = 2
"""Bits by which a picture from the training camera may outshine all the training pictures."""
_USUAL_BITS = 12
_USUAL_SIDE, _STRIP_WIDTH = 640, 192
_ENLARGEMENTS, _ENLARGED_SIDE = (1.5, 2.0, 3.0), 230
"""Coarse steps, so that the folds of one set seldom differ, and can share their descriptors."""


def as_array(source: Source, page: int | None = None) -> tuple[Array, bool]:
    """A source's numbers, and whether a picture format vouches for the meaning of its axes."""
    if isinstance(source, np.ndarray):
        return source, False
    if isinstance(source, Unreadable):
        raise MediaError(source.fault)
    if isinstance(source, Image.Image):
        with decoder_faults():
            check_single_frame(source)
            return from_pillow(source), True
    if isinstance(source, bytes) or suffix_of(source) != ".npy":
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


def _canonical(colours: Array, gain: float) -> Array:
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


class PictureFiles(Reader, frozen=True, dict=True):
    """The settings of every reader that decodes pictures."""

    version: ClassVar[int] = 2
    portable: ClassVar[tuple[str, ...]] = ("page", "bits", "black", "white")

    max_side: Annotated[int, setting("reduce longer pictures to this; 0 keeps all", 0)] | None = (
        _USUAL_SIDE
    )
    bits: Bits | None = None
    guess_bits: Annotated[bool, setting("guess an ambiguous depth, instead of refusing")] = False
    black: Black | None = None
    white: White | None = None
    page: Annotated[int, setting("page of a multi-page TIFF, from 0", 0)] | None = None

    def __post_init__(self) -> None:
        check_range(self.black, self.white)

    def reduction(self, shape: tuple[int, ...]) -> float:
        return min(self._scale, (self._max_side or np.inf) / max(shape[:2]))

    @property
    def _scale(self) -> float:
        return 1.0

    @property
    def _max_side(self) -> int:
        return _USUAL_SIDE if self.max_side is None else self.max_side


class Pictures(PictureFiles, frozen=True):
    """Reads RGB in [0, 1], upright, with transparency over white."""

    migrations: ClassVar[Mapping[int, Migration]] = {
        1: adding(guess_bits=True, black=None, scale=1.0)
    }

    scale: Annotated[float, setting("resize by this, within max_side", 0.001, 4)] | None = 1.0

    @property
    def _scale(self) -> float:
        return self.scale or 1.0

    def without_enlargement(self) -> Self:
        return replace(self, scale=min(1.0, self._scale))

    def pixels(self, source: Source) -> Array:
        """Checked (height, width, 1 to 4) pixels."""
        pixels, is_decoded = as_array(source, self.page)
        pixels = pixels[..., None] if pixels.ndim == 2 else pixels
        if pixels.ndim != 3 or not (is_decoded or pixels.shape[2] in (1, 3, 4)):
            raise MediaError(
                f"has the shape {pixels.shape}; a picture's is (height, width) or (height, width, "
                "1, 3 or 4). Move the channels last, or use the recipe channels or video"
            )
        check_size(*pixels.shape[:2])
        check_numbers(pixels)
        return pixels

    @cached_property
    def _reported_guesses(self) -> set[int]:
        return set()

    def _depth(self, bulk: int, highlights: int) -> int:
        """The depth of a 16-bit picture's sensor, given what `bits_in_use` found."""
        if self.bits and bulk <= self.bits + _HEADROOM:
            return self.bits
        if not self.bits and bulk == 16:
            return 16
        trained = f"training had {self.bits}" if self.bits else "the camera's depth is unknown"
        doubt = f"uses {highlights} of its 16 bits, but {trained}"
        advice = f"give the depth: {how_to_set({'bits': highlights})}"
        if not (self.guess_bits or (not self.bits and bulk == highlights == _USUAL_BITS)):
            raise MediaError(f"{doubt}; {advice}")
        guess = highlights if self.bits else _USUAL_BITS if highlights <= _USUAL_BITS else 16
        if guess not in self._reported_guesses:
            self._reported_guesses.add(guess)
            log.warning(
                "A picture %s. It is taken for %d-bit. To confirm or change that, %s",
                doubt,
                guess,
                advice,
            )
        return guess

    def _from_sensor(self, colours: Array) -> tuple[float, int | None]:
        """For 16-bit colours, the value of white, and the ceiling for stuck pixels."""
        if self.bits == 16 or is_stretched_from_8_bits(colours):
            return 65535.0, None
        bulk, highlights = bits_in_use(colours)
        bits = self._depth(bulk, highlights)
        ceiling = max(bits, highlights if highlights <= bits + _HEADROOM else bulk)
        return 2.0**bits - 1, 2**ceiling - 1

    def levels(self, pixels: Array) -> Levels:
        colours, alpha = without_alpha(pixels), pixels[..., -1:]
        black, opaque = value_range(pixels, self.black, self.white)
        white, ceiling = self._from_sensor(colours) if is_16_bit(pixels) else (opaque, None)
        if not (has_alpha := pixels.shape[2] in (2, 4)) or alpha.min() == opaque:
            return Levels(black, white, ceiling, has_alpha)
        if not alpha.any() and np.ptp(colours, axis=(0, 1)).any():
            raise MediaError("is wholly transparent; if its last channel is not alpha, drop that")
        return Levels(black, white, ceiling, has_alpha, opaque)

    def colours(self, pixels: Array) -> tuple[Array, float]:
        """One or three channels, and the gain that takes them to [0, 1]."""
        return self.levels(pixels).colours(pixels)

    def read(self, source: Source) -> Floats:
        return self.rgb(self.pixels(source))

    def rgb(self, pixels: Array) -> Floats:
        colours, gain = self.colours(pixels)
        return as_rgb(colours, self.reduction(colours.shape), gain)

    def level_statistics(self, pixels: Array) -> Arrays:
        statistics = signed_statistic(pixels, self.white)
        if is_16_bit(pixels):
            colours = without_alpha(pixels)
            bits = 16 if is_stretched_from_8_bits(colours) else bits_in_use(colours)[1]
            statistics["bits"] = np.array([bits])
        return statistics

    def _suited_to(self, statistics: Sequence[Arrays], least_bits: int = 0) -> Self:
        depths = [max(least_bits, found["bits"].item()) for found in statistics if "bits" in found]
        bits = self.bits or max(depths, default=None)
        return replace(self, bits=bits, black=resolve_black(self.black, self.white, statistics))

    def suited_to(self, pixels: Array) -> Self:
        """This reader, with open settings chosen by one picture, which may be a dark one."""
        return self._suited_to([self.level_statistics(pixels)], _USUAL_BITS)

    def inspect(self, source: Source) -> ItemInfo:
        pixels = self.pixels(source)
        levels = self.level_statistics(pixels)
        colours, gain = self._suited_to([levels], _USUAL_BITS).colours(pixels)
        thumbnail, statistics = thumbnail_of(colours)
        digest = digest_of(_canonical(colours, gain))
        return ItemInfo(digest, thumbnail, pixels.shape[:2], statistics | levels)

    def resolve(self, infos: Sequence[ItemInfo]) -> Self:
        reader = self._suited_to([info.statistics for info in infos])
        if reader.bits != self.bits:
            depths = [info.statistics["bits"].item() for info in infos if "bits" in info.statistics]
            log.log(
                logging.WARNING if max(depths) - min(depths) > _HEADROOM else logging.INFO,
                "The 16-bit pictures use %s bits, so all are taken for %d-bit; the setting bits "
                "gives another depth",
                " to ".join(map(str, sorted({min(depths), max(depths)}))),
                reader.bits,
            )
        return reader._sized_for(np.median([sorted(info.shape) for info in infos], axis=0))

    def _sized_for(self, typical: Floats) -> Self:
        """Small pictures want a finer grid, and a strip must not be reduced to a thread."""
        (short, long), scale, max_side = typical.tolist(), self.scale, self.max_side
        if scale is None:
            side = max(math.sqrt(short * long), long * _ENLARGED_SIDE / _USUAL_SIDE)
            scale = max([1.0, *(e for e in _ENLARGEMENTS if e * side <= _ENLARGED_SIDE)])
        if max_side is None:
            max_side = max(_USUAL_SIDE, 64 * math.ceil(long * min(1, _STRIP_WIDTH / short) / 64))
        return replace(self, scale=scale, max_side=max_side)


def as_rgb(colours: Array, scale: float, gain: float) -> Floats:
    """What `Pictures.colours` gave, resized, with three channels."""
    picture = rescale(colours, scale, gain)
    return picture.repeat(3, axis=2) if picture.shape[2] == 1 else picture


def thumbnail_of(pixels: Array) -> tuple[Array, Arrays]:
    """A small grey picture, and the statistic "tint": each channel's share of the intensity."""
    small = resize(pixels, THUMBNAIL, THUMBNAIL).clip(0)
    grey, light = np.einsum("yxc->yx", small), np.einsum("yxc->c", small)
    statistics = {"tint": light / light.sum()} if len(light) == 3 and light.any() else {}
    return np.rint(grey * (255 / (grey.max() or 1))).astype(np.uint8), statistics


def digest_of(pixels: Array) -> bytes:
    digest = hashlib.sha256(f"{pixels.shape}{pixels.dtype}".encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.digest()


def full_size_reader(settings: Mapping[str, Any] | None) -> Pictures:
    """A reader that reduces nothing, from a user's settings for reading."""
    for key in (key for key in settings or {} if key not in Pictures.portable):
        raise InputError(f"there is no setting {key!r}; there are {', '.join(Pictures.portable)}")
    return Pictures(max_side=0, **parsed_settings(Pictures, settings or {}))


def read_image(source: Source, *, settings: Mapping[str, Any] | None = None) -> Floats:
    """Read a picture as it is displayed, at full size.

    Parameters
    ----------
    source : path, PIL.Image.Image or ndarray
        An array holds uint8, uint16, or floats from 0 to 1, unless `settings` gives its range.
    settings : dict, optional
        "page" chooses from a multi-page TIFF. "bits" is the depth in use in a 16-bit picture, 16
        by default. "black" and "white" are the range of a float, signed or 32-bit one.

    Returns
    -------
    ndarray of shape (height, width, 3)
        RGB in float32, from 0 to 1.

    Raises
    ------
    MediaError
        If the picture cannot be read, or needs a setting that is not given.

    Examples
    --------
    >>> read_image(np.array([[0, 2046]], np.uint16), settings={"bits": 12})[0, :, 0].round(2)
    array([0. , 0.5], dtype=float32)
    """
    reader = full_size_reader({"bits": 16, **(settings or {})})
    with naming(source if is_path(source) else "the picture"):
        pixels = reader.pixels(
            snapshot(source, False) if isinstance(source, Image.Image) else source
        )
        picture = (reader.suited_to(pixels) if reader.white else reader).rgb(pixels)
    return picture.clip(0, 1, out=picture)
