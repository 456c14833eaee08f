"""Training on many splits of one set, while describing each item once."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

from covdesc._runtime.pool import spans
from covdesc._runtime.progress import track
from covdesc._types import Ints
from covdesc.data.index import DatasetIndex
from covdesc.encoding.store import DescriptorStore
from covdesc.extraction.copies import KnownCopies
from covdesc.extraction.describing import Describer, extract_to_stores
from covdesc.extraction.recipe import Recipe
from covdesc.heads.base import Answers
from covdesc.tasks.classify.inspection import Request
from covdesc.tasks.classify.mixed_sizes import describer_for
from covdesc.tasks.classify.model import Model
from covdesc.tasks.classify.training import train_head

_ON_DISK = 12 << 30

type Described = dict[str, DescriptorStore]
"""The descriptors of a set's items, by the stages that made them, where those learn nothing."""


def _shareable(describer: Describer) -> object:
    recipe = describer.recipe
    return recipe.reader, recipe.branches, recipe.regions, recipe.encoder.learns or recipe.encoder


def _stores(
    describers: list[Describer], data: DatasetIndex, training: int, known: Described
) -> Iterator[DescriptorStore]:
    """One for each. A pass finds an item's covariances, and encodes them under many codebooks."""
    for stages, group in groupby(describers, _shareable):
        alike = list(group)
        check = partial(alike[0].recipe.head.check_memory, training)
        if not alike[0].recipe.encoder.learns:
            if (key := repr(stages)) not in known:
                (known[key],) = extract_to_stores(alike[:1], data.items, check)
            yield from [known[key]] * len(alike)
            continue
        size = len(data) * alike[0].all(data.items[:1]).values.nbytes
        for part in spans(len(alike), max(1, _ON_DISK // size)):
            yield from extract_to_stores(alike[part], data.items, check)


def run_splits(
    recipes: Sequence[Recipe],
    data: DatasetIndex,
    splits: Sequence[tuple[Ints, Ints]],
    seed: int,
    request: Request | None = None,
    known: Described | None = None,
) -> Iterator[tuple[Model, Answers, DescriptorStore]]:
    """For each (training, test) split and then each recipe: a model, its answers for the
    test items, and its descriptors of all items."""
    jobs = [(recipe, *split) for split in splits for recipe in recipes]
    describers = [
        describer_for(recipe, data[training], seed)
        for recipe, training, _ in track(jobs, "Preparing splits", len(jobs))
    ]
    largest = max(len(training) for training, _ in splits)
    stores = _stores(describers, data, largest, {} if known is None else known)
    copies: KnownCopies = {}
    for (_, training, testing), describer, store in zip(jobs, describers, stores, strict=True):
        model = train_head(describer, store[training], data[training], seed, request, copies)
        yield (
            model,
            Answers.joined(list(map(model.head.answers, store[testing].batches()))),
            store,
        )
