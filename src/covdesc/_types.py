"""Short names for array types."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Arrays: TypeAlias = dict[str, Array]
Ints: TypeAlias = NDArray[np.integer[Any]]
