"""Training on many splits of one set, while describing each item once."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import groupby

from covdesc._runtime.cluster import spread
from covdesc._runtime.memory import Spill
from covdesc._runtime.pool import spans
from covdesc._runtime.progress import track
from covdesc._types import Ints
from covdesc.data.survey import Survey
from covdesc.encoding.descriptors import Descriptors
from covdesc.models.describing import Describer, Describers
from covdesc.models.model import Model
from covdesc.models.recipe import Recipe
from covdesc.models.training import learn_describer, train_head

_IN_MEMORY = 1 << 29
_ON_DISK = 12 << 30

Job = tuple[Describer, Ints, Ints]


def _with_one_description(
    jobs: list[Job], data: Survey, seed: int
) -> Iterator[tuple[Model, Descriptors]]:
    shared = jobs[0][0].all(data.items)
    for describer, training, testing in jobs:
        yield train_head(describer, shared[training], data[training], seed), shared[testing]


def _with_own_codebooks(
    jobs: list[Job], data: Survey, seed: int
) -> Iterator[tuple[Model, Descriptors]]:
    """One pass finds each item's covariances and encodes them under every split's codebook."""
    describers = Describers([job[0] for job in jobs])
    with ExitStack() as stack:
        spills = [stack.enter_context(closing(Spill(_IN_MEMORY // len(jobs)))) for _ in jobs]
        for descriptors in track(spread(describers, data.items), "Describing", len(data)):
            for spill, descriptor in zip(spills, descriptors, strict=True):
                spill.append(descriptor.values)
        for (describer, training, testing), spill, last in zip(
            jobs, spills, descriptors, strict=True
        ):
            model = train_head(
                describer, Descriptors(spill.take(training), last.parts), data[training], seed
            )
            yield model, Descriptors(spill.take(testing), last.parts)
            spill.close()


def run_splits(
    recipes: Sequence[Recipe], data: Survey, splits: Sequence[tuple[Ints, Ints]], seed: int
) -> Iterator[tuple[Model, Descriptors]]:
    """For each (training, test) split and then each recipe, a model and the test descriptors."""
    pairs = [(recipe, *split) for split in splits for recipe in recipes]
    jobs = [
        (learn_describer(recipe, data[rows], seed), rows, rest)
        for recipe, rows, rest in track(pairs, "Preparing splits", len(pairs))
    ]

    def shareable(job: Job) -> object:
        recipe = job[0].recipe
        return (
            recipe.reader,
            recipe.features,
            recipe.regions,
            recipe.encoder.learns or recipe.encoder,
        )

    for alike in (list(group) for _, group in groupby(jobs, shareable)):
        if not alike[0][0].recipe.encoder.learns:
            yield from _with_one_description(alike, data, seed)
            continue
        size = len(data) * alike[0][0].all(data.items[:1]).values.nbytes
        for part in spans(len(alike), max(1, _ON_DISK // size)):
            yield from _with_own_codebooks(alike[part], data, seed)
