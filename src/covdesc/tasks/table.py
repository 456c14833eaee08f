"""The table of tasks. A task's package is imported only when it is used."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from covdesc._errors import InputError
from covdesc._runtime.files import PathLike
from covdesc._stage import AUTO
from covdesc.store.model_file import reading_model
from covdesc.tasks.base import Data, Options, Task, TaskModel

TASKS = {
    "classify": "covdesc.tasks.classify.task:Classification",
    "anomaly": "covdesc.tasks.anomaly.task:AnomalyDetection",
    "segment": "covdesc.tasks.segment.task:Segmentation",
}
"""The first is the default."""


def task_named(name: str) -> Task[Any]:
    if not isinstance(name, str) or name not in TASKS:
        raise InputError(f"unknown task {name!r}; choose from {', '.join(TASKS)}")
    task: Task[Any] = resolve_name(TASKS[name])()
    return task


def task_for(name: str, data: Data, options: Options) -> Task[Any]:
    """The named task or, for "auto", the one that the data call for."""
    if name != AUTO:
        if options.false_reject_rate is not None and name != "anomaly":
            raise InputError("a false-reject rate is for anomaly detection")
        return task_named(name)
    default, *others = TASKS
    return next(
        (task for task in map(task_named, others) if task.suits(data, options)), task_named(default)
    )


def load_model(path: PathLike, settings: Mapping[str, Any] | None = None) -> TaskModel[Any]:
    """`settings` are the portable ones, such as the page to read or the backbone's folder."""
    with reading_model(path) as saved:
        model: TaskModel[Any] = task_named(saved.task).restore(saved)
    return model.with_portable(settings) if settings else model
