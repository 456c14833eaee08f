"""Feature maps, and the stage that makes them."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from covdesc._runtime.pool import checkpoint, for_each, spans
from covdesc._simd.compiler import kernel
from covdesc._simd.groups import deinterleave, neighbouring_rows
from covdesc._simd.lanes import WIDTH
from covdesc._simd.memory import aligned
from covdesc._simd.pointers import load_first, pointer
from covdesc._stage import Stage
from covdesc._types import Arrays, Floats, Ints
from covdesc.features.symmetry import Symmetry

_SLAB_VALUES = 3 << 18
_SAMPLES_A_TASK = 1 << 15


@dataclass(frozen=True)
class SampleGrid:
    """Where the samples of a feature map lie in the picture, as (x, y) in pixels.

    Each sample stands for a cell of the size `stride`, and the first cell's corner is `origin`.
    """

    origin: tuple[float, float] = (0.0, 0.0)
    stride: tuple[float, float] = (1.0, 1.0)

    @classmethod
    def covering(cls, samples: tuple[int, ...], pixels: tuple[int, ...]) -> Self:
        """The grid that spans a picture, from the shapes of the feature map and the picture."""
        return cls(stride=(pixels[1] / samples[1], pixels[0] / samples[0]))

    def unpadded(self, padded: tuple[int, ...], picture: tuple[int, ...]) -> Self:
        """This grid over a picture that was padded equally all round, relative to the picture."""
        x, y = (self.origin[k] - (padded[1 - k] - picture[1 - k]) / 2 for k in range(2))
        return type(self)((x, y), self.stride)

    def coarsened(self, factor: int) -> Self:
        """The grid whose cells each join `factor` x `factor` of these."""
        return type(self)(self.origin, (self.stride[0] * factor, self.stride[1] * factor))

    def subsampled(self, step: int) -> Self:
        """The grid of every `step`-th sample, from the first."""
        x, y = (self.origin[k] - self.stride[k] * (step - 1) / 2 for k in range(2))
        return type(self)((x, y), self.stride).coarsened(step)

    def in_pixels(self, boxes: Ints) -> Floats:
        """Boxes of (x, y, width, height), converted from samples."""
        return np.asarray(boxes * np.tile(self.stride, 2) + (*self.origin, 0, 0))


@dataclass(frozen=True)
class Pooling:
    """How the encoder `logarithms` treats a feature map."""

    pool: str = "all"
    """The log-covariances of feature maps that share this name are averaged."""
    symmetry: Symmetry | None = None
    vectors: Arrays = field(default_factory=dict)
    """Named vectors that go into the descriptor as they are."""
    arithmetic: bool = False
    """If so, the pool's covariances are averaged before the logarithm, which is then taken once."""


@dataclass(frozen=True)
class LazyRows:
    """A float32 array of shape (height, width, channels) whose rows are computed on demand."""

    write: Callable[[slice, Floats], None]
    """Fills an array with some of the rows."""
    shape: tuple[int, int, int]

    def __iter__(self) -> Iterator[Floats]:
        """Slabs that fit the processor's cache."""
        height, width, channels = self.shape
        for rows in spans(height, max(16, _SLAB_VALUES // (width * channels))):
            checkpoint()
            self.write(rows, slab := aligned((rows.stop - rows.start, width, channels), np.float32))
            yield slab

    def __getitem__(self, rows: slice) -> Floats:
        """Consecutive rows, computed on all threads."""
        start, stop, _ = rows.indices(self.shape[0])
        out = aligned((stop - start, *self.shape[1:]), np.float32)
        for_each(
            lambda part: self.write(slice(start + part.start, start + part.stop), out[part]),
            spans(len(out), max(32, _SAMPLES_A_TASK // self.shape[1])),
        )
        return out


@dataclass(frozen=True)
class FeatureMap:
    """Channels on a regular grid, over (y, x) for pictures and (t, y, x) for clips.

    `slabs` yields consecutive float32 pieces along the first axis, channels last, so that nothing
    has to hold a whole feature map. Channels beyond `dim` are padding.
    """

    slabs: Iterable[Floats]
    dim: int
    length: int | None
    """Along the first axis; None for a clip, whose length is not known beforehand."""
    grid: SampleGrid = field(default_factory=SampleGrid)
    pooling: Pooling = field(default_factory=Pooling)
    weighted: bool = False
    """If so, channel `dim` is the root of each sample's weight, and has multiplied the others."""
    ridge: float = 0.0
    """Added to the setting `ridge` for the covariances of this feature map."""

    def dense(self, rows: slice = slice(None)) -> Floats:
        """Some rows as one array."""
        if isinstance(self.slabs, LazyRows):
            return self.slabs[rows]
        return np.concatenate(list(self.slabs))[rows]


class Features(Stage, frozen=True):
    takes: ClassVar[str] = "rgb"
    """What the reader before it must give."""
    mixes_sizes: ClassVar[bool] = False
    """Whether its feature maps differ in their number of channels."""

    def resolve(self, typical_side: float) -> Self:
        """This stage, with its automatic settings chosen for pictures of about this side."""
        return self

    def limited_to(self, names: Collection[str]) -> Self:
        """This stage without those pools that it can skip and that are not named."""
        return self

    def check_weights(self) -> None:
        """Refuse pretrained weights that are not those of training."""

    def feature_maps(self, media: Any) -> Iterator[FeatureMap]:
        """The feature maps of what a reader returned, such as one for each scale."""
        raise NotImplementedError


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
