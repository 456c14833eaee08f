"""Finding the media under a folder, and counting the files that are skipped."""

import glob
import os
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from covdesc._errors import InputError
from covdesc._runtime.files import relative_path
from covdesc._runtime.progress import log
from covdesc._words import counted, some_of
from covdesc.data.masks import masks_among
from covdesc.io.sources import Kind, kind_of_file

_SYSTEM_NAMES = {
    *("__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "__pycache__"),
    *("system volume information", "lost+found", "icon\r"),
}


def normalise_name(name: str) -> str:
    """A file name in Unicode form NFC, so that it is the same whichever system saved it."""
    content = name.encode(errors=sys.getfilesystemencodeerrors())
    return unicodedata.normalize("NFC", content.decode(errors="backslashreplace"))


class FileFinder:
    """Finds files, filters them by `--include` and `--exclude`, and records all that it skips."""

    def __init__(self, include: Sequence[str] = (), exclude: Sequence[str] = ()) -> None:
        self.include, self.exclude = include, exclude
        self.skipped: dict[str, list[Path]] = defaultdict(list)

    def chooses(self, path: Path, root: Path) -> bool:
        """Whether the filters keep `path`.

        Patterns ignore case, and match any consecutive components of the path below `root`.
        """
        below = f"/{normalise_name(relative_path(path, root))}/".casefold()

        def matches(patterns: Sequence[str]) -> bool:
            names = (normalise_name(p).replace("\\", "/").strip("/").casefold() for p in patterns)
            return any(fnmatchcase(below, f"*/{name}/*") for name in names)

        chosen = (not self.include or matches(self.include)) and not matches(self.exclude)
        if not chosen:
            self.skipped["excluded file"].append(path)
        return chosen

    def entries(self, folder: Path) -> tuple[list[Path], list[Path]]:
        """The visible folders and files in a folder, in one order on every system."""
        folders, files = [], []
        try:
            paths = sorted(folder.iterdir(), key=lambda path: normalise_name(path.name))
        except OSError as error:
            raise InputError(f"cannot list {folder}: {error.strerror}") from error
        for path in paths:
            if path.name.startswith(".") or path.name.casefold() in _SYSTEM_NAMES:
                self.skipped["hidden or system item"].append(path)
            elif os.path.isdir(path):  # noqa: PTH112 (it never raises, even on a link loop)
                folders.append(path)
            else:
                files.append(path)
        return folders, files

    def files(self, folder: Path, seen: set[Path]) -> Iterator[Path]:
        folders, files = self.entries(folder)
        yield from files
        for child in folders:
            if (real := child.resolve()) in seen:
                self.skipped["repeated folder link"].append(child)
            else:
                seen.add(real)
                yield from self.files(child, seen)

    def media(self, folder: Path, root: Path, beside: Iterable[Path] = ()) -> list[Path]:
        """The media under `folder`. Links to it, its ancestors or those in `beside` are skipped."""
        real, real_root = folder.resolve(), root.resolve()
        seen = {real, *real.parents, real_root, *real_root.parents, *beside}
        found = []
        for path in self.files(folder, seen):
            if kind_of_file(path) is None:
                self.skipped["other file"].append(path)
            elif not (self.include or self.exclude) or self.chooses(path, root):
                found.append(path)
        masks = masks_among(found, folder)
        self.skipped["mask"] += sorted(masks)
        return [path for path in found if path not in masks]

    def of_kind(self, paths: list[Path], kind: Kind) -> list[Path]:
        others = {path: found for path in paths if (found := kind_of_file(path)) != kind}
        for path, found in others.items():
            self.skipped[str(found)].append(path)
        return [path for path in paths if path not in others]

    def report(self) -> None:
        for what, paths in self.skipped.items():
            if paths:
                log.info("Skipped %s: %s", counted(len(paths), what), some_of(paths, 2))
        self.skipped.clear()


def _expand_wildcards(path: Path) -> list[Path]:
    """Expand wildcards in a path, since Windows shells leave that to the program."""
    if os.path.lexists(path):
        return [path]
    return sorted(map(Path, glob.glob(str(path), recursive=True))) or [path]  # noqa: PTH207


def expand(paths: Iterable[Path], kind: Kind, finder: FileFinder) -> list[Path]:
    """Replace each folder in `paths` with the media of one kind under it."""
    files = []
    for path in (match for given in paths for match in _expand_wildcards(given)):
        if not path.is_dir():
            files.append(path)
            continue
        if not (media := finder.media(path, path)):
            raise InputError(f"{path} holds no {kind}s")
        # If all are of the wrong kind, keep them, so that each gets its own error message.
        files += finder.of_kind(media, kind) if kind in map(kind_of_file, media) else media
    finder.report()
    return files
