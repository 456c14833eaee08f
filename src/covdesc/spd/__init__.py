"""The geometry of symmetric positive definite (SPD) matrices.

Functions take arrays of shape (..., d, d), return float64 and use all cores. A matrix that is not
finite, symmetric and positive definite raises a `MatrixError` that gives its index and the cause.
"""

from covdesc.spd._functions import exp_map, expm, inner_product, log_map, logm, unvec, vec
from covdesc.spd._geometry import distance, mean, pairwise_distances

__all__ = [
    "distance",
    "exp_map",
    "expm",
    "inner_product",
    "log_map",
    "logm",
    "mean",
    "pairwise_distances",
    "unvec",
    "vec",
]
