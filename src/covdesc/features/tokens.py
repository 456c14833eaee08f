"""A pretrained network's patch features of a whole picture, at a bounded resolution."""

import math
from typing import Annotated, ClassVar

import numpy as np

from covdesc._stage import setting
from covdesc._types import Floats
from covdesc.features.octaves import ImagePyramid, intensity_of
from covdesc.features.pretrained import BackboneFeatures
from covdesc.io.resizing import resize

_MAX_ENLARGEMENT = 1.5


class Tokens(BackboneFeatures, frozen=True):
    """An inner layer and the last, each projected to a few channels."""

    dense: ClassVar[bool] = True
    one_class: ClassVar[bool] = True
    takes: ClassVar[str] = "raster"

    side: Annotated[int, setting("pictures are resized to about this square's area", 64, 2048)] = (
        448
    )
    channels: Annotated[int, setting("channels that a layer is projected to", 2, 512)] = 128

    @property
    def dim(self) -> int:
        return 2 * self.channels

    def grid(self, pyramid: ImagePyramid) -> Floats:
        """Of shape (rows, columns, dim), spanning the picture."""
        network, (height, width) = self._network(), pyramid.raster.shape
        shape = network.input_shape(
            int(_MAX_ENLARGEMENT * height), int(_MAX_ENLARGEMENT * width), self.side
        )
        values = pyramid.level(max(0, int(math.log2(height * width / math.prod(shape)) / 2)))
        rgb = values if values.shape[2] == 3 else intensity_of(values)[..., None]
        shown = resize(rgb, *shape).clip(0, 1)
        found = network(shown.repeat(3 // shown.shape[2], axis=2), self.channels, False)
        out = np.zeros((*found.inner.shape[:2], 2, self.channels), np.float32)
        for k, layer in enumerate((found.inner, found.last)):
            out[:, :, k, : layer.shape[2]] = resize(layer, *out.shape[:2])
        return out.reshape(*out.shape[:2], -1)
