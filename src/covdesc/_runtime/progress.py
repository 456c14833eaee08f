"""Progress bars and log messages, which are silent unless a caller asks to see them."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress


log = logging.getLogger("covdesc")
_display: ContextVar[Progress | None] = ContextVar("display", default=None)


@contextmanager
def show_progress(console: Console | None = None) -> Iterator[None]:
    """Draw progress bars for long work inside a ``with`` block.

    Parameters
    ----------
    console : rich.console.Console, optional
        Where to draw. By default on standard error, if that is a terminal or a notebook.

    Examples
    --------
    >>> import covdesc
    >>> from skimage import data
    >>> photographs = data.brick(), data.grass()
    >>> tiles = [p[:96, x : x + 96] for p in photographs for x in range(0, 480, 96)]
    >>> labels = ["brick"] * 5 + ["grass"] * 5
    >>> with covdesc.show_progress():
    ...     model = covdesc.Classifier().fit(tiles, labels)
    """
    from rich import progress
    from rich.console import Console

    console = console or Console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (console.is_terminal or console.is_jupyter),
    ) as display:
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)


def track[T](steps: Iterable[T], description: str, total: int | None) -> Iterator[T]:
    """Pass `steps` through, and count them on a bar if bars are shown."""
    if (display := _display.get()) is None:
        yield from steps
        return
    task = display.add_task(description, total=total)
    try:
        for step in steps:
            yield step
            display.advance(task)
    finally:
        display.remove_task(task)
