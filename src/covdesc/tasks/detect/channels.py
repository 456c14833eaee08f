"""The features that detection compares, with how their covariances are formed."""

from collections.abc import Iterator
from dataclasses import dataclass

from covdesc._errors import InputError
from covdesc._types import Floats
from covdesc.features.base import Features
from covdesc.features.basic import Basic
from covdesc.features.matching import Robust, Tuzel
from covdesc.regions.moments import covariances
from covdesc.spd.packed import Stack

_STRIP_PIXELS = 1 << 22


@dataclass(frozen=True)
class Channels:
    features: Features
    dim: int
    margin: int = 1
    """The radius of the features' filters, in pixels."""
    border: float = 0.0
    """The fraction of a window to leave out on each side, since it is likely background."""
    floor: float = 1e-6
    """The regulariser that is added to every variance. Smaller differences count for little."""
    embedded_means: int = 0
    """The number of leading channels whose means are embedded in the covariance matrix."""

    def of(self, picture: Floats, rows: slice = slice(None)) -> Floats:
        """The feature map of some rows of an RGB picture."""
        return next(self.features.feature_maps(picture)).dense(rows)

    def strips(self, scene: Floats, tallest: int, stride: int) -> Iterator[tuple[int, Floats]]:
        """The top row and feature map of strips that overlap, so that each window lies in one."""
        step = max(_STRIP_PIXELS // scene.shape[1], tallest // 2, 1)
        step += -step % stride
        if step + 2 * tallest > len(scene):  # Two strips would save no memory.
            step = len(scene)
        for top in range(0, max(1, len(scene) - tallest), step):
            yield top, self.of(scene, slice(top, top + step + tallest))

    def stack(self, moments: Floats) -> Stack:
        """The regularised covariances of regions, from their moments."""
        rows, embeds = moments.reshape(-1, moments.shape[-1]), self.embedded_means > 0
        packed = covariances(rows, self.dim, 0, self.floor, embeds, self.embedded_means)
        return Stack.of_packed(packed, self.dim + embeds)


CHANNELS = {
    "robust": Channels(Robust(), 11, margin=4, border=0.1, floor=1e-3, embedded_means=9),
    "tuzel": Channels(Tuzel(), 9),
    "tsai": Channels(Basic(), 7),
}


def channels_named(name: str) -> Channels:
    if not isinstance(name, str) or name not in CHANNELS:
        raise InputError(f"unknown channels {name!r}; choose from {', '.join(CHANNELS)}")
    return CHANNELS[name]
