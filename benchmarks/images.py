"""Resizing, beside the libraries that could take its place."""

from functools import partial

import cv2
import numpy as np
from PIL import Image

from benchmarks.inputs import photograph
from benchmarks.timing import compare
from covdesc.io.resizing import resize

_RESIZINGS = [((384, 512), (192, 256)), ((3000, 4000), (480, 640)), ((64, 64), (192, 192))]


def _pillow(pixels, height, width):
    """Pillow keeps float precision only for single planes."""
    planes = (Image.fromarray(np.float32(pixels[..., k])) for k in range(pixels.shape[2]))
    return np.dstack([plane.resize((width, height), Image.BILINEAR) for plane in planes])


def _opencv(pixels, height, width):
    return cv2.resize(np.float32(pixels), (width, height), interpolation=cv2.INTER_AREA)


def rows():
    for before, after in _RESIZINGS:
        pixels = photograph(*before)
        peers = {"Pillow": _pillow, "OpenCV": _opencv}
        peers = {name: (partial(peer, pixels, *after), None) for name, peer in peers.items()}
        work = f"Resize {before[1]}x{before[0]} to {after[1]}x{after[0]}, in floats"
        yield from compare(work, partial(resize, pixels, *after), peers)
