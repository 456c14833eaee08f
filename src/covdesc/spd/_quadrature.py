"""Quadrature rules for log x = c - sum_k w_k / (x + s_k), near the best rational approximation.

They discretise log x = integral over s > 0 of 1 / (1 + s) - 1 / (x + s). With s = sc(u)^2, Jacobi's
elliptic function, the poles for x in [1 / sqrt(r), sqrt(r)] lie along one edge of a rectangle in
u. Gauss-Legendre in the cosine of u then errs by about exp(-2 pi^2 n / log(16 r)) with n nodes.
"""

from functools import cache

import numpy as np

from covdesc._types import Floats

RULES = 14
"""The number of rules. Rule i has 4 (i + 1) nodes."""

MAX_NODES = 64
"""The number of nodes in the longest rule, rounded up to whole batches."""

ALL_DIGITS = 15.0


def _rule(nodes: int, period: float) -> tuple[Floats, Floats]:
    """Shifts and weights, from the product form of sc for the nome exp(-period)."""
    cosines, weights = np.polynomial.legendre.leggauss(nodes)
    angles = np.arccos(cosines)
    v = np.append(angles * period / (2 * np.pi), period / 4)
    log_shifts, slopes = 2 * np.log(np.sinh(v)), 2 / np.tanh(v)
    for n in range(1, 2 + int(40 / period)):
        up, down = np.exp(2 * v - n * period), np.exp(-2 * v - n * period)
        log_shifts += (-1) ** n * 2 * (np.log1p(-up) + np.log1p(-down))
        slopes += (-1) ** n * 4 * (down / (1 - down) - up / (1 - up))
    shifts = np.exp(log_shifts[:-1] - log_shifts[-1])
    return shifts, weights * shifts * slopes[:-1] * period / (2 * np.pi * np.sin(angles))


@cache
def rules(digits: float = ALL_DIGITS) -> tuple[Floats, Floats]:
    """The largest ratio r that each rule serves, and a table of (shift, weight) by rule and node.

    Short rules are padded with nodes of weight 0, which do not change a sum even by rounding.
    """
    nodes = 4 * np.arange(1, RULES + 1)
    periods = 2 * np.pi**2 * nodes / (digits * np.log(10))
    table = np.tile([1.0, 0.0], (RULES, MAX_NODES, 1))
    for rule, count, period in zip(table, nodes, periods, strict=True):
        rule[:count] = np.transpose(_rule(int(count), period))
    n = np.arange(1, 20)[:, None]
    nome = np.exp(-periods)
    ratios = np.prod((1 + nome ** (2 * n - 1)) / (1 + nome ** (2 * n)), axis=0) ** 8 / (16 * nome)
    return ratios, table
