"""
Map with a classifier
=====================

A model that learnt from whole tiles segments a mixed picture into a label map.
"""

import numpy as np
from skimage import data

import covdesc

photographs = {"brick": data.brick(), "grass": data.grass(), "gravel": data.gravel()}
corners = [(y, x) for y in (0, 128) for x in range(0, 512, 128)]
tiles = [p[y : y + 128, x : x + 128] for p in photographs.values() for y, x in corners]
model = covdesc.Classifier().fit(tiles, np.repeat(list(photographs), len(corners)))

brick, grass, gravel = (photograph[256:] for photograph in photographs.values())
y, x = np.indices(brick.shape)
mixed = np.where(x + y / 3 < 210, brick, np.where(x + 25 * np.sin(y / 50) < 345, gravel, grass))
covdesc.plot.label_map(model.map(mixed))
