"""The pixel classifier of ilastik and Trainable Weka Segmentation, and simulated brush strokes."""

import numpy as np
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

_PIXELS = 40_000


def filter_bank(picture):
    """Intensity, gradient and Hessian eigenvalues at five scales."""
    axis = 2 if picture.ndim == 3 else None
    return multiscale_basic_features(
        picture, sigma_min=0.7, sigma_max=12, num_sigma=5, channel_axis=axis
    )


class Forest:
    """50 trees on all cores. `features` may be a cached `filter_bank`."""

    def __init__(self, features=filter_bank):
        self.features = features

    def fit(self, pictures, masks, *, unlabelled=None):
        rng, rows, labels = np.random.default_rng(0), [], []
        for picture, mask in zip(pictures, masks, strict=True):
            places = rng.permutation(np.flatnonzero(mask != unlabelled))[: _PIXELS // len(masks)]
            at = np.unravel_index(places, mask.shape)
            rows.append(self.features(picture)[at])
            labels.append(mask[at])
        self.trees = RandomForestClassifier(50, n_jobs=-1, random_state=0)
        self.trees.fit(np.vstack(rows), np.concatenate(labels))
        return self

    def predict(self, pictures):
        grids = map(self.features, pictures)
        return [self.trees.predict(g.reshape(-1, g.shape[2])).reshape(g.shape[:2]) for g in grids]


def simulated_strokes(mask, rng, count=3, length=60):
    """For each class, random walks 3 pixels wide that stay inside it. -1 is unlabelled."""
    drawn = np.full(mask.shape, -1, np.int16)
    for label in np.unique(mask):
        inside = ndimage.binary_erosion(mask == label)
        for y, x in rng.permutation(np.argwhere(inside))[:count].astype(float):
            angle = rng.uniform(0, 2 * np.pi)
            for _ in range(length):
                brush = np.s_[int(y) - 1 : int(y) + 2, int(x) - 1 : int(x) + 2]
                drawn[brush][mask[brush] == label] = label
                for attempt in range(12):
                    turned = angle + rng.normal(0, 0.1 + 0.3 * attempt)
                    if inside[int(y + np.sin(turned)), int(x + np.cos(turned))]:
                        y, x, angle = y + np.sin(turned), x + np.cos(turned), turned
                        break
    return drawn
