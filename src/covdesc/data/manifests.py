"""Manifests: CSV files with the columns path, label and optionally group."""

import csv
import io
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from covdesc._errors import InputError
from covdesc.data.items import UNGROUPED, Dataset, Item, item_at
from covdesc.data.tables import unescape, write_row
from covdesc.data.walking import Walker, tidy

_COLUMNS = ("path", "label", "group")
_LINES_BEFORE_HEADER = 50


def _reader(lines: list[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().casefold() for cell in cells]


def _find_header(manifest: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:_LINES_BEFORE_HEADER]):
        for delimiter in ",;\t|":
            names = _names(next(_reader([line], delimiter), []))
            if {"path", "label"} <= set(names):
                if twice := [name for name in _COLUMNS if names.count(name) > 1]:
                    raise InputError(f"{manifest} has the column {twice[0]!r} twice")
                return number, delimiter, names
    start = next((line.strip()[:60] for line in lines if line.strip()), "")
    raise InputError(
        f"{manifest} needs a header with the columns path and label; it starts {start!r}"
    )


def _records(manifest: Path) -> Iterator[tuple[int, dict[str, str]]]:
    try:
        lines = io.StringIO(manifest.read_text(encoding="utf-8-sig")).readlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{manifest} is not UTF-8 text; save it as 'CSV UTF-8'") from error
    except OSError as error:
        raise InputError(f"cannot read {manifest}: {error.strerror}") from error
    start, delimiter, names = _find_header(manifest, lines)
    reader = _reader(lines[start + 1 :], delimiter)
    for row in reader:
        line, cells = start + 1 + reader.line_num, [cell.strip() for cell in row]
        if not any(cells) or _names(cells) == names:
            continue
        record = dict(zip(names, map(unescape, cells), strict=False))
        if any(cells[len(names) :]):
            raise InputError(f"{manifest}, line {line}: more cells than the header has; quote them")
        for name in _COLUMNS[:2]:
            if not record.get(name) or "\n" in record[name]:
                fault = "spans lines, or has an unclosed quote" if record.get(name) else "is empty"
                raise InputError(f"{manifest}, line {line}: the {name} {fault}")
        yield line, record


def _locate(folder: Path, typed: str) -> Path:
    """The file that a path from another system means."""
    portable = typed.replace("\\", "/")
    forms = (typed, unicodedata.normalize("NFC", portable), unicodedata.normalize("NFD", portable))
    return next((folder / f for f in forms if os.path.exists(folder / f)), folder / portable)  # noqa: PTH110


def read_manifest(manifest: Path, walker: Walker) -> Dataset:
    """Paths are relative to the manifest. A row with no group is a group of its own."""
    items: list[Item] = []
    labels, groups, grouped = [], [], False
    try:
        for line, record in _records(manifest):
            path = _locate(manifest.parent, record["path"])
            if walker.chooses(path, manifest.parent):
                items.append(item_at(path))
                labels.append(tidy(record["label"]))
                groups.append(tidy(record.get("group", "")) or f"{UNGROUPED}{line}")
                grouped |= bool(record.get("group"))
    except csv.Error as error:
        raise InputError(f"{manifest} is not CSV: {error}") from error
    if not items:
        raise InputError(f"{manifest} lists no files")
    return Dataset(items, np.array(labels), np.array(groups) if grouped else None)


def write_manifest(data: Dataset, file: TextIO, folder: Path) -> None:
    """Write paths relative to `folder`, where the manifest will lie."""
    columns = [data.labels] if data.groups is None else [data.labels, data.groups]
    write_row(file, _COLUMNS[: 1 + len(columns)])
    for item, *cells in zip(data.items, *(c.tolist() for c in columns), strict=True):
        path = Path(item.name)
        relative = os.path.relpath(path.parent.resolve() / path.name, folder.resolve())
        write_row(file, [Path(relative).as_posix(), *cells])
