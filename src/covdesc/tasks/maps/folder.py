"""The outputs for a batch of pictures, in one folder."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from covdesc._errors import InputError, MediaError, OutputError
from covdesc._runtime.files import OutputKind, check_outputs, has_mark
from covdesc._runtime.pool import for_each, spans
from covdesc.data.tables import TABLE_SUFFIXES, writing_table
from covdesc.tasks.maps import images
from covdesc.tasks.maps.label_map import LabelMap

_AREA_COLUMNS = "path", "label", "pixels", "fraction", "error"
_OBJECT_COLUMNS = "path", "label", "area", "x", "y", "width", "height", "confidence"
_ROWS_AT_ONCE = 1 << 14


def table_kind(name: str, columns: Sequence[str]) -> OutputKind:
    return OutputKind(name, TABLE_SUFFIXES, lambda path: has_mark(path, ",".join(columns).encode()))


_AREAS = table_kind("table of areas", _AREA_COLUMNS)
_OBJECTS = table_kind("table of objects", _OBJECT_COLUMNS)


def output_stems(pictures: Sequence[Path], folder: Path) -> list[Path]:
    """Subfolders are kept, and so are suffixes if only they tell two pictures apart."""
    absolute = [Path(os.path.abspath(path)) for path in pictures]  # noqa: PTH100 (links stay)
    root = os.path.commonpath([path.parent for path in absolute])
    names = [path.relative_to(root) for path in absolute]
    stems = [name.with_suffix("") for name in names]
    distinct = len({str(stem).casefold() for stem in stems}) == len(stems)
    return [folder / name for name in (stems if distinct else names)]


def make_folders(stems: Iterable[Path], folder: Path) -> None:
    try:
        for parent in {stem.parent for stem in stems}:
            parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"cannot make the folder {folder}: {error.strerror}") from error


def without_outputs(files: Sequence[Path], named: Sequence[Path]) -> list[Path]:
    """Each file once, without the outputs of an earlier run that a search of folders found."""
    kinds = {
        ".labels": images.LABELS,
        ".confidence": images.CONFIDENCE,
        ".overlay": images.OVERLAY,
        ".defects": images.PATCHES,
        ".scores": images.SCORES,
    }

    def is_output(path: Path) -> bool:
        kind = kinds.get(Path(path.stem).suffix)
        return kind is not None and path not in named and path.is_file() and kind.recognises(path)

    if not (kept := [path for path in dict.fromkeys(files) if not is_output(path)]):
        raise InputError("there are no pictures besides earlier maps")
    return kept


def _object_rows(picture: Path, found: LabelMap) -> Iterator[tuple[object, ...]]:
    table = found.objects()
    table["confidence"] = table["confidence"].round(3)
    for rows in spans(len(table["area"]), _ROWS_AT_ONCE):
        columns = (column[rows].tolist() for column in table.values())
        yield from ((str(picture), *row) for row in zip(*columns, strict=True))


class MapFolder:
    """For each picture its labels, confidence and overlay; for all, their areas and objects."""

    def __init__(self, folder: Path, pictures: Sequence[Path], tiff: bool, force: bool) -> None:
        self._folder, self._force, self._suffix = folder, force, ".tif" if tiff else ".png"
        self._stems = dict(zip(pictures, output_stems(pictures, folder), strict=True))

    def _images(self, picture: Path, overlay: str = ".jpg") -> list[tuple[Path, OutputKind]]:
        stem = self._stems[picture]
        return [
            (Path(f"{stem}.labels{self._suffix}"), images.LABELS),
            (Path(f"{stem}.confidence{self._suffix}"), images.CONFIDENCE),
            (Path(f"{stem}.overlay{overlay}"), images.OVERLAY),
        ]

    def check(self, model: Path) -> None:
        """Make the folders, and fail before the work if a file would be lost."""
        make_folders(self._stems.values(), self._folder)
        tables = [(self._folder / "areas.csv", _AREAS), (self._folder / "objects.csv", _OBJECTS)]
        outputs = [output for picture in self._stems for output in self._images(picture)]
        check_outputs([*tables, *outputs], [model, *self._stems], self._force)

    def _write(
        self,
        picture: Path,
        found: LabelMap,
        add_objects: Callable[[Iterable[Iterable[object]]], None],
    ) -> None:
        overlay = ".jpg" if max(found.labels.shape) <= images.MAX_JPEG_SIDE else ".png"
        labels, confidence, drawing = (path for path, _ in self._images(picture, overlay))

        def draw() -> None:
            # These each need a copy of the picture's size, so they take turns.
            images.write_overlay(found, drawing, self._force)
            images.write_labels(found, labels, self._force)

        jobs: list[Callable[[], None]] = [
            lambda: add_objects(_object_rows(picture, found)),
            lambda: images.write_confidence(found, confidence, self._force),
            draw,
        ]
        for_each(lambda job: job(), jobs)

    def fill(
        self, label: Callable[[Path], LabelMap]
    ) -> Iterator[tuple[Path, dict[object, float] | MediaError]]:
        """Write each picture's map, which is `in_grey`, and yield its shares or its fault."""
        with (
            writing_table(self._folder / "areas.csv", _AREAS, self._force) as add_areas,
            writing_table(self._folder / "objects.csv", _OBJECTS, self._force) as add_objects,
        ):
            add_areas([_AREA_COLUMNS])
            add_objects([_OBJECT_COLUMNS])
            for picture in self._stems:
                try:
                    found = label(picture)
                except MediaError as fault:
                    add_areas([(str(picture), None, None, None, str(fault))])
                    yield picture, fault
                    continue
                self._write(picture, found, add_objects)
                pairs = zip(found.classes.tolist(), found.counts.tolist(), strict=True)
                size, shares = found.labels.size, found.shares()
                add_areas([(str(picture), name, n, round(n / size, 6), None) for name, n in pairs])
                del found
                yield picture, shares
