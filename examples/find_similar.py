"""
Find similar pictures
=====================

An `Extractor` needs no labels. It turns each tile into a vector, and Euclidean distance finds the
nearest neighbours of a query. The queries are rotated, and share no pixel with the indexed tiles.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data
from sklearn.neighbors import NearestNeighbors

import covdesc

names = "brick", "immunohistochemistry", "hubble_deep_field", "grass", "gravel", "moon", "coffee"
photographs = [getattr(data, name)() for name in names]
tiles = [p[y : y + 96, x : x + 96] for p in photographs for y in (0, 96) for x in range(0, 480, 96)]
queries = [np.rot90(p[200:296, 100:196]) for p in photographs[:4]]

extractor = covdesc.Extractor()
index = NearestNeighbors(n_neighbors=5).fit(extractor.fit_transform(tiles))
distances, neighbours = index.kneighbors(extractor.transform(queries))

_, axes = plt.subplots(4, 6, figsize=(8, 6), layout="constrained")
for row, query, found, apart in zip(axes, queries, neighbours, distances, strict=True):
    titles = ["Query", *(f"Distance {distance:.2f}" for distance in apart)]
    for ax, tile, title in zip(row, [query, *(tiles[i] for i in found)], titles, strict=True):
        ax.imshow(tile, cmap="gray", vmin=0, vmax=255)
        ax.set_title(title, fontsize=10)
        ax.set_axis_off()
