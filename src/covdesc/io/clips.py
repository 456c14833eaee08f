"""Clips from files and arrays, as a stream of grey frames at one size and rate."""

import hashlib
import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain, islice
from statistics import median, median_low
from typing import Annotated, ClassVar, Self

import numpy as np
from msgspec.structs import replace

from covdesc._errors import InputError, MediaError
from covdesc._stage import Migration, adding, setting
from covdesc._types import Array, Floats
from covdesc.io.levels import (
    Black,
    White,
    check_range,
    resolve_black,
    signed_statistic,
    value_range,
)
from covdesc.io.pictures import LUMA, as_array, check_numbers, digest_of
from covdesc.io.pixels import check_size
from covdesc.io.reader import ItemInfo, Reader
from covdesc.io.resizing import resize
from covdesc.io.sources import Kind, Source, opened, suffix_of
from covdesc.io.video import A_PICTURE, Frame, decode_frames

MIN_FRAMES = 8
_MAX_SIDE, _MAX_RATE, _DEFAULT_RATE = 80, 30.0, 25.0
_MAX_ASPECT = 16
_JITTER = 0.004
"""The tolerance for rounded timestamps in video containers, in seconds."""


def _too_short(count: int, rate: float | None) -> MediaError:
    pace = f" at {rate:g} a second" if rate else ""
    return MediaError(f"is too short: it has {count} frames{pace}, and {MIN_FRAMES} are needed")


def _is_video_file(source: Source) -> bool:
    return isinstance(source, str | os.PathLike) and suffix_of(source) != ".npy"


def _checked_array(source: Source) -> Array:
    clip, is_picture = as_array(source)
    if is_picture or clip.ndim == 2 or (clip.ndim == 3 and clip.shape[2] <= 4):
        raise MediaError(A_PICTURE)
    clip = clip[..., None] if clip.ndim == 3 else clip
    if clip.ndim != 4 or clip.shape[3] not in (1, 3):
        raise MediaError(f"has the shape {clip.shape}; a clip's is (frames, height, width[, 3])")
    check_size(*clip.shape[1:3])
    check_numbers(clip)
    return clip


def _at_rate(frames: Iterator[Frame], rate: float) -> Iterator[Frame]:
    """Resample to a constant rate, by taking the frame that is on display at each tick."""
    tick, shown = 0, next(frames, None)
    while shown:
        following = next(frames, None)
        while tick / rate + _JITTER < (following.start if following else shown.end):
            yield shown
            tick += 1
        shown = following


class ClipSegment:
    """Part of a stream of frames. Its `end` is known once it has been read."""

    def __init__(self, start: float, frames: Iterator[Floats], rate: float) -> None:
        self.start, self.end, self._frames, self._rate = start, start, frames, rate

    def __iter__(self) -> Iterator[Floats]:
        for count, frame in enumerate(self._frames, 1):
            self.end = round(self.start + count / self._rate, 6)
            yield frame


class Clips(Reader, frozen=True):
    """Reads clips. Unset settings follow the training clips, up to 80 pixels and 30 frames/s."""

    kind: ClassVar[Kind] = "clip"
    gives: ClassVar[str] = "frames"
    version: ClassVar[int] = 2
    migrations: ClassVar[Mapping[int, Migration]] = {1: adding(black=None, full_depth=False)}
    portable: ClassVar[tuple[str, ...]] = ("black", "white", "full_depth")

    frame_side: Annotated[int, setting("a frame's shorter side, in pixels", 4, 720)] | None = None
    rate: (
        Annotated[float, setting("frames a second; arrays are taken to have it", 0.01, 1000)] | None
    ) = None
    black: Black | None = None
    white: White | None = None
    full_depth: Annotated[bool, setting("keep more than 8 bits of a file's frames")] = True

    def __post_init__(self) -> None:
        check_range(self.black, self.white)

    def _shape(self, pixels: Array, aspect: float) -> tuple[int, int]:
        if not 1 / _MAX_ASPECT <= aspect <= _MAX_ASPECT:
            raise MediaError(f"has frames over {_MAX_ASPECT} times as long as they are wide")
        side = self.frame_side or min(_MAX_SIDE, *pixels.shape[:2])
        return round(side / min(1, aspect)), round(side * max(1, aspect))

    def _frames(self, source: Source) -> Iterator[Floats]:
        if not _is_video_file(source):
            clip = _checked_array(source)
            black, white = value_range(clip, self.black, self.white)
            size = self._shape(clip[0], clip.shape[2] / clip.shape[1])
            for pixels in clip:
                small = resize(pixels - black if black else pixels, *size, 1 / (white - black))
                yield small[..., 0] if small.shape[2] == 1 else np.einsum("yxc,c", small, LUMA)
            return
        shape, last, small = None, None, np.empty(0, np.float32)
        with closing(decode_frames(str(source))) as frames:
            for frame in _at_rate(frames, self.rate) if self.rate else frames:
                if frame is not last:
                    pixels, aspect = frame.grey(self.full_depth)
                    shape, last = shape or self._shape(pixels, aspect), frame
                    small = resize(pixels[..., None], *shape, 1 / np.iinfo(pixels.dtype).max)[
                        ..., 0
                    ]
                yield small

    def read(self, source: Source) -> Iterator[Floats]:
        frames = self._frames(source)
        if len(first := list(islice(frames, MIN_FRAMES))) < MIN_FRAMES:
            raise _too_short(len(first), self.rate if _is_video_file(source) else None)
        return chain(first, frames)

    def check_segment_length(self, seconds: float) -> None:
        least = MIN_FRAMES / (self.rate or _DEFAULT_RATE)
        if not least - 1e-9 <= seconds < np.inf:
            raise InputError(
                f"this model needs at least {least:.3g} s for an answer, not {seconds:g}"
            )

    def segments(self, source: Source, seconds: float) -> Iterator[ClipSegment]:
        """Consecutive segments, each to be read in turn. A short remainder joins the last."""
        frames, rate = self.read(source), self.rate or _DEFAULT_RATE
        ahead = deque(islice(frames, MIN_FRAMES))

        def take(count: int) -> Iterator[Floats]:
            while ahead and (count > 0 or len(ahead) < MIN_FRAMES):
                yield ahead.popleft()
                ahead.extend(islice(frames, 1))
                count -= 1

        number, first = 0, 0
        while ahead:
            number += 1
            stop = max(first + MIN_FRAMES, round(number * seconds * rate))
            yield ClipSegment(round(first / rate, 6), take(stop - first), rate)
            first = stop

    def preview(self, source: Source) -> Floats:
        return np.dstack([next(islice(self.read(source), MIN_FRAMES - 1, None))] * 3)

    def inspect(self, source: Source) -> ItemInfo:
        if not _is_video_file(source):
            statistics = signed_statistic(clip := _checked_array(source), self.white)
            replace(self, black=resolve_black(self.black, self.white, [statistics])).read(clip)
            return ItemInfo(digest_of(clip), None, clip.shape[1:3], statistics)
        self.read(source)
        with closing(decode_frames(str(source))) as frames:
            starts = [(first := next(frames)).start, *(frame.start for frame in islice(frames, 30))]
        with opened(str(source)) as file:
            digest = hashlib.file_digest(file, "sha256").digest()
        shape = first.grey(False)[0].shape
        rate = max(1, len(starts) - 1) / (starts[-1] or first.end)
        return ItemInfo(digest, None, shape, {"rate": np.array([rate])})

    def resolve(self, infos: Sequence[ItemInfo]) -> Self:
        side = min(_MAX_SIDE, median_low(min(info.shape) for info in infos))
        rates = [info.statistics["rate"].item() for info in infos if "rate" in info.statistics]
        rate = min(_MAX_RATE, float(f"{median(rates or [_DEFAULT_RATE]):.3g}"))
        return replace(
            self,
            frame_side=self.frame_side or max(4, side),
            rate=self.rate or max(0.01, rate),
            black=resolve_black(self.black, self.white, [info.statistics for info in infos]),
        )
