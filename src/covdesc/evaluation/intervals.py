"""Confidence intervals for accuracies and error rates."""

import numpy as np

from covdesc._types import Array, Ints

_Z = 1.96


def exact_interval(share: float, count: int) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval, which holds even for a few events."""
    from scipy.special import betaincinv

    events = share * count
    low = betaincinv(events, count - events + 1, 0.025) if share > 0 else 0
    high = betaincinv(events + 1, count - events, 0.975) if share < 1 else 1
    return float(low), float(high)


def interval(correct: Array, strata: Ints, groups: Ints) -> tuple[float, float]:
    """Wilson's 95% interval for the mean over strata of the fraction that is correct.

    It uses an effective sample size, which shrinks when strata differ in size and when the errors
    within a group are correlated.
    """
    _, strata, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    weights, shares = 1 / (len(sizes) * sizes[strata]), np.bincount(strata, correct) / sizes
    share, errors = shares.mean(), weights * (correct - shares[strata])
    # The smallest effective size, for groups that are each wholly right or wholly wrong.
    count = 1 / np.sum(np.bincount(groups, weights) ** 2)
    if variance := np.sum(np.bincount(groups, errors) ** 2):
        count = np.clip(share * (1 - share) / variance, count, 1 / np.sum(weights**2))
    shrinkage = _Z**2 / count
    middle = share + shrinkage / 2
    half_width = np.sqrt(shrinkage * share * (1 - share) + shrinkage**2 / 4)
    low, high = (middle - half_width) / (1 + shrinkage), (middle + half_width) / (1 + shrinkage)
    return max(0.0, float(low)), min(1.0, float(high))
