"""Results go to standard output; progress and messages go to standard error."""

import json
import logging
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from rich.cells import cell_len, set_cell_size
from rich.console import Console

from covdesc._runtime.progress import log, show_progress
from covdesc._runtime.resources import Resources

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f]")


def printable(value: object) -> str:
    """Escape control characters, so that a file name cannot inject terminal commands."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], str(value))


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


class _Messages(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console, self._shown = console, set[str]()

    def emit(self, record: logging.LogRecord) -> None:
        text = printable_lines(record.getMessage())
        # Show a message only once, or each fold would repeat it.
        if record.levelno < logging.ERROR:
            if text in self._shown:
                return
            self._shown.add(text)
        style = "yellow" if record.levelno >= logging.WARNING else None
        self._console.out(text, style=style, highlight=False)


@contextmanager
def working(
    jobs: int | None,
    quiet: bool,
    cache: Path | None = None,
    scheduler: str | None = None,
    streams: bool = False,
) -> Iterator[None]:
    """Apply the thread, cache and cluster options, and show messages and progress bars.

    A command that `streams` its results to the terminal gets no bar, since the results show
    progress.
    """
    console = Console(stderr=True)
    bars = console.is_terminal and not quiet and not (streams and sys.stdout.isatty())
    handler, level = _Messages(console), log.level
    # Dask logs tracebacks when it loses its scheduler, which our own error says in one line.
    for part in ("client", "batched", "core") if scheduler else ():
        logging.getLogger(f"distributed.{part}").disabled = True
    log.addHandler(handler)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        with warnings.catch_warnings(), Resources(jobs, cache, scheduler).in_use():
            warnings.filterwarnings("ignore", module="PIL")
            with show_progress(console) if bars else nullcontext():
                yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def print_table(rows: Iterable[Sequence[object]], right: Sequence[int] = ()) -> None:
    """Aligned columns that are never wrapped or cut. Those in `right` align to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.rjust(width) if i in right else set_cell_size(cell, width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print("  ".join(padded).rstrip())


def print_text(text: Iterable[str | tuple[Sequence[Sequence[object]], Sequence[int]]]) -> None:
    """Lines, and tables as `print_table` takes them."""
    for block in text:
        if isinstance(block, str):
            print(printable(block))
        else:
            print_table(*block)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def stream_json(records: Iterable[dict[str, Any]]) -> None:
    """One JSON list, printed a record at a time."""
    before = "[\n"
    for record in records:
        sys.stdout.write(f"{before}  {json.dumps(record)}")
        sys.stdout.flush()
        before = ",\n"
    print("[]" if before == "[\n" else "\n]")
