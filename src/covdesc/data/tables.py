"""CSV that is safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable
from typing import TextIO

from covdesc._runtime.files import PathLike, replacing

_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescape(cell: str) -> str:
    """A cell without the apostrophe that `write_row` put before it."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_row(file: TextIO, cells: Iterable[object]) -> None:
    """Text that would be taken for a formula gets an apostrophe first."""
    row = [_as_text(cell) for cell in cells]
    # Where the separator is a semicolon or a tab, a bare one would start a new cell.
    splits = any(isinstance(cell, str) and re.search("[;\t\r]", cell) for cell in row)
    csv.writer(
        file, lineterminator="\n", quoting=csv.QUOTE_ALL if splits else csv.QUOTE_MINIMAL
    ).writerow(row)


def save_table(text: str, path: PathLike) -> None:
    with replacing(path) as file:  # The mark tells spreadsheets that this is UTF-8.
        file.write(text.encode("utf-8-sig", "backslashreplace"))
