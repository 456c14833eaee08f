"""A pretrained network's feature maps as channels."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Self

from msgspec.structs import replace

from covdesc._errors import InputError
from covdesc._stage import Migration, adding, setting
from covdesc._types import Floats
from covdesc.features.backbones import FAMILIES, Backbone, load_backbone
from covdesc.features.base import FeatureMap, Features, Pooling, SampleGrid
from covdesc.features.checkpoints import DEFAULT_BACKBONE
from covdesc.io.resizing import resize

_RIDGE = 0.03
"""A layer has few more samples than channels, so its covariance needs regularising."""


class BackboneFeatures(Features, frozen=True):
    """The settings of every stage that runs a pretrained network."""

    portable: ClassVar[tuple[str, ...]] = ("backbone", "revision", "device")

    backbone: Annotated[str, setting("a Hugging Face model's name or folder")] = DEFAULT_BACKBONE
    revision: Annotated[str, setting("the backbone's commit on the hub")] | None = None
    weights: Annotated[str, setting("digest of the backbone's weights")] | None = None
    device: Annotated[str, setting("auto, cpu or cuda")] = "auto"
    exact: Annotated[bool, setting("use float32 even where bfloat16 is 3 times as fast")] = False

    def saved(self) -> dict[str, object]:
        return super().saved() | {"device": "auto"}  # The device belongs to the machine.

    def updated(self, changes: dict[str, Any]) -> Self:
        moved = changes.get("backbone", self.backbone) != self.backbone
        return super().updated(({"revision": None} if moved else {}) | changes)

    def _network(self) -> Backbone:
        network = load_backbone(self.backbone, self.revision, self.device, self.exact)
        if self.weights and not network.has_weights(self.weights):
            raise InputError(
                f"the backbone {self.backbone!r} has other weights than it had in training"
            )
        return network

    def check_weights(self) -> None:
        self._network()

    def resolve(self, typical_side: float) -> Self:
        network = self._network()
        if network.family not in FAMILIES:
            raise InputError(
                f"the backbone {self.backbone!r} is of the family {network.family}, which is not "
                f"supported; choose from {', '.join(FAMILIES)}"
            )
        pins = {"weights": network.digest, "revision": network.checkpoint.revision}
        return replace(self, **pins)


class Pretrained(BackboneFeatures, frozen=True):
    """An inner layer and the last, each projected to a few channels, and the summary vector."""

    mixes_sizes: ClassVar[bool] = True
    version: ClassVar[int] = 2
    migrations: ClassVar[Mapping[int, Migration]] = {1: adding(revision=None, first_token=True)}

    side: Annotated[int, setting("pictures are reduced to about this square's area", 64, 2048)] = (
        224
    )
    channels: Annotated[int, setting("channels that a layer is projected to", 2, 512)] = 127
    first_token: Annotated[
        bool, setting("summarise by the first token, even if that is no class token")
    ] = False

    def feature_maps(self, media: Floats) -> Iterator[FeatureMap]:
        network = self._network()
        shape = network.input_shape(media.shape[0], media.shape[1], self.side)
        found = network(resize(media, *shape), self.channels, self.first_token)
        plain = {"summary": found.summary, "mean": found.mean}
        for name, layer, vectors in ("inner", found.inner, {}), ("last", found.last, plain):
            grid = SampleGrid.covering(layer.shape, media.shape)
            pooling = Pooling(name, vectors=vectors)
            yield FeatureMap([layer], layer.shape[2], len(layer), grid, pooling, ridge=_RIDGE)
