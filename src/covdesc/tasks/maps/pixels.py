"""A classifier of pixels, which labels a picture of any size by tiles."""

from dataclasses import dataclass, replace

import numpy as np

from covdesc._runtime.pool import imap, serial_blas
from covdesc._runtime.progress import track
from covdesc._types import Array
from covdesc.extraction.dense import DenseExtractor
from covdesc.extraction.tiling import Tile, tiles_of
from covdesc.heads.network import Network
from covdesc.heads.pixel_training import PixelSamples, fit_network
from covdesc.io.rasters import Raster

_TILES_WITH_PROGRESS = 50


@dataclass(frozen=True)
class PixelClassifier:
    extractor: DenseExtractor
    network: Network

    @classmethod
    def fit(
        cls, extractor: DenseExtractor, samples: PixelSamples, seed: int
    ) -> tuple[PixelClassifier, float]:
        """The classifier, and the weight that validation gave to context."""
        with serial_blas:
            network, context = fit_network(samples, extractor.columns, seed)
        return cls(extractor, network), context

    def label(self, raster: Raster) -> tuple[Array, Array]:
        """Each pixel's class and its probability out of 255, as uint8."""
        labels, confidence = np.empty(raster.shape, np.uint8), np.empty(raster.shape, np.uint8)
        extractor, kept = self.extractor.for_features(abs(self.network.hidden).max(axis=1) > 0)
        network = replace(self.network, hidden=self.network.hidden[kept])
        tiles, grid = tiles_of(raster.shape), extractor.patch_grid(raster)

        def fill(tile: Tile) -> None:
            features = extractor.tile(raster, tile, grid)
            network.label(features.bands(), features.grids, labels[tile], confidence[tile])

        with serial_blas:
            done = imap(fill, tiles)
            list(
                track(done, "Labelling tiles", len(tiles)) if tiles[_TILES_WITH_PROGRESS:] else done
            )
        return labels, confidence
