"""How far a score might move on other items like these."""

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
    """Wilson's 95% interval for the mean over strata of the share that is correct.

    The count behind it is cut as far as strata differ in size and items of one group err together.
    """
    _, strata, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    weights, shares = 1 / (len(sizes) * sizes[strata]), np.bincount(strata, correct) / sizes
    share, errors = shares.mean(), weights * (correct - shares[strata])
    count = 1 / np.sum(np.bincount(groups, weights) ** 2)  # If groups were wholly right or wrong.
    if variance := np.sum(np.bincount(groups, errors) ** 2):
        count = np.clip(share * (1 - share) / variance, count, 1 / np.sum(weights**2))
    pull = _Z**2 / count
    middle, reach = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = (middle - reach) / (1 + pull), (middle + reach) / (1 + pull)
    return max(0.0, float(low)), min(1.0, float(high))
