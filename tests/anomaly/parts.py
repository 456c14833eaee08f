"""Made-up products: a woven surface, and a washer on a plain background."""

import numpy as np
from PIL import Image
from scipy import ndimage


def _as_bytes(values):
    return np.rint(values).clip(0, 255).astype(np.uint8)


def weave(seed, shape=(128, 128)):
    rng, (y, x) = np.random.default_rng(seed), np.indices(shape, np.float32)
    threads = np.sin(0.9 * x + rng.uniform(0, 7)) + np.sin(0.7 * y + rng.uniform(0, 7))
    return _as_bytes(120 + 12 * threads + 25 * ndimage.gaussian_filter(rng.normal(size=shape), 1))


def washer(seed, shift=(0, 0), holes=(0, 1, 2, 3), side=192):
    """In colour, with four holes and a brushed face."""
    rng, (y, x) = np.random.default_rng(seed), np.indices((side, side)) - side / 2
    y, x = y - shift[0] - rng.normal(0, 0.3), x - shift[1] - rng.normal(0, 0.3)
    depth = np.minimum(70 - np.hypot(y, x), np.hypot(y, x) - 20)
    for k in holes:
        depth = np.minimum(
            depth, np.hypot(y - 45 * np.sin(k * np.pi / 2), x - 45 * np.cos(k * np.pi / 2)) - 9
        )
    face = 160 + 30 * ndimage.gaussian_filter(rng.normal(size=y.shape), (0.6, 2))
    metal = (depth + 0.5).clip(0, 1)[..., None]
    return _as_bytes(
        metal * face[..., None] * (1, 0.9, 0.7)
        + (1 - metal) * 40
        + rng.normal(0, 1, (side, side, 3))
    )


def spotted(picture, x, y, radius=4, gain=0.4):
    """A picture with a round stain, and the stain's mask."""
    rows, columns = np.ogrid[: len(picture), : picture.shape[1]]
    mask, picture = (rows - y) ** 2 + (columns - x) ** 2 <= radius**2, picture.copy()
    picture[mask] = _as_bytes(picture[mask] * gain)
    return picture, mask


def covers(box, x, y):
    return box[0] <= x < box[0] + box[2] and box[1] <= y < box[1] + box[3]


def save(pixels, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels * np.uint8(255) if pixels.dtype == bool else pixels).save(path)
    return path


def write_mvtec(root):
    """20 good training pictures; to test, 4 good ones and 3 each of two defects with masks."""
    for k in range(24):
        part, seed = ("train", k) if k < 20 else ("test", k + 10)
        save(weave(seed), root / part / "good" / f"{k % 20:03}.png")
    for k in range(6):
        kind, gain = ("stain", 0.3) if k < 3 else ("hole", 1.9)
        picture, mask = spotted(weave(50 + k), 30 + 12 * k, 90 - 9 * k, 6, gain)
        save(picture, root / "test" / kind / f"{k % 3:03}.png")
        save(mask, root / "ground_truth" / kind / f"{k % 3:03}_mask.png")
    return root
