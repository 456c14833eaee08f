"""
Classify moving textures
========================

The model learns whether gravel stands or moves, and then follows a longer clip second by second.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data

import covdesc

gravel = data.gravel()


def clip(top, speeds):
    """Frames of a conveyor belt that moves `speeds[i]` pixels at frame i."""
    return np.array([gravel[top : top + 48, x : x + 48] for x in np.cumsum(speeds)])


clips = [clip(top, [speed] * 25) for speed in (0, 2) for top in range(0, 300, 50)]
model = covdesc.Classifier("video").fit(clips, ["standing"] * 6 + ["moving"] * 6)

long = clip(400, [0] * 75 + [2] * 100 + [0] * 50)
found = list(model.iter_predict([long], every=1))
_, (upper, lower) = plt.subplots(2, sharex=True, figsize=(8, 4), layout="constrained")
upper.imshow(long[:, 24].T, cmap="gray", aspect="auto", extent=(0, found[-1].end, 48, 0))
upper.set(title="One row of pixels over time", yticks=[])
lower.stairs([f.probabilities["moving"] for f in found], [0, *(f.end for f in found)], fill=True)
lower.set(xlabel="Seconds", ylabel="Probability of moving")
