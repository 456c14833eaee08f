"""
Find defects from good pictures
===============================

A detector learns from good brickwork alone. It passes a new picture, and fails one with a scratch,
which it shows beside the most similar good patch.
"""

from matplotlib import pyplot
from skimage import data, draw

import covdesc

brick = data.brick()
tiles = [brick[y : y + 128, x : x + 128] for y in (0, 64, 128) for x in (0, 128, 256, 384)]
detector = covdesc.AnomalyDetector(false_reject_rate=0.1).fit(tiles)

good = brick[256:, 128:384]
scratched = good.copy()
for offset in range(2):
    scratched[draw.line(60 + offset, 130, 100 + offset, 215)] //= 5

_, axes = pyplot.subplots(1, 4, figsize=(13, 3.2), layout="constrained", width_ratios=(3, 3, 2, 2))
covdesc.plot.heat_map(detector.explain(good), ax=axes[0])
covdesc.plot.heat_map(found := detector.explain(scratched), ax=axes[1])
titles = "Defect", "Nearest good patch"
for ax, patch, title in zip(axes[2:], found.patches()[0], titles, strict=True):
    ax.imshow(patch, cmap="gray", vmin=0, vmax=255)
    ax.set_title(title)
    ax.set_axis_off()
