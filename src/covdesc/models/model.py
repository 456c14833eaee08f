"""A trained model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from msgspec import Struct

from covdesc._errors import InputError, MediaError
from covdesc._runtime.pool import imap
from covdesc._runtime.progress import track
from covdesc._types import Array, Arrays, Floats
from covdesc.data.items import Item
from covdesc.encoding.descriptors import Descriptors
from covdesc.heads.svm import Machine
from covdesc.media.clips import Clips
from covdesc.models.describing import Describer
from covdesc.models.recipe import Recipe

Label = str | bool | int | float


class Summary(Struct, frozen=True):
    """What a model was trained on."""

    classes: list[Label]
    class_sizes: list[int]
    seed: int
    held_out_balanced_accuracy: float | None
    """On the folds that chose C and gamma, so a little flattering."""


@dataclass(frozen=True)
class Prediction:
    """The answer for one item. Where `error` is set, the other answers are None or empty."""

    path: str
    label: Any
    probability: float | None
    probabilities: dict[Any, float]
    """Of every class, most probable first."""
    error: str | None = None
    start: float | None = None
    """With `end`, in seconds, where the answer is for a stretch of a clip."""
    end: float | None = None


class Model:
    def __init__(self, recipe: Recipe, arrays: dict[str, Arrays], summary: Summary) -> None:
        """`arrays` holds what the "encoder" and the "head" learnt, and what the "data" were."""
        self.recipe, self.arrays, self.summary = recipe, arrays, summary
        self.classes: Array = np.array(summary.classes)
        self.describer = Describer(recipe, arrays["encoder"])
        self.machine = Machine(recipe.head, arrays["head"], len(summary.classes))

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Model, (self.recipe, self.arrays, self.summary)

    def _prediction(self, item: Item, descriptor: Descriptors | MediaError) -> Prediction:
        if isinstance(descriptor, MediaError):
            return Prediction(item.name, None, None, {}, str(descriptor))
        if not self.machine.takes(descriptor):
            fault = f"{item.name} has other channels or regions than the training items"
            return Prediction(item.name, None, None, {}, fault)
        chances = self.machine.probabilities(descriptor)[0]
        order = np.argsort(-chances, kind="stable")
        ranked = dict(zip(self.classes[order].tolist(), chances[order].tolist(), strict=True))
        return Prediction(item.name, *next(iter(ranked.items())), ranked)

    def _along(self, reader: Clips, seconds: float, item: Item) -> Iterator[Prediction]:
        try:
            for stretch in reader.stretches(item.source, seconds):
                answer = self._prediction(item, self.describer.of_media(stretch))
                yield replace(answer, start=stretch.start, end=stretch.end)
        except MediaError as error:
            yield self._prediction(item, MediaError(f"{item.name} {error}"))

    def predictions(
        self, items: Iterable[Item], every: float | None = None
    ) -> Iterator[Prediction]:
        """In order, as they are ready, and in memory that does not grow with their number."""
        if every is None:
            return imap(lambda item: self._prediction(item, self.describer(item)), items)
        if not isinstance(reader := self.recipe.reader, Clips):
            raise InputError("only a model of clips can answer every so many seconds")
        reader.check_stretch(every)
        return chain.from_iterable(self._along(reader, every, item) for item in items)

    def probabilities(self, items: Sequence[Item]) -> Floats:
        """In the order of `classes`. The first fault is raised."""
        out, labels = np.empty((len(items), len(self.classes))), self.classes.tolist()
        for row, answer in enumerate(track(self.predictions(items), "Predicting", len(items))):
            if answer.error:
                raise MediaError(answer.error)
            out[row] = [answer.probabilities[label] for label in labels]
        return out
