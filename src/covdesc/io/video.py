"""Decoding a video file to timed, grey, upright frames."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from covdesc._errors import MediaError
from covdesc._runtime.files import PathLike
from covdesc._runtime.pool import checkpoint, thread_count
from covdesc._types import Array
from covdesc.io.containers import is_cut_off
from covdesc.io.pixels import MAX_PIXELS
from covdesc.io.sources import kind_of_file, opened

if TYPE_CHECKING:
    import av

A_PICTURE = "is a picture, where a clip is needed"

# Playlists and references would have the decoder open other files or URLs.
_SAFE_OPTIONS = {"format_whitelist": "mov,matroska,avi,gif", "protocol_whitelist": "none"}
_MAX_PAUSE = 600


@dataclass(frozen=True)
class Frame:
    """A decoded frame. It is converted lazily, since resampling may drop it."""

    start: float
    end: float
    _picture: av.VideoFrame
    _pixel_aspect: float

    def grey(self, full_depth: bool) -> tuple[Array, float]:
        """Upright uint8 or uint16 pixels, and the width over height at which they are displayed."""
        picture = self._picture
        deep = full_depth and picture.format.components[0].bits > 8
        pixels = picture.to_ndarray(format="gray16le" if deep else "gray", threads=1)
        aspect = picture.width * self._pixel_aspect / picture.height
        if (matrix := picture.side_data.get("DISPLAYMATRIX")) is None:
            return pixels, aspect
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            pixels, aspect, a, d = pixels.T, 1 / aspect, c, b
        return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1], aspect


def decode_frames(path: PathLike) -> Generator[Frame]:
    """Every frame that decodes, timed from 0. The header's frame count is ignored."""
    import av

    with opened(path) as file:
        if is_cut_off(file):
            raise MediaError("is cut off: it is shorter than its header says")
        if kind_of_file(Path(path)) == "picture":
            raise MediaError(A_PICTURE)
        file.seek(0)
        # Before version 19, PyAV refuses a file whose title is not UTF-8 unless told otherwise.
        is_strict = int(av.__version__.partition(".")[0]) < 19
        leniency: dict[str, Any] = {"metadata_errors": "replace"} if is_strict else {}
        try:
            container = av.open(file, "r", container_options=_SAFE_OPTIONS, **leniency)
        except av.FFmpegError as error:
            raise MediaError("is not a readable MP4, MOV, MKV, AVI, WebM or GIF clip") from error
        with container:
            cover = av.stream.Disposition.attached_pic
            if not (streams := [s for s in container.streams.video if cover not in s.disposition]):
                raise MediaError("has no video stream")
            if (stream := streams[0]).codec_context is None:
                raise MediaError("has a video stream in an unknown codec")
            stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
            stream.codec_context.thread_type = "AUTO"
            stream.codec_context.thread_count = thread_count()
            period = 1 / float(stream.guessed_rate or stream.average_rate or 25)
            # AVI stores no presentation times, so with B-frames those reported are out of order.
            ignore_timestamps = container.format.name == "avi" and stream.codec_context.has_b_frames
            start, stamp = -period, None
            for picture in container.decode(stream):
                checkpoint()
                now = None if ignore_timestamps else picture.time
                gap = now - stamp if now is not None and stamp is not None else period
                if gap > _MAX_PAUSE:
                    raise MediaError(f"has no frame for {gap:.0f} s, so its timestamps are damaged")
                start, stamp = start + (gap if gap > 0 else period), now
                length = (
                    float(picture.duration * (picture.time_base or 0))
                    if picture.duration
                    else period
                )
                yield Frame(
                    start,
                    start + min(length, _MAX_PAUSE),
                    picture,
                    float(stream.sample_aspect_ratio or 1),
                )
