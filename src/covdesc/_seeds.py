"""Converting scikit-learn's `random_state` into a seed that can be stored."""

from numbers import Integral

import numpy as np

from covdesc._errors import InputError


def seed_of(random_state: object) -> int:
    if isinstance(random_state, Integral) and 0 <= int(random_state) < 1 << 63:
        return int(random_state)
    if random_state is None or isinstance(
        random_state, np.random.RandomState | np.random.Generator
    ):
        return int(np.random.default_rng(random_state).integers(1 << 32))
    raise InputError(f"the seed must be a whole number from 0, not {random_state!r}")
