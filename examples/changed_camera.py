"""
Survive a changed camera
========================

The default recipe learns to ignore blur, noise, exposure, scale and more. Here it is beside the
same recipe with that turned off. Each title gives a model's answer and its probability.
"""

import numpy as np
from matplotlib import pyplot
from scipy.ndimage import gaussian_filter, zoom
from skimage import data

import covdesc

names = "brick", "grass", "gravel"
tiles = [getattr(data, name)()[:128, x : x + 128] for name in names for x in range(0, 385, 96)]
models = {
    "default": covdesc.Classifier(),
    "ignore=none": covdesc.Classifier(settings={"ignore": "none"}),
}
grass = data.grass()[300:428, 200:328]
views = {
    "Grass": grass,
    "Blurred": gaussian_filter(grass, 1.2),
    "Nearer": zoom(grass, 1.6, order=1)[:128, :128],
    "Darker": grass // 2,
}

figure, axes = pyplot.subplots(1, len(views), figsize=(10, 3.4), layout="constrained")
titles = [[change] for change in views]
for name, model in models.items():
    model.fit(tiles, np.repeat(names, 5))
    for title, answer in zip(titles, model.iter_predict(views.values()), strict=True):
        title.append(f"{name}: {answer.label} {answer.probability:.0%}")
for ax, view, title in zip(axes, views.values(), titles, strict=True):
    ax.imshow(view, "gray", vmin=0, vmax=255)
    ax.set_title("\n".join(title), fontsize=10)
    ax.set_axis_off()
