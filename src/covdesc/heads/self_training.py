"""Pseudo-labels for the pixels that no stroke covers."""

import numpy as np

from covdesc._types import Floats
from covdesc.heads.calibration import softmax

_ROUNDS = 20
_SHARPENING = 3.0


def prior_shift(logits: Floats, shares: Floats) -> Floats:
    """The change of the log priors that best explains unlabelled pixels, by EM.

    Strokes are about as long in a rare class as in a common one, so they overstate its area.
    `shares` are the classes' shares in training.
    """
    probabilities, ratios = softmax(logits).astype(np.float64), np.ones(len(shares))
    for _ in range(_ROUNDS):
        areas = ratios * ((1 / (probabilities @ ratios)) @ probabilities) / len(logits)
        ratios = (areas + 1e-4) / shares
    return np.log(ratios)


def pseudo_labels(logits: Floats) -> Floats:
    """Sharpened probabilities after one mean-field step, from (clusters, neighbours, classes).

    The classes' compatibility is their pointwise mutual information among neighbours, so wide
    classes are smoothed and thin ones are not.
    """
    (_, size, classes), own = logits.shape, softmax(logits)
    others = (own.sum(axis=1, keepdims=True) - own) / (size - 1)
    joint = own.reshape(-1, classes).T @ others.reshape(-1, classes)
    joint = joint / joint.sum() + 1e-3 / classes**2
    compatibility = np.log(joint / np.outer(joint.sum(axis=0), joint.sum(axis=0)))
    return softmax(_SHARPENING * (logits + others @ compatibility)).reshape(-1, classes)
