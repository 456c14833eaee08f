"""Short names for array types."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.floating[Any]]
type Arrays = dict[str, Array]
type Ints = NDArray[np.integer[Any]]
