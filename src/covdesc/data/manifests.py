"""Manifests: CSV files with the columns path, label and optionally group."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.files import OutputKind, relative_path
from covdesc._runtime.progress import log
from covdesc._words import some_of
from covdesc.data.discovery import FileFinder, normalise_name
from covdesc.data.items import Dataset, Item, item_at
from covdesc.data.labels import check_discrete, checked_groups, is_missing
from covdesc.data.tables import TABLE_SUFFIXES, unescape

MANIFEST = OutputKind("manifest", TABLE_SUFFIXES, lambda _: False)
"""An existing manifest may hold the user's edits, so only `force` replaces it."""

_MEDIA = "image|img|picture|photo|clip|video"
_HEADERS = {
    "path": re.compile(f"({_MEDIA})?(path|file|filename|filepath)s?|({_MEDIA})(s|name)?"),
    "label": re.compile("(label|class|category|target)(s|name)?|classes|categories|classlabel"),
    "group": re.compile(
        "(group|specimen|sample|subject|patient|serial)(s|id|name|no|number)?|partid"
    ),
}
"""What each column may be called, in lower case and without spaces or punctuation."""
_LINES_BEFORE_HEADER = 50


def _reader(lines: list[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().casefold() for cell in cells]


def plain_names(names: list[str]) -> list[str]:
    return [re.sub("[ _.-]", "", name) for name in names]


def candidates(names: list[str], role: str) -> list[int]:
    """The columns that could be the path, label or group. The exact name outranks synonyms."""
    plain = plain_names(names)
    exact = [i for i, name in enumerate(names) if name == role]
    return exact or [i for i, name in enumerate(plain) if _HEADERS[role].fullmatch(name)]


def _find_header(
    manifest: Path, lines: list[str], has_labels: Callable[[list[str]], object], needs: str
) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:_LINES_BEFORE_HEADER]):
        for delimiter in ",;\t|":
            names = _names(next(_reader([line], delimiter), []))
            if candidates(names, "path") and has_labels(names):
                return number, delimiter, names
    start = next((line.strip()[:60] for line in lines if line.strip()), "")
    raise InputError(f"{manifest} needs a header with the columns {needs}; it starts {start!r}")


def read_table(
    manifest: Path, has_labels: Callable[[list[str]], object], needs: str
) -> tuple[list[str], dict[int, list[str]]]:
    """The header's names, and the cells of each row by its line number.

    The header has a path and passes `has_labels`. `needs` says so in words.
    """
    try:
        return _table(manifest, has_labels, needs)
    except csv.Error as error:
        raise InputError(f"{manifest} is not CSV: {error}") from error


def _table(
    manifest: Path, has_labels: Callable[[list[str]], object], needs: str
) -> tuple[list[str], dict[int, list[str]]]:
    try:
        lines = io.StringIO(manifest.read_text(encoding="utf-8-sig")).readlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{manifest} is not UTF-8 text; save it as 'CSV UTF-8'") from error
    except OSError as error:
        raise InputError(f"cannot read {manifest}: {error.strerror}") from error
    start, delimiter, names = _find_header(manifest, lines, has_labels, needs)
    reader, rows = _reader(lines[start + 1 :], delimiter), {}
    for row in reader:
        line, cells = start + 1 + reader.line_num, [cell.strip() for cell in row]
        if any(cells) and _names(cells) != names:
            if any(cells[len(names) :]):
                raise InputError(
                    f"{manifest}, line {line}: more cells than the header has; quote them"
                )
            rows[line] = [*map(unescape, cells), *[""] * (len(names) - len(cells))]
    return names, rows


def _columns(manifest: Path, names: list[str], rows: list[list[str]]) -> dict[str, int]:
    """The indices of the path, label and group columns."""

    def is_row_id(column: int) -> bool:
        return names[column] != "group" and len({row[column] for row in rows}) == len(rows)

    columns = {}
    for role in _HEADERS:
        found = candidates(names, role)
        found = [i for i in found if role != "group" or not is_row_id(i)]
        if len({names[i] for i in found}) > 1:
            listing = " and ".join(repr(names[i]) for i in found)
            raise InputError(f"{manifest} has the columns {listing}; name one of them {role!r}")
        if len(found) > 1:
            raise InputError(f"{manifest} has the column {names[found[0]]!r} twice")
        if found:
            columns[role] = found[0]
    for role, column in columns.items():
        if names[column] != role:
            log.info("Using the column %r as the %s", names[column], role)
    if unused := [name for i, name in enumerate(names) if name and i not in columns.values()]:
        hint = "" if "group" in columns else "; if one tells specimens apart, name it 'group'"
        log.warning("Not using these columns of %s: %s%s", manifest, some_of(unused, 12), hint)
    return columns


def _records(manifest: Path) -> Iterator[dict[str, str]]:
    names, rows = read_table(manifest, partial(candidates, role="label"), "path and label")
    columns = _columns(manifest, names, list(rows.values()))
    for line, cells in rows.items():
        record = {role: cells[column] for role, column in columns.items()}
        for role in "path", "label":
            if "\n" in record[role]:
                raise InputError(
                    f"{manifest}, line {line}: the {role} spans lines, or has an unclosed quote"
                )
            if is_missing(record[role]):
                raise InputError(
                    f"{manifest}, line {line}: the {role} is {record[role] or 'empty'}"
                )
        yield record


def locate(folder: Path, typed: str) -> Path:
    """Resolve a manifest's path, which may use another system's slashes or Unicode form."""
    portable = typed.replace("\\", "/")
    forms = (typed, unicodedata.normalize("NFC", portable), unicodedata.normalize("NFD", portable))
    return next((folder / f for f in forms if os.path.exists(folder / f)), folder / portable)  # noqa: PTH110


def read_manifest(manifest: Path, finder: FileFinder) -> Dataset:
    """Paths are relative to the manifest. A row with no group is a group of its own."""
    items: list[Item] = []
    labels, groups = [], []
    for record in _records(manifest):
        path = locate(manifest.parent, record["path"])
        if finder.chooses(path, manifest.parent):
            items.append(item_at(path))
            labels.append(normalise_name(record["label"]))
            groups.append(normalise_name(record.get("group", "")))
    if not items:
        raise InputError(f"{manifest} lists no files")
    check_discrete(labels)
    return Dataset(items, np.array(labels), checked_groups(groups, len(items)))


def manifest_rows(data: Dataset, folder: Path) -> Iterator[Sequence[object]]:
    """The header and rows, with paths relative to `folder`, where the manifest will lie."""
    columns = [data.labels] if data.groups is None else [data.labels, data.groups]
    yield list(_HEADERS)[: 1 + len(columns)]
    for item, *cells in zip(data.items, *(c.tolist() for c in columns), strict=True):
        path = Path(item.name)
        yield relative_path(path.parent.resolve() / path.name, folder.resolve()), *cells
