"""The Stein metric: the square root of log det((X + Y) / 2) - log det(X Y) / 2."""

import numpy as np

from covdesc._runtime.pool import imap
from covdesc._types import Floats, Ints
from covdesc.spd._cholesky import midpoint_logdets, sum_midpoint_inverses
from covdesc.spd._descent import TOLERANCE, minimise, stack_of, warn_unconverged
from covdesc.spd._layout import slots, unpack
from covdesc.spd._metric import Estimator, MetricOnMatrices
from covdesc.spd._spectral import gram, symmetrised, weighted_sum
from covdesc.spd._stack import Stack, batches

_MIN_DIM_TO_ESTIMATE = 48


def _mean_midpoint_inverse(
    x: Stack, rows: Ints, weights: Floats, centre: Stack
) -> tuple[Floats, float]:
    """The weighted means of inv((X + C) / 2) and of log det((X + C) / 2)."""

    def sums(part: slice) -> tuple[Floats, Floats]:
        return sum_midpoint_inverses(x.values, rows[part], centre.values, weights[part], x.dim)

    inverse, logdets = np.zeros(x.values.shape[1]), []
    for part_inverse, part_logdets in imap(sums, batches(len(rows), x.dim, cost=2)):
        inverse += part_inverse
        logdets.append(part_logdets)
    return unpack(inverse[None], x.dim)[0], float(np.sum(np.concatenate(logdets) * weights))


class Stein(MetricOnMatrices):
    def squares(self, x: Stack, rows: Ints, y: Stack, others: Ints) -> Floats:
        midpoints = midpoint_logdets(x.values, rows, y.values, others, x.dim)
        return np.fmax(midpoints - 0.5 * (x.logdets[rows] + y.logdets[others]), 0)

    def estimator(self, y: Stack) -> Estimator[Stack]:
        """Factorise in float32: twice as fast, with an error below eps trace(A) trace(inv A)."""
        if y.dim < _MIN_DIM_TO_ESTIMATE:
            return super().estimator(y)
        diagonal = slots(y.dim)[:: y.dim + 1]
        traces = y.values[:, diagonal].sum(axis=1)
        # For A = (X + Y) / 2, inv(A) is at most 2 inv(Y).
        inverse_traces = 2 * np.linalg.trace(np.linalg.inv(y.matrices()))

        def estimate(x: Stack, rows: Ints, others: Ints) -> tuple[Floats, Floats]:
            def midpoints(part: slice) -> Floats:
                pairs = x.values, rows[part], y.values, others[part]
                return midpoint_logdets(*pairs, x.dim, precision=np.float32)

            approximate = np.concatenate([[], *imap(midpoints, batches(len(rows), x.dim))])
            sizes = (x.values[:, diagonal].sum(axis=1)[rows] + traces[others]) / 2
            errors = sizes * inverse_traces[others] * np.finfo(np.float32).eps
            trusted = np.isfinite(approximate) & (sizes > 1e-15) & (sizes < 1e15) & (errors < 1)
            squares = np.fmax(approximate - 0.5 * (x.logdets[rows] + y.logdets[others]), 0)
            return squares, np.where(trusted, errors, np.inf)

        return estimate

    def mean(self, x: Stack, rows: Ints, weights: Floats) -> Floats:
        def objective(centre: Stack, frame: Floats) -> tuple[float, Floats]:
            inverse, logdet = _mean_midpoint_inverse(x, rows, weights, centre)
            gradient = 2 * (symmetrised(frame.T @ inverse @ frame) - np.eye(x.dim))
            return 4 * logdet - 2 * centre.logdets[0], gradient

        log_sizes = x.logdets[rows] / x.dim
        log_size = np.sum(weights * log_sizes)
        start = weighted_sum(x, rows, weights * np.exp(-log_sizes)) * np.exp(log_size)
        mean = minimise(objective, np.linalg.cholesky(start))
        if np.ptp(log_sizes) > 10:
            # Between matrices of very different size the objective is flat to within rounding.
            frame = np.linalg.cholesky(2 * mean)
            curvature = np.trace(objective(stack_of(gram(frame)), frame)[1]) / x.dim
            if (uncertainty := 1e-15 / max(curvature, 1e-15)) > TOLERANCE:
                warn_unconverged(uncertainty)
        return mean

    def recentre(self, x: Stack, rows: Ints, centre: Stack) -> Floats:
        """One step of the fixed point C <- inv(mean of inv((X + C) / 2)): Faraki's eq. 9."""
        inverse, _ = _mean_midpoint_inverse(x, rows, np.full(len(rows), 1 / len(rows)), centre)
        return symmetrised(np.linalg.inv(inverse))

    def kernel_exponent(self, wanted: float, dim: int) -> float:
        """The Stein kernel is positive definite only at multiples of 1/2 and above (d - 1) / 2."""
        return wanted if wanted >= (dim - 1) / 2 else max(1, round(2 * wanted)) / 2
