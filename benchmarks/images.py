"""Resizing and superpixels, beside the libraries that could take their place."""

from functools import partial

import cv2
import numpy as np
from PIL import Image
from skimage.segmentation import slic

from benchmarks.inputs import photograph
from benchmarks.timing import compare
from covdesc.features.local import STRIDE
from covdesc.io.resizing import resize
from covdesc.regions.segments import segment
from tests import samples

_RESIZINGS = [((384, 512), (192, 256)), ((3000, 4000), (480, 640)), ((64, 64), (192, 192))]
_SEGMENT_SIDE = 64


def _pillow(pixels, height, width):
    """Pillow keeps float precision only for single planes."""
    planes = (Image.fromarray(np.float32(pixels[..., k])) for k in range(pixels.shape[2]))
    return np.dstack([plane.resize((width, height), Image.BILINEAR) for plane in planes])


def _opencv(pixels, height, width):
    return cv2.resize(np.float32(pixels), (width, height), interpolation=cv2.INTER_AREA)


def _mosaic():
    """Three photographs of equal mean brightness between wavy borders, and each pixel's class."""
    tiles = np.array(samples.photographs(1, side=512)[0]) / 255
    tiles += 0.5 - tiles.mean(axis=(1, 2), keepdims=True)
    y, x = np.indices(tiles.shape[1:])
    truth = ((x + 40 * np.sin(y / 50)) // 150 + y // 270).astype(int) % 3
    return np.dstack([np.choose(truth, tiles)] * 3).astype(np.float32), truth


def _achievable_accuracy(numbers, truth):
    """The share of pixels that are right if each superpixel takes its most common class."""
    numbers = np.kron(numbers, np.ones((len(truth) // len(numbers),) * 2, int))
    counts = np.zeros((numbers.max() + 1, truth.max() + 1))
    np.add.at(counts, (numbers, truth), 1)
    return counts.max(axis=1).sum() / truth.size


def rows():
    for before, after in _RESIZINGS:
        pixels = photograph(*before)
        peers = {"Pillow": _pillow, "OpenCV": _opencv}
        peers = {name: (partial(peer, pixels, *after), None) for name, peer in peers.items()}
        work = f"Resize {before[1]}x{before[0]} to {after[1]}x{after[0]}, in floats"
        yield from compare(work, partial(resize, pixels, *after), peers)
    picture, truth = _mosaic()
    theirs = partial(slic, picture, truth.size // _SEGMENT_SIDE**2, compactness=20, sigma=2)
    yield from compare(
        "Superpixels of a 512x512 texture mosaic",
        lambda: segment(picture, _SEGMENT_SIDE / STRIDE).numbers,
        {"SLIC": (theirs, None)},
        lambda *both: "achievable accuracy {:.1%} against {:.1%}".format(
            *(_achievable_accuracy(numbers, truth) for numbers in both)
        ),
    )
