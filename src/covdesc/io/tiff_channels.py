"""Multi-channel TIFF files: OME, ImageJ hyperstacks, and pages of many samples."""

import math
from typing import BinaryIO

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile

from covdesc._errors import MediaError
from covdesc._types import Array
from covdesc._words import how_to_set
from covdesc.io.pixels import MAX_CHANNELS, check_size, upright

_ALPHAS = {EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA}


def read_channels(file: BinaryIO, number: int | None) -> Array | None:
    """(height, width, channels), or None for a plain picture. `number` counts over z and time."""
    # An OME file may name others, which must not be read in its place.
    with TiffFile(file, _multifile=False) as tiff:
        first = tiff.pages.first
        has_samples = first.photometric == PHOTOMETRIC.MINISBLACK and first.samplesperpixel > 1
        has_samples &= not (first.samplesperpixel == 2 and _ALPHAS & set(first.extrasamples))
        if not (has_samples or tiff.is_ome or tiff.is_imagej or tiff.is_shaped) or not tiff.series:
            return None
        series = tiff.series[0]
        sizes = dict(zip(series.axes, series.shape, strict=True))
        if (
            first.photometric == PHOTOMETRIC.RGB
            and series.size == first.size == 3 * first.imagelength * first.imagewidth
        ):
            return None
        if not (has_samples or "C" in sizes) or not {"Y", "X"} <= set(sizes):
            return None
        check_size(sizes["Y"], sizes["X"])
        if (channels := sizes.get("C", 1) * sizes.get("S", 1)) > MAX_CHANNELS:
            raise MediaError(f"has {channels} channels, and the limit is {MAX_CHANNELS}")
        order = sorted(range(series.ndim), key=lambda k: "YXCS".find(series.axes[k]))
        others = [series.shape[k] for k in order if series.axes[k] not in "YXCS"]
        if (count := math.prod(others)) > 1 and (number is None or number >= count):
            raise MediaError(
                f"has {count} planes of {channels} channels; choose one from 0 to {count - 1}: "
                f"{how_to_set({'page': 0})}"
            )
        # A stack is mapped from the disk, so that only the chosen plane takes memory.
        stack = series.asarray(out="memmap" if count > 1 else None, maxworkers=1)
        place = np.unravel_index((number or 0) % count, others)
        plane = stack.transpose(order)[tuple(map(int, place))]
        pixels = plane.reshape(sizes["Y"], sizes["X"], channels)
        return upright(np.array(pixels) if count > 1 else pixels, first.tags.valueof("Orientation"))
