"""The affine-invariant Riemannian metric: |log(X^-1/2 Y X^-1/2)|, with the Karcher mean."""

import numpy as np

from covdesc._runtime.pool import imap
from covdesc._types import Floats, Ints
from covdesc.spd._descent import minimise
from covdesc.spd._euclid import squared_norms
from covdesc.spd._layout import unpack
from covdesc.spd._metric import Metric
from covdesc.spd._spectral import (
    LOGARITHM_COST,
    factors,
    gram,
    half_exponentials,
    log_quotients,
    symmetrised,
)
from covdesc.spd._stack import Factors, Stack, batches


def _mean_log_quotient(
    x: Factors, rows: Ints, weights: Floats, centre: Factors
) -> tuple[Floats, Floats]:
    """The gradient of the Karcher cost, whitened by the centre's factor, and squared distances."""

    def sums(part: slice) -> tuple[Floats, Floats]:
        logs = log_quotients(x, rows[part], centre, np.zeros_like(rows[part]))
        return np.einsum("i,ij->j", weights[part], logs), squared_norms(logs, x.dim)

    gradient, squares = np.zeros(x.values.shape[1]), []
    for part_gradient, part_squares in imap(sums, batches(len(rows), x.dim, LOGARITHM_COST)):
        gradient += part_gradient
        squares.append(part_squares)
    return unpack(gradient[None], x.dim)[0], np.concatenate(squares)


class AffineInvariant(Metric[Factors]):
    cost = LOGARITHM_COST

    def prepare(self, stack: Stack) -> Factors:
        return factors(stack)

    def restore(self, x: Factors) -> Floats:
        return gram(x.triangles())

    def squares(self, x: Factors, rows: Ints, y: Factors, others: Ints) -> Floats:
        return squared_norms(log_quotients(x, rows, y, others, rotate=False), x.dim)

    def mean(self, x: Factors, rows: Ints, weights: Floats) -> Floats:
        def objective(centre: Stack, frame: Floats) -> tuple[float, Floats]:
            factored = factors(centre)
            gradient, squares = _mean_log_quotient(x, rows, weights, factored)
            rotation = np.linalg.solve(factored.triangles()[0], frame)
            gradient = symmetrised(rotation.T @ gradient @ rotation)
            return float(np.sum(weights * squares)) / 2, gradient

        return minimise(objective, x[rows[[np.argmax(weights)]]].triangles()[0])

    def recentre(self, x: Factors, rows: Ints, centre: Factors) -> Floats:
        """One gradient step, shortened by a bound on the curvature so that it descends."""
        gradient, squares = _mean_log_quotient(x, rows, np.full(len(rows), 1 / len(rows)), centre)
        radii = np.sqrt(squares / 2) + 1e-9
        step_size = 2 / (1 + np.mean(radii / np.tanh(radii)))
        return gram(centre.triangles()[0] @ half_exponentials(-step_size * gradient))
