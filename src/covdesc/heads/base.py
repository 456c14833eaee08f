"""What every classification head takes and gives."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import astuple, dataclass
from typing import Protocol, Self

import numpy as np

from covdesc._stage import Stage
from covdesc._types import Array, Arrays, Floats, Ints
from covdesc.encoding.descriptors import Descriptors, Part, Weighting
from covdesc.encoding.encoder import Encoder
from covdesc.encoding.store import DescriptorStore


@dataclass(frozen=True)
class Copies:
    """Some training items before and after augmentation, in a row for each copy."""

    before: Descriptors
    after: Descriptors
    changes: Array
    """The name of the change that made each."""


@dataclass(frozen=True)
class TrainingSet:
    descriptors: DescriptorStore
    classes: Ints
    """Numbered from 0, with none missing."""
    groups: Ints
    weightings: Sequence[Weighting] = ()
    """Ways to weigh the descriptors' parts, the preferred one first. With none, all count alike."""
    copies: Callable[[Collection[Part]], Copies | None] | None = None
    """Makes copies whose descriptors have at least the given parts."""


@dataclass(frozen=True)
class Answers:
    """A row for each item."""

    probabilities: Floats
    novelty: Floats
    contrast: Floats

    @classmethod
    def of(cls, probabilities: Floats, novelty: Floats, contrast: Floats | None) -> Self:
        """Items that were not read from media count as having contrast."""
        return cls(probabilities, novelty, np.ones(len(novelty)) if contrast is None else contrast)

    @classmethod
    def joined(cls, several: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*map(astuple, several), strict=True)))

    def __getitem__(self, rows: Ints) -> Self:
        return type(self)(self.probabilities[rows], self.novelty[rows], self.contrast[rows])


@dataclass(frozen=True)
class Fit[AnyHead: Head]:
    head: AnyHead
    """With the settings that cross-validation chose."""
    arrays: Arrays
    """What `head.restore` needs."""
    held_out: Ints
    """The training items that cross-validation scored."""
    answers: Answers
    """For those items, while they were held out. Novelty is NaN where it was not measured."""
    balanced_accuracy: float


class FittedHead(Protocol):
    def takes(self, descriptors: Descriptors, /) -> bool:
        """Whether descriptors have the parts of those in training."""

    def points(self, descriptors: Descriptors, /) -> Floats:
        """Descriptors scaled and weighted, but with no change ignored, so that runs stand out."""

    def references(self) -> tuple[Floats, Ints] | None:
        """The points and classes of the training items, if it keeps any."""

    def answers(self, descriptors: Descriptors, /, by_class: bool = True) -> Answers:
        """Class probabilities and novelty, whose threshold is either each class's own or shared."""


class Head(Stage, frozen=True):
    def check_encoder(self, encoder: Encoder) -> None:
        """Refuse an encoder whose descriptors this head cannot take."""

    def used_parts(self, arrays: Arrays, parts: dict[Part, int]) -> list[Part]:
        """The parts that a fitted head reads."""
        return list(parts)

    def with_parts(self, arrays: Arrays, old: dict[Part, int], new: dict[Part, int]) -> Arrays:
        """A fitted head's arrays, for descriptors that lack some of the unused parts."""
        raise NotImplementedError

    def check_memory(self, count: int, descriptor_bytes: int) -> None:
        """Refuse a training set that `fit` could not hold."""

    def embedding(
        self, sample: Descriptors, weighting: Weighting | None
    ) -> Callable[[Descriptors], Floats]:
        """From descriptors to vectors with a meaningful Euclidean distance. It needs no labels."""
        raise NotImplementedError

    def fit(self, data: TrainingSet, seed: int) -> Fit[Head]:
        raise NotImplementedError

    def restore(self, arrays: Arrays, class_count: int) -> FittedHead:
        """The fitted head. The arrays are checked, since they may come from a file."""
        raise NotImplementedError
