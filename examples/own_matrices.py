"""
Encode your own SPD matrices
============================

E-VLAD turns each set of covariances into one vector, and scikit-learn tunes the pipeline.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from covdesc.stages import EVLAD, CalibratedSVM

rng = np.random.default_rng(0)
labels = np.arange(40) % 2


def recording(label):
    """The covariances of 30 windows of a 6-channel signal; in class 1, two channels couple."""
    signal = rng.standard_normal((30, 6, 100))
    signal[:, 0] += 0.3 * label * signal[:, 1]
    return signal @ signal.mT / 100


search = GridSearchCV(make_pipeline(EVLAD(), CalibratedSVM()), {"evlad__codewords": [1, 4]})
search.fit([recording(label) for label in labels], labels)
vectors = search.best_estimator_[0].transform([recording(label) for label in labels])
components = PCA(2).fit_transform(vectors)
for label, name in enumerate(["Independent channels", "Two coupled channels"]):
    plt.scatter(*components[labels == label].T, label=name)
plt.legend(title="Principal components of new recordings")

print(search.best_params_, search.score([recording(label) for label in labels], labels))
