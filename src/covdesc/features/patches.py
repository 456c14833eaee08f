"""A pretrained network's patch features at the nodes of a lattice over a whole picture."""

from itertools import product
from typing import Annotated, ClassVar

import numpy as np

from covdesc._runtime.pool import imap, overlapping_starts
from covdesc._stage import setting
from covdesc._types import Floats
from covdesc.features.pretrained import BackboneFeatures
from covdesc.io.rasters import Raster
from covdesc.io.resizing import resize

STRIDE = 16
_WINDOW, _OVERLAP = 28, 4
"""In nodes. Overlapping windows are cross-faded, so that their borders leave no seams."""


class Patches(BackboneFeatures, frozen=True):
    """An inner layer and the last, each projected to a few channels."""

    dense: ClassVar[bool] = True
    takes: ClassVar[str] = "raster"

    channels: Annotated[int, setting("channels that a layer is projected to", 2, 512)] = 64

    def _window(self, raster: Raster, top: int, left: int) -> Floats:
        network, side = self._network(), _WINDOW * STRIDE
        y, x = (start * STRIDE - STRIDE // 2 for start in (top, left))
        shown = raster.display(raster.region(slice(y, y + side), slice(x, x + side)))
        shown = resize(shown, *network.input_shape(side, side, _WINDOW * network.stride))
        found = network(shown.repeat(3 // shown.shape[2], axis=2), self.channels, False)
        out = np.zeros((_WINDOW, _WINDOW, 2, self.channels), np.float32)
        for k, layer in enumerate((found.inner, found.last)):
            out[:, :, k, : layer.shape[2]] = resize(layer, _WINDOW, _WINDOW)
        return out.reshape(_WINDOW, _WINDOW, -1)

    def grid(self, raster: Raster) -> Floats:
        """Of shape (rows, columns, 2 * channels), with a node on every `STRIDE`-th pixel."""
        rows, columns = (side // STRIDE + 2 for side in raster.shape)
        shape = max(rows, _WINDOW), max(columns, _WINDOW)
        sums, weights = np.zeros((*shape, 2 * self.channels), np.float32), np.zeros(shape, "f4")
        ramp = np.minimum(np.arange(1, _WINDOW + 1), np.arange(_WINDOW, 0, -1)).clip(
            max=_OVERLAP + 1
        )
        starts = (overlapping_starts(nodes, _WINDOW, _WINDOW - _OVERLAP) for nodes in shape)
        fade, corners = np.outer(ramp, ramp).astype("f4"), list(product(*starts))
        windows = imap(lambda corner: self._window(raster, *corner), corners)
        for (top, left), window in zip(corners, windows, strict=True):
            place = np.s_[top : top + _WINDOW, left : left + _WINDOW]
            sums[place] += window * fade[..., None]
            weights[place] += fade
        sums /= weights[..., None]
        return sums
