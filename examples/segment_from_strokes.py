"""
Segment from brush strokes
==========================

Two strokes in each material teach a model, which then labels every pixel.
"""

import numpy as np
from matplotlib import pyplot
from skimage import data

import covdesc

y, x = np.indices((384, 512))
truth = np.where(np.hypot(y - 190, x - 330) < 115, 2, x + 40 * np.sin(y / 45) > 150)
picture = np.choose(truth, [data.brick()[:384], data.grass()[:384], data.gravel()[:384]])

strokes = np.zeros(picture.shape, np.uint8)
strokes[60:64, 20:100] = strokes[280:284, 30:120] = 1
strokes[30:34, 220:460] = strokes[340:344, 180:320] = 2
strokes[140:144, 270:390] = strokes[230:234, 250:400] = 3

found = covdesc.Segmenter().fit([picture], [strokes], unlabelled=0).map(picture)

_, (left, middle, right) = pyplot.subplots(1, 3, figsize=(13, 3.3), layout="constrained")
left.imshow(picture, cmap="gray")
left.imshow(np.ma.masked_equal(strokes, 0), cmap="tab10", vmin=1, vmax=10, interpolation="nearest")
covdesc.plot.label_map(found, ax=middle)
right.imshow(found.confidence, vmin=0, vmax=1)
for ax, title in (left, "Strokes"), (middle, "Labels"), (right, "Confidence"):
    ax.set_title(title)
    ax.set_axis_off()
