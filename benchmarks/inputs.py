"""Pictures of any size and number, cut from the photographs that ship with scikit-image."""

import numpy as np
from PIL import Image
from skimage import data

SURFACES = ("brick", "grass", "gravel")


def photograph(height, width):
    return np.asarray(Image.fromarray(data.coffee()).resize((width, height), Image.BICUBIC))


def write_surfaces(folder, count, height=211, width=283):
    """A folder of classes. Each picture is turned by its own angle, so none is a duplicate."""
    rng = np.random.default_rng(0)
    for label in SURFACES:
        (folder / label).mkdir(parents=True)
        whole = Image.fromarray(np.pad(getattr(data, label)(), 128, "reflect"))
        for number in range(count // len(SURFACES)):
            x, y = rng.integers(130, 340, 2).tolist()
            piece = whole.rotate(rng.uniform(0, 360), Image.BILINEAR)
            piece = piece.crop((x, y, x + width, y + height)).convert("RGB")
            piece.save(folder / label / f"{number}.jpg", quality=90)
    return folder
