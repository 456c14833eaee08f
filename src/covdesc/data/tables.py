"""CSV that is safe to open in a spreadsheet."""

import codecs
import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from covdesc._runtime.files import OutputKind, PathLike, replacing

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", "")
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescape(cell: str) -> str:
    """A cell without the apostrophe that `write_row` put before it."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_row(file: TextIO, cells: Iterable[object], delimiter: str = ",") -> None:
    """Write a row. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    row = [_as_text(cell) for cell in cells]
    # A spreadsheet that splits at semicolons or tabs would cut an unquoted cell there.
    splits = any(isinstance(cell, str) and re.search("[;\t\r]", cell) for cell in row)
    quoting: Any = csv.QUOTE_ALL if splits else csv.QUOTE_MINIMAL
    csv.writer(file, delimiter=delimiter, lineterminator="\n", quoting=quoting).writerow(row)


@contextmanager
def writing_table(
    path: PathLike, kind: OutputKind, force: bool
) -> Iterator[Callable[[Iterable[Iterable[object]]], None]]:
    """A function that adds rows to CSV, or to tab-separated values if the name ends in .tsv."""
    delimiter = "\t" if Path(path).suffix.lower() == ".tsv" else ","
    with replacing(path, kind, force) as file:
        # The byte-order mark tells spreadsheets that this is UTF-8.
        text: Any = codecs.getwriter("utf-8-sig")(file, "backslashreplace")

        def add(rows: Iterable[Iterable[object]]) -> None:
            for row in rows:
                write_row(text, row, delimiter)

        yield add


def save_table(
    rows: Iterable[Iterable[object]], path: PathLike, kind: OutputKind, force: bool
) -> None:
    with writing_table(path, kind, force) as add:
        add(rows)
