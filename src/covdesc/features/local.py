"""Channels with a small receptive field, so that one surface does not bleed into the next."""

from collections.abc import Iterator

import numpy as np

from covdesc._types import Floats
from covdesc.features.base import FeatureMap, Features, SampleGrid
from covdesc.features.colour import OPPONENTS, SHADOW
from covdesc.features.oriented import pooled_responses
from covdesc.io.resizing import resize

STRIDE = 4
"""Pixels between samples."""

_LOG_OFFSET, _COLOUR_GAIN = 0.003, 3


class Local(Features, frozen=True):
    """Logarithms of edges, lines and colours: the 17 channels that superpixels follow."""

    def feature_maps(self, media: Floats) -> Iterator[FeatureMap]:
        # The picture is stretched to whole samples, so that they cover it exactly.
        picture = resize(media, *(-(-side // STRIDE) * STRIDE for side in media.shape[:2]))
        ((responses, gradients),) = pooled_responses(picture, (STRIDE,))
        slopes = responses[..., :4] + responses[..., 4:8]
        edges = np.log(np.dstack([slopes, responses[..., 8:], gradients]) + _LOG_OFFSET)
        colours = np.log(resize(picture, *edges.shape[:2]).clip(0) + SHADOW) @ OPPONENTS.T
        channels = np.dstack([edges, _COLOUR_GAIN * colours])
        grid = SampleGrid.covering(channels.shape, media.shape)
        yield FeatureMap([channels], channels.shape[2], len(channels), grid)
