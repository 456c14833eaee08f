"""Feature maps, and the stage that makes them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from covdesc._runtime.pool import checkpoint, spans
from covdesc._stage import Stage
from covdesc._types import Floats

_SLAB_VALUES = 3 << 18


@dataclass(frozen=True)
class FeatureMap:
    """Channels on a regular grid, over (y, x) for pictures and (t, y, x) for clips.

    `slabs` yields consecutive float32 pieces along the first axis, channels last, so that nothing
    has to hold a whole map. Channels beyond `dim` are padding.
    """

    slabs: Iterable[Floats]
    dim: int
    length: int | None
    """Along the first axis, where that is known beforehand."""


class Features(Stage, frozen=True):
    takes: ClassVar[str] = "rgb"
    """What the reader before it must give."""

    def maps(self, media: Any) -> Iterator[FeatureMap]:
        """The maps of what a reader returned: one for each scale."""
        raise NotImplementedError


def slabs_of(compute: Callable[[slice], Floats], rows: int, row_values: int) -> Iterator[Floats]:
    """Compute `rows` in pieces that stay in the processor's cache."""
    for part in spans(rows, max(16, _SLAB_VALUES // row_values)):
        checkpoint()
        yield compute(part)
