"""Cut scikit-image's photographs of brick, grass and gravel into a small data set.

The upper parts become labelled pictures; the lower parts, which training never sees, new ones,
and a mixed picture with a few brush strokes on it. Smaller tiles of gravel stand for good parts,
and some new ones get a scratch or a stain, in the layout of MVTec AD.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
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

strokes = Image.new("RGBA", mixed.shape[::-1])
lines = {
    "red": [(30, 40, 170, 25), (20, 210, 110, 130)],
    "blue": [(225, 30, 310, 60), (170, 200, 340, 225)],
    "lime": [(380, 40, 490, 90), (400, 230, 480, 160)],
}
for colour, ends in lines.items():
    for line in ends:
        ImageDraw.Draw(strokes).line(line, colour, 5)
strokes.save(root / "strokes.png")


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


for number, (row, column) in enumerate(np.ndindex(5, 5)):
    tile = photographs["gravel"][100 * row :, 100 * column :][:100, :100]
    kind = "good" if number < 22 else "scratch" if number < 24 else "stain"
    mask = Image.new("L", tile.shape)
    if kind == "scratch":
        ImageDraw.Draw(mask).line((15, 20 + 50 * (number % 2), 85, 45), 255, 2)
    elif kind == "stain":
        ImageDraw.Draw(mask).ellipse((50, 25, 70, 40), 255)
    if kind != "good":
        save(mask, root / "parts" / "ground_truth" / kind / f"{number}_mask.png")
    part = root / "parts" / ("train" if number < 19 else "test")
    save(Image.fromarray(np.where(mask, tile // 6, tile)), part / kind / f"{number}.png")
