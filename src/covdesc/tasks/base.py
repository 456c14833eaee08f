"""What a task supplies, so that the commands and the model file serve it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import msgspec

from covdesc._errors import InputError
from covdesc._runtime.files import OutputKind, PathLike, has_mark
from covdesc._stage import AUTO
from covdesc._types import Arrays
from covdesc._words import counted, percent
from covdesc.data.items import Dataset, Item
from covdesc.data.tables import TABLE_SUFFIXES
from covdesc.extraction.describing import Describer
from covdesc.extraction.recipe import Recipe
from covdesc.store.model_file import SavedModel, write_model
from covdesc.tasks.maps.label_map import LabelMap

type Data = Dataset | PathLike

_MOST_LISTED = 10


def _is_results(path: Path) -> bool:
    headers = (
        ("path", "label", "predicted", "probability", "correct"),
        ("path", "label", "iou"),
        ("path", "label", "score", "passed"),
    )
    return any(has_mark(path, mark.join(names).encode()) for names in headers for mark in ",\t")


RESULTS = OutputKind("table of results", TABLE_SUFFIXES, _is_results)


class Table(NamedTuple):
    rows: Sequence[Sequence[object]]
    right: Sequence[int] = ()
    """The columns that are aligned to the right."""


type Text = Iterable[str | Table]
"""Lines and tables for the terminal."""


def interval_text(bounds: tuple[float, float]) -> str:
    return "95% interval " + " to ".join(map(percent, bounds))


def rate_row(title: str, rate: dict[str, Any] | None) -> tuple[str, ...]:
    if not rate:
        return title, "-", "none tested", ""
    counts = f"{rate['wrong']:,} of {counted(rate['items'], 'item')}"
    specimens = counted(rate["specimens"], "specimen")
    return (
        title,
        percent(rate["rate"]),
        interval_text(rate["interval"]),
        f"{counts}, from {specimens}",
    )


def listing(title: str, names: Sequence[str]) -> Iterator[str]:
    """The first few names under a title, if there are any."""
    if names:
        yield from ("", title, *(f"  {name}" for name in names[:_MOST_LISTED]))
    if names[_MOST_LISTED:]:
        yield f"  and {len(names) - _MOST_LISTED:,} more, which --results lists"


@dataclass(frozen=True)
class Options:
    """What training and scoring take, from the command line or from Python."""

    recipe: str = AUTO
    settings: Mapping[str, Any] | None = None
    good: Any = None
    miss_rate: float | None = None
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    skip_bad: bool = False
    seed: int = 0
    unlabelled: Any = None
    false_reject_rate: float | None = None


class Formatter(Protocol):
    """One prediction in each of the forms that `covdesc predict` prints."""

    @property
    def columns(self) -> list[str]: ...

    def row(self, prediction: Any, /) -> list[object]: ...

    def record(self, prediction: Any, /) -> dict[str, Any]: ...

    def line(self, prediction: Any, /) -> str: ...


class Scores(Protocol):
    @property
    def model(self) -> TaskModel[Any]: ...

    def summary(self) -> dict[str, Any]: ...

    def write_results(self, path: PathLike, *, force: bool = False) -> None: ...


class TaskModel[Summary: msgspec.Struct](ABC):
    """A trained model: a recipe, learnt arrays by their owner, and a summary of its training."""

    task: ClassVar[str]
    """Its key in `TASKS`."""

    def __init__(self, recipe: Recipe, arrays: dict[str, Arrays], summary: Summary) -> None:
        self.recipe, self.arrays, self.summary = recipe, arrays, summary
        self.describer = Describer(recipe, arrays["encoder"])

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), (self.recipe, self.arrays, self.summary)

    def with_portable(self, settings: Mapping[str, Any]) -> Self:
        """This model with other settings for reading items, or for finding what it refers to."""
        return type(self)(self.recipe.with_portable(settings), self.arrays, self.summary)

    def save(self, path: PathLike, force: bool) -> None:
        summary = msgspec.to_builtins(self.summary)
        write_model(SavedModel(self.task, self.recipe, self.arrays, summary), path, force)

    @abstractmethod
    def predictions(self, items: Iterable[Item], every: float | None = None) -> Iterator[Any]:
        """Records in order, each with a `path` and an `error` that is None if it could be read."""


class Task[Model: TaskModel[Any]](ABC):
    def suits(self, data: Data, options: Options) -> bool:
        """Whether the layout of the data calls for this task, and not for the default one."""
        return False

    @abstractmethod
    def train(self, data: Data, options: Options, check: Callable[[list[Path]], None]) -> Model:
        """`check` is given the files that will be read, before any long work."""

    def update(
        self, model: Model, data: Data, options: Options, check: Callable[[list[Path]], None]
    ) -> Model:
        """The model after more pictures, without those of its training."""
        raise InputError("only an anomaly model can be updated; train anew, with --cache for speed")

    @abstractmethod
    def restore(self, saved: SavedModel) -> Model:
        """The model, checked. Faults are `InputError`s."""

    @abstractmethod
    def estimator(self, model: Model) -> Any:
        """What `covdesc.load` returns."""

    @abstractmethod
    def evaluate(self, data: Data, test: Data | None, folds: int, options: Options) -> Scores:
        """Train, and score on `test` or else by cross-validation."""

    @abstractmethod
    def score(self, model: Model, data: Data, options: Options) -> Scores: ...

    def label_map(
        self, model: Model, item: Item, window: int | None, scale: float | None
    ) -> LabelMap:
        raise InputError(f"a model of the task {model.task} cannot label pixels")

    @abstractmethod
    def formatter(self, model: Model, top: int, timed: bool) -> Formatter: ...

    @abstractmethod
    def training_text(self, model: Model, seconds: float) -> Text: ...

    @abstractmethod
    def model_text(self, model: Model) -> Text: ...

    @abstractmethod
    def scores_text(self, scores: Any) -> Text: ...
