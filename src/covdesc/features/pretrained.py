"""A pretrained network's feature maps as channels, beside those of `Texture`."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Annotated, ClassVar, Self

import numpy as np
from msgspec.structs import replace

from covdesc._errors import InputError
from covdesc._stage import setting
from covdesc._types import Floats
from covdesc.features.backbones import Backbone, load_backbone
from covdesc.features.maps import FeatureMap, Pooling
from covdesc.features.texture import ANY_ANGLE, DEFECTS, Texture
from covdesc.media.resizing import resize

_LEAST_SIDE = 224
_LONGEST_ASPECT = 4

_RIDGE = 0.03
"""A layer has few more samples than channels."""


def _joined(network: dict[str, float], texture: dict[str, float]) -> dict[str, float]:
    """The texture parts share what the network's leave."""
    rest = 1 - sum(network.values())
    return network | {name: rest * weight for name, weight in texture.items()}


_WEIGHTINGS = (
    _joined({"summary": 0.35, "last": 0.15, "inner": 0.05}, ANY_ANGLE),
    {"summary": 0.35, "last/mean": 0.2, "last": 0.3, "inner": 0.15},
    _joined({"summary": 0.4}, DEFECTS),
)
"""For surfaces, for what a picture shows, and for defects."""


@cache
def _projection(before: int, after: int) -> Floats:
    """Random signs. NumPy promises that this legacy generator's stream never changes."""
    signs = np.random.RandomState(0).randint(2, size=(before, after)) * 2 - 1
    return np.asarray(signs / math.sqrt(before), np.float32)


def _of_one_length(layer: Floats) -> Floats:
    """A few tokens of a transformer are huge."""
    return np.asarray(layer / np.sqrt(np.mean(layer**2, axis=2, keepdims=True) + 1e-12))


class Pretrained(Texture, frozen=True):
    """An inner layer and the last, each projected to a few channels, beside the network's summary.

    The texture maps come too: a network passes over the fine detail that they see.
    """

    weightings: ClassVar[tuple[dict[str, float], ...]] = _WEIGHTINGS
    portable: ClassVar[tuple[str, ...]] = ("backbone", "device")

    backbone: Annotated[str, setting("a Hugging Face model's name or folder")] = (
        "facebook/dinov2-base"
    )
    weights: Annotated[str, setting("digest of the backbone's weights")] | None = None
    device: Annotated[str, setting("auto, cpu or cuda")] = "auto"
    exact: Annotated[bool, setting("use float32 even where bfloat16 is 3 times as fast")] = False
    side: Annotated[int, setting("pictures are reduced to about this square's area", 64, 2048)] = (
        224
    )
    channels: Annotated[int, setting("channels that a layer is projected to", 2, 512)] = 127

    def saved(self) -> dict[str, object]:
        return super().saved() | {"device": "auto"}  # The device belongs to the machine.

    def _network(self) -> Backbone:
        network = load_backbone(self.backbone, self.device, self.exact)
        if self.weights not in (None, network.identity):
            raise InputError(
                f"the backbone {self.backbone!r} has other weights than it had in training"
            )
        return network

    def check_weights(self) -> None:
        self._network()

    def settled(self, typical_side: float) -> Self:
        return replace(super().settled(typical_side), weights=self._network().identity)

    def maps(self, media: Floats) -> Iterator[FeatureMap]:
        network, (height, width, _) = self._network(), media.shape
        side = min(self.side, max(_LEAST_SIDE, math.sqrt(height * width)))
        stretch = math.sqrt(min(max(height / width, 1 / _LONGEST_ASPECT), _LONGEST_ASPECT))
        rows, columns = (
            max(1, round(side * s / network.patch)) * network.patch for s in (stretch, 1 / stretch)
        )
        inner, last, summary = network(resize(media, rows, columns))
        inner, last = _of_one_length(inner), _of_one_length(last)
        plain = {"summary": summary, "last/mean": last.mean(axis=(0, 1))}
        for name, layer, vectors in ("inner", inner, {}), ("last", last, plain):
            if layer.shape[2] > self.channels:
                layer = layer @ _projection(layer.shape[2], self.channels)
            pooling = Pooling(name, vectors=vectors)
            yield FeatureMap([layer], layer.shape[2], len(layer), pooling, ridge=_RIDGE)
        yield from super().maps(media)
