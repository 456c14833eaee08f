"""A trained model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, islice
from typing import Any

import numpy as np
from msgspec import Struct

from covdesc._errors import InputError, MediaError
from covdesc._runtime.cluster import spread
from covdesc._runtime.progress import track
from covdesc._types import Array, Arrays, Floats
from covdesc.data.items import Item
from covdesc.encoding.descriptors import Descriptors
from covdesc.extraction.recipe import Recipe
from covdesc.heads.base import Answers
from covdesc.io.clips import Clips
from covdesc.tasks.base import TaskModel
from covdesc.tasks.classify.inspection import Inspection, Reason
from covdesc.tasks.classify.magnification import describe_with_scale

_LONGEST_BATCH, _CACHE_BYTES = 8, 1 << 22


class Summary(Struct, frozen=True):
    """What a model was trained on."""

    classes: list[str | bool | int | float]
    class_sizes: list[int]
    typical_shape: tuple[int, int]
    """The median height and width of the items as given."""
    seed: int
    held_out_balanced_accuracy: float | None
    """On the folds that chose C and gamma, so a little optimistic."""
    inspection: Inspection | None = None
    usual_lengths: tuple[int, int] | None = None
    """The range of the pictures' longer sides. With None, the reader alone decides the scale."""


@dataclass(frozen=True)
class Prediction:
    """The prediction for one item, from `Classifier.iter_predict`.

    Attributes
    ----------
    path : str
        The item's path as given, or its position.
    label : label or None
        The most probable class.
    probability : float or None
        That of `label`.
    probabilities : dict
        Every class's probability, the most probable first.
    novelty : float or None
        Above 1 where the item is unlike all the training items.
    passed : bool or None
        The verdict, if the model has a good class.
    start, end : float or None
        In seconds, if this is for a segment of a clip.
    error : str or None
        Why the item could not be read. It then has no label or probabilities.
    reason : {"unreadable", "blank", "novel", "defect", "uncertain"} or None
        Why it failed. "defect" means that another class is more probable than the good one, and
        "uncertain" that the good one is not probable enough.
    scale : float or None
        The factor by which the picture was resized, if the recipe's setting "scale" was automatic.

    Examples
    --------
    >>> import covdesc
    >>> from skimage import data
    >>> photographs = data.brick(), data.grass()
    >>> tiles = [p[:96, x : x + 96] for p in photographs for x in range(0, 480, 96)]
    >>> labels = ["brick"] * 5 + ["grass"] * 5
    >>> model = covdesc.Classifier(good="brick", miss_rate=0.2).fit(tiles, labels)
    >>> [(found.passed, found.reason) for found in model.iter_predict([0 * tiles[0]])]
    [(False, 'blank')]
    """

    path: str
    label: Any = None
    probability: float | None = None
    probabilities: dict[Any, float] = field(default_factory=dict)
    novelty: float | None = None
    passed: bool | None = None
    start: float | None = None
    end: float | None = None
    error: str | None = None
    reason: Reason | None = None
    scale: float | None = None

    @property
    def novel(self) -> bool | None:
        """Whether `novelty` is above 1."""
        return None if self.novelty is None else self.novelty > 1


class Model(TaskModel[Summary]):
    task = "classify"

    def __init__(self, recipe: Recipe, arrays: dict[str, Arrays], summary: Summary) -> None:
        super().__init__(recipe, arrays, summary)
        self.classes: Array = np.array(summary.classes)
        self.head = recipe.head.restore(arrays["head"], len(summary.classes))

    def _fault(self, item: Item, error: str) -> Prediction:
        if self.summary.inspection:
            return Prediction(item.name, passed=False, error=error, reason="unreadable")
        return Prediction(item.name, error=error)

    def _predictions_from(self, items: list[Item], answers: Answers) -> Iterator[Prediction]:
        rule = self.summary.inspection
        reasons = rule.reasons(answers, self.classes).tolist() if rule else [None] * len(items)
        columns = items, answers.probabilities, answers.novelty.tolist(), reasons
        for item, probabilities, novelty, reason in zip(*columns, strict=True):
            order = np.argsort(-probabilities, kind="stable")
            ranked = dict(
                zip(self.classes[order].tolist(), probabilities[order].tolist(), strict=True)
            )
            label, probability = next(iter(ranked.items()))
            passed = not reason if rule else None
            yield Prediction(
                item.name, label, probability, ranked, novelty, passed, reason=reason or None
            )

    def _answers(
        self, items: list[Item], descriptors: Iterable[Descriptors | MediaError]
    ) -> list[Prediction]:
        answers, sound = {}, {}
        for row, (item, found) in enumerate(zip(items, descriptors, strict=True)):
            if isinstance(found, MediaError):
                answers[row] = self._fault(item, str(found))
            elif self.head.takes(found):
                sound[row] = found
            else:
                fault = f"{item.name} has other channels or regions than the training items"
                answers[row] = self._fault(item, fault)
        if sound:
            outcomes = self.head.answers(Descriptors.joined(list(sound.values())))
            judged = self._predictions_from([items[row] for row in sound], outcomes)
            answers |= zip(sound, judged, strict=True)
        return [answers[row] for row in range(len(items))]

    def _described(self, item: Item) -> tuple[Descriptors | MediaError, float | None]:
        try:
            return describe_with_scale(self, item)
        except MediaError as fault:
            return fault, None

    def _predict(self, items: list[Item]) -> list[Prediction]:
        descriptors, scales = zip(*map(self._described, items), strict=True)
        pairs = zip(self._answers(items, descriptors), scales, strict=True)
        return [replace(answer, scale=scale) if scale else answer for answer, scale in pairs]

    def _batches(self, items: Iterator[Item]) -> Iterator[list[Item]]:
        """Growing batches, whose items share one pass over a head too large for the CPU cache."""
        size = sum(array.nbytes for array in self.arrays["head"].values())
        longest = min(_LONGEST_BATCH, 1 + size // _CACHE_BYTES)
        for number in count():
            if not (batch := list(islice(items, min(longest, 1 + number // 8)))):
                return
            yield batch

    def _along(self, reader: Clips, seconds: float, item: Item) -> Iterator[Prediction]:
        try:
            for segment in reader.segments(item.source, seconds):
                (answer,) = self._answers([item], [self.describer.of_media(segment)])
                yield replace(answer, start=segment.start, end=segment.end)
        except MediaError as error:
            yield from self._answers([item], [item.fault(error)])

    def predictions(
        self, items: Iterable[Item], every: float | None = None, in_rounds: bool = False
    ) -> Iterator[Prediction]:
        """In order, as they are ready, and in memory that does not grow with their number."""
        self.recipe.check_weights()  # A wrong backbone should be one error, not one for each item.
        if every is None:
            yield from chain.from_iterable(
                spread(self._predict, self._batches(iter(items)), in_rounds)
            )
            return
        if not isinstance(reader := self.recipe.reader, Clips):
            raise InputError("only a model of clips can answer every so many seconds")
        reader.check_segment_length(every)
        yield from chain.from_iterable(self._along(reader, every, item) for item in items)

    def probabilities(self, items: Sequence[Item]) -> Floats:
        """In the order of `classes`. The first fault is raised."""
        out, labels = np.empty((len(items), len(self.classes))), self.classes.tolist()
        for row, answer in enumerate(track(self.predictions(items), "Predicting", len(items))):
            if answer.error:
                raise MediaError(answer.error)
            out[row] = [answer.probabilities[label] for label in labels]
        return out
