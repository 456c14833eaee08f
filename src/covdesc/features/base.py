"""Feature maps, and the stage that makes them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from covdesc._runtime.pool import checkpoint, spans
from covdesc._simd.compiler import kernel
from covdesc._simd.groups import deinterleave, neighbouring_rows
from covdesc._simd.lanes import WIDTH
from covdesc._simd.memory import aligned
from covdesc._simd.pointers import load_first, pointer
from covdesc._stage import Stage
from covdesc._types import Arrays, Floats
from covdesc.features.symmetry import Symmetry

_SLAB_VALUES = 3 << 18


@dataclass(frozen=True)
class Pooling:
    """What an encoder that keeps maps apart needs to know about one."""

    pool: str = "all"
    """Maps that share a pool are averaged."""
    symmetry: Symmetry | None = None
    vectors: Arrays = field(default_factory=dict)
    """Plain vectors that go into the descriptor beside it."""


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
    pooling: Pooling = field(default_factory=Pooling)
    weighted: bool = False
    """If so, channel `dim` is the root of each sample's weight, and has multiplied the others."""
    ridge: float = 0.0
    """What its covariances need beyond the setting of that name."""


class Features(Stage, frozen=True):
    takes: ClassVar[str] = "rgb"
    """What the reader before it must give."""
    mixes_sizes: ClassVar[bool] = False
    """Whether its maps differ in their number of channels."""
    weightings: ClassVar[tuple[dict[str, float], ...]] = ()
    """Ways to weigh the parts of a descriptor, for the head to choose from; the usual one first."""

    def resolve(self, typical_side: float) -> Self:
        """This stage, with its open settings chosen for items of about this square's area."""
        return self

    def check_weights(self) -> None:
        """Refuse pretrained weights that are not those of training."""

    def maps(self, media: Any) -> Iterator[FeatureMap]:
        """The maps of what a reader returned: one for each scale."""
        raise NotImplementedError


def slabs_of(compute: Callable[[slice], Floats], rows: int, row_values: int) -> Iterator[Floats]:
    """Compute `rows` in pieces that stay in the processor's cache."""
    for part in spans(rows, max(16, _SLAB_VALUES // row_values)):
        checkpoint()
        yield compute(part)


@kernel
def _gather_channels(planes: Floats, room: Floats, out: Floats) -> None:
    group, count = pointer(room, WIDTH), len(out)
    for first in range(0, count, WIDTH):
        for channel in range(len(planes)):
            group[channel] = load_first(
                pointer(pointer(planes[channel], 1) + first, WIDTH), count - first
            )
        deinterleave(group, out.shape[1], neighbouring_rows(out, first))


def channels_last(planes: Floats) -> Floats:
    """float32 planes of shape (channels, ...) as a slab, with the channels padded."""
    padded = -(-len(planes) // WIDTH) * WIDTH
    out = aligned((*planes.shape[1:], padded), np.float32)
    room = np.zeros(padded * WIDTH, np.float32)
    _gather_channels(
        np.ascontiguousarray(planes).reshape(len(planes), -1), room, out.reshape(-1, padded)
    )
    return out
