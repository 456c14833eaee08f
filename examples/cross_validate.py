"""
Cross-validate a recipe
=======================

Every tile is scored by a model that never saw it. These tiles are tiny, so a few are misclassified.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data

import covdesc

photographs = {"brick": data.brick(), "grass": data.grass(), "gravel": data.gravel()}
corners = [(64 * row, 64 * column) for row, column in np.ndindex(8, 8)]
tiles = [p[y : y + 20, x : x + 20] for p in photographs.values() for y, x in corners]
scores = covdesc.evaluate(covdesc.Dataset.of(tiles, np.repeat(list(photographs), len(corners))))

_, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
covdesc.plot.confusion_matrix(scores, ax=left).set_title(f"Accuracy {scores.accuracy:.0%}")
covdesc.plot.data_map(scores, ax=right)
