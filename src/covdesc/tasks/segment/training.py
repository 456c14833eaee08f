"""From annotated pictures to a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from covdesc._errors import InputError
from covdesc._types import Ints
from covdesc.data.annotated import read_annotated
from covdesc.data.index import DatasetIndex, index_dataset, read_paintings
from covdesc.data.items import Dataset
from covdesc.data.legend import Legend, resolve_classes
from covdesc.data.pixel_labels import UNLABELLED, PixelLabels
from covdesc.data.provenance import Provenance
from covdesc.extraction.dense import DenseExtractor
from covdesc.extraction.recipe import Recipe
from covdesc.features.jets import Components
from covdesc.io.rasters import Raster
from covdesc.io.reader import Reader
from covdesc.tasks.base import Data, Options
from covdesc.tasks.maps.pixels import PixelClassifier
from covdesc.tasks.maps.sampling import PixelSampler
from covdesc.tasks.segment.model import Model, Summary

_PICTURES_FOR_COMPONENTS = 16


@dataclass(frozen=True)
class LabelledPictures:
    index: DatasetIndex
    labels: list[PixelLabels]
    legend: Legend

    @classmethod
    def read(
        cls, data: Dataset, reader: Reader, options: Options, legend: Legend | None = None
    ) -> Self:
        """Check every picture and annotation. A test set gets the `legend` of training."""
        index = index_dataset(data, reader, options.skip_bad)
        reader = reader if legend else reader.resolve(index.infos)
        good = read_paintings(data, index, reader, options.skip_bad)
        legend, labels = resolve_classes(list(good.values()), options.unlabelled, legend)
        found = cls(index[np.array(list(good))], labels, legend)
        if not len(used := np.flatnonzero(found.counts().any(axis=1))):
            raise InputError("no pixel has a label")
        return found[used]

    @classmethod
    def for_testing(cls, data: Data, model: Model, options: Options) -> Self:
        found = read_annotated(data, "test", options.include, options.exclude)
        return cls.read(found, model.recipe.reader, options, model.summary.legend)

    def __getitem__(self, rows: Ints) -> Self:
        return type(self)(self.index[rows], [self.labels[row] for row in rows], self.legend)

    def counts(self) -> Ints:
        """The labelled pixels of each picture and class."""
        return np.array([own.counts[: len(self.legend.classes)] for own in self.labels])

    @property
    def complete(self) -> bool:
        return bool(self.counts().sum() > sum(own.counts[UNLABELLED] for own in self.labels))


def _spread(count: int, most: int) -> Sequence[int]:
    return range(0, count, -(-count // most))


def train(recipe: Recipe, data: LabelledPictures, seed: int, complete: bool | None = None) -> Model:
    """A class with no labelled pixel, as a fold may have, is never predicted."""
    complete = data.complete if complete is None else complete
    index, totals = data.index, data.counts().sum(axis=0)
    branches = {kind: features.resolve(0) for kind, features in recipe.branches.items()}
    recipe = replace(recipe, reader=recipe.reader.resolve(index.infos), branches=branches)

    @lru_cache(maxsize=1)
    def read(row: int) -> Raster:
        with index.items[row].named_in_errors():
            raster: Raster = recipe.reader.read(index.items[row].source)
        return raster

    rows = reversed(_spread(len(index), _PICTURES_FOR_COMPONENTS))
    components = Components.learn(read(row).overview()[::2, ::2].copy() for row in rows)
    extractor = DenseExtractor(recipe, components)
    samples = PixelSampler(extractor, complete, seed).sample(read, data.labels, len(totals))
    pixels, context = PixelClassifier.fit(extractor, samples, seed)
    arrays = {
        "encoder": components.as_arrays(),
        "head": pixels.network.as_arrays(),
        "data": Provenance.of(index).as_arrays(),
    }
    summary = Summary(data.legend, totals.tolist(), len(index), seed, complete, context)
    return Model(recipe, arrays, summary)
