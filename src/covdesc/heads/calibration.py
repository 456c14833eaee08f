"""Temperature scaling: softmax(t scores - b log(class size)).

Two numbers are all that five items a class can support. They are fitted with every class weighted
equally, so b removes the bias towards common classes; for classes of one size it does nothing.
"""

from dataclasses import dataclass

import numpy as np

from covdesc._types import Floats, Ints

_PRIOR = np.array([2.0, 0.0])
_PRIOR_STRENGTH = np.array([0.02, 0.5])
_MIN_INVERSE_TEMPERATURE = 0.05


def softmax(logits: Floats) -> Floats:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def balancing_weights(classes: Ints) -> Floats:
    """Weights of mean 1 that give every class the same total."""
    sizes = np.bincount(classes)
    return np.asarray(len(classes) / (np.count_nonzero(sizes) * sizes[classes]))


@dataclass(frozen=True)
class Calibration:
    inverse_temperature: float
    offsets: Floats
    loss: float
    """The balanced log loss on the scores that it was fitted to."""

    def __call__(self, scores: Floats) -> Floats:
        return softmax(self.inverse_temperature * scores + self.offsets)


def calibrate(scores: Floats, classes: Ints, sizes: Ints) -> Calibration:
    """Fit to held-out scores by Newton's method."""
    rarity = np.log(sizes).mean() - np.log(sizes)
    if not len(classes):
        return Calibration(_PRIOR[0], 0 * rarity, 0.0)
    # Scores that barely differ, as under a small C, need a low temperature.
    unit = min(1.0, float(scores.std(axis=1).mean()) * 4) or 1.0
    scaled = (scores - scores.max(axis=1, keepdims=True)) / unit
    weights, truth = balancing_weights(classes), (np.arange(len(classes)), classes)
    # After Platt: n right answers out of n show only that about 1 in n + 2 will be wrong.
    smoothing = 1 / (len(classes) + 2)
    observed = (1 - smoothing) * np.array([scaled[truth], rarity[classes]])
    observed[0] += smoothing * scaled.mean(axis=1)

    def evaluate(at: Floats) -> tuple[float, float, Floats]:
        logits = at[0] * scaled + at[1] * rarity
        best = logits.max(axis=1)
        probabilities = np.exp(logits - best[:, None])
        totals = probabilities.sum(axis=1)
        probabilities /= totals[:, None]
        loss = weights @ (best + np.log(totals) - at @ observed)
        return loss + np.sum(_PRIOR_STRENGTH * (at - _PRIOR) ** 2) / 2, loss, probabilities

    point = _PRIOR
    value, loss, probabilities = evaluate(point)
    for _ in range(50):
        weighted = probabilities * scaled
        means = np.array([weighted.sum(axis=1), probabilities @ rarity])
        cross = weighted @ rarity
        squares = np.array(
            [[(weighted * scaled).sum(axis=1), cross], [cross, probabilities @ rarity**2]]
        )
        hessian = (squares - means[:, None] * means) @ weights + np.diag(_PRIOR_STRENGTH)
        gradient = (means - observed) @ weights + _PRIOR_STRENGTH * (point - _PRIOR)
        step = np.linalg.solve(hessian, gradient)
        for step_size in 0.5 ** np.arange(8):
            trial = np.maximum(point - step_size * step, [_MIN_INVERSE_TEMPERATURE, -np.inf])
            if (outcome := evaluate(trial))[0] < value:
                break
        else:
            break
        point, (value, loss, probabilities) = trial, outcome
        if step @ gradient < 1e-3 * (1 + value):
            break
    return Calibration(point[0] / unit, point[1] * rarity, float(loss) / len(classes))
