"""
Classify surfaces
=================

Five tiles of each surface train a model, which then labels tiles that it has not seen.
"""

import matplotlib.pyplot as plt
from skimage import data

import covdesc

photographs = {"brick": data.brick(), "grass": data.grass(), "gravel": data.gravel()}
tiles = [p[:96, x : x + 96] for p in photographs.values() for x in range(0, 480, 96)]
model = covdesc.Classifier().fit(tiles, [label for label in photographs for _ in range(5)])

new = [photograph[300:396, 200:296] for photograph in photographs.values()]
_, axes = plt.subplots(1, 3, figsize=(8, 3), layout="constrained")
for ax, tile, found in zip(axes, new, model.iter_predict(new), strict=True):
    ax.imshow(tile, cmap="gray")
    ax.set(title=f"{found.label}, {found.probability:.0%}", xticks=[], yticks=[])
