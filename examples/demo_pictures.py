"""Cut scikit-image's photographs of brick, grass and gravel into a small data set.

The upper parts become labelled pictures; the lower parts, which training never sees, new ones.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

SIDE = 128

root = Path(sys.argv[1] if sys.argv[1:] else "demo")
photographs = {"brick": data.brick(), "grass": data.grass(), "gravel": data.gravel()}
for label, photograph in photographs.items():
    for row, column in np.ndindex(3, 4):
        part = "labelled" if row < 2 else "new"
        (root / part / label).mkdir(parents=True, exist_ok=True)
        tile = photograph[row * SIDE :, column * SIDE :][:SIDE, :SIDE]
        Image.fromarray(tile).save(root / part / label / f"{row}{column}.png")

brick, grass, gravel = (photograph[2 * SIDE :] for photograph in photographs.values())
y, x = np.indices(brick.shape)
mixed = np.where(x + y / 3 < 210, brick, np.where(x + 25 * np.sin(y / 50) < 345, gravel, grass))
Image.fromarray(mixed).save(root / "mixed.png")
