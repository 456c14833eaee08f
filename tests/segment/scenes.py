"""Made-up scenes with their masks and strokes."""

import numpy as np
from PIL import Image
from scipy import ndimage

from tests import samples

COLOURS = np.array([(0, 0, 0), (255, 0, 0), (0, 0, 255)], np.uint8)


def blobs(seed, shape=(128, 160), size=14):
    """A mask of three classes with about equal areas."""
    rng = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(rng.normal(size=(3, *shape)), (0, size, size), mode="wrap")
    return (noise - noise.mean(axis=(1, 2), keepdims=True)).argmax(axis=0).astype(np.uint8)


def textured(seed, shape=(128, 160)):
    """A grey picture whose three classes differ in grain alone, and its mask."""
    mask = blobs(seed, shape)
    return np.choose(mask, [samples.surface(g, seed, shape)[..., 0] for g in samples.GRAINS]), mask


def plain(seed, shape=(128, 160), size=5):
    """A noisy picture whose three classes differ in brightness alone, and its mask."""
    mask = blobs(seed, shape, size)
    noise = np.random.default_rng(seed).normal(0, 8, shape)
    return (np.array([70, 120, 170])[mask] + noise).astype(np.uint8), mask


def strokes(mask, spacing=40):
    """Lines across a mask that stop short of its borders, numbered from 1."""
    inner = ndimage.maximum_filter(mask, 5) == ndimage.minimum_filter(mask, 5)
    lines = np.indices(mask.shape)[0] % spacing // 2 == spacing // 4
    return np.where(inner & lines, mask + 1, 0).astype(np.uint8)


def mean_iou(found, truth):
    pairs = [(found == k, truth == k) for k in np.unique(truth)]
    return np.mean([(a & b).sum() / (a | b).sum() for a, b in pairs])


def save(pixels, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def write_folder(root, count=3, start=0, masks="masks"):
    for seed in range(start, start + count):
        picture, mask = textured(seed)
        save(picture, root / "images" / f"{seed}.png")
        save(mask if masks == "masks" else strokes(mask), root / masks / f"{seed}.png")
    return root
