"""
Pass or fail
============

The model learns from good and scratched gravel. It also fails what it was never shown.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data

import covdesc

rng = np.random.default_rng(0)


def scratched(tile):
    tile, (y, x) = tile.copy(), rng.integers(10, 24, 2)
    tile[y : y + 3, x : x + 30] = 255
    return tile


*tiles, last = data.gravel().reshape(8, 64, 8, 64).swapaxes(1, 2).reshape(64, 64, 64)
training = tiles[:33] + [scratched(tile) for tile in tiles[33:]]
model = covdesc.Classifier(good="good").fit(training, ["good"] * 33 + ["scratch"] * 30)

new = [last, scratched(last), data.brick()[:64, :64], 0 * last]
_, axes = plt.subplots(1, 4, figsize=(9, 2.7), layout="constrained")
for ax, tile, found in zip(axes, new, model.iter_predict(new), strict=True):
    ax.imshow(tile, cmap="gray", vmin=0, vmax=255)
    ax.set(title="Pass" if found.passed else f"Fail: {found.reason}", xticks=[], yticks=[])
