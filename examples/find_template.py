"""
Find a template
===============

The template is cut from a photograph, and sought in a smaller, darker and noisier copy.
"""

import matplotlib.pyplot as plt
from skimage import data, transform, util

import covdesc

detector = covdesc.Detector(data.astronaut(), box=(160, 60, 130, 130), top=1)
scene = util.random_noise(
    0.7 * transform.rescale(data.astronaut(), 0.75, channel_axis=2), var=2e-4, rng=0
)
found = detector.find(scene)

_, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
covdesc.plot.detections(scene, found, ax=left)
covdesc.plot.distance_map(detector, scene, match=found[0], ax=right)
