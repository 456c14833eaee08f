"""The files of a heat map: its overlay, its scores, and its defects beside good patches."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from covdesc._errors import MediaError
from covdesc._runtime.files import OutputKind, check_outputs, replacing
from covdesc._runtime.pool import imap
from covdesc._types import Array
from covdesc.data.tables import writing_table
from covdesc.tasks.anomaly.heat_map import HeatMap, Verdict
from covdesc.tasks.anomaly.text import BOX_COLUMNS, VerdictFormatter
from covdesc.tasks.maps import images
from covdesc.tasks.maps.folder import make_folders, output_stems, table_kind

_BOX_TABLE = "path", *BOX_COLUMNS, "score"
_VERDICTS = table_kind("table of verdicts", VerdictFormatter(0).columns)
_BOXES = table_kind("table of defects", _BOX_TABLE)
_PATCH, _GAP, _CAPTION = 224, 8, 22


def write_overlay(found: HeatMap, path: Path, force: bool) -> None:
    images.save(
        Image.fromarray(found.overlay()), path, images.OVERLAY, "covdesc map overlay", force
    )


def write_scores(found: HeatMap, path: Path, force: bool) -> None:
    scores, threshold = found.scores(), found.rule.threshold
    if path.suffix.lower() == ".npz":
        with replacing(path, images.SCORES, force) as file:
            np.savez(file, scores=scores, threshold=threshold)
    else:
        images.save(
            Image.fromarray(scores),
            path,
            images.SCORES,
            f"{images.SCORES_MARK}; threshold {threshold:g}",
            force,
        )


def _thumbnail(patch: Array) -> Image.Image:
    image = Image.fromarray(patch.repeat(3 // patch.shape[2], axis=2))
    factor = _PATCH / max(patch.shape[:2])
    return image.resize((max(1, round(image.width * factor)), max(1, round(image.height * factor))))


def write_patches(found: HeatMap, path: Path, force: bool) -> None:
    """A column for each of the worst defects, with the nearest good patch under it."""
    pairs, step = found.patches(), _PATCH + _GAP
    sheet = Image.new("RGB", (_GAP + step * max(len(pairs), 1), 2 * (step + _CAPTION)), "white")
    pen, verdict = ImageDraw.Draw(sheet), found.verdict
    if not pairs:
        pen.text((_GAP, 4), "No defect was located", "black", font_size=14)
    for k, (pair, (x, y, _, _), score) in enumerate(
        zip(pairs, verdict.boxes, verdict.box_scores, strict=False)
    ):
        captions = f"Score {score:.1f} at ({x}, {y})", "Nearest good patch"
        for row, (patch, caption) in enumerate(zip(pair, captions, strict=True)):
            if patch is not None:
                left, top = _GAP + k * step, row * (step + _CAPTION)
                pen.text((left, top + 4), caption, "black", font_size=14)
                sheet.paste(_thumbnail(patch), (left, top + _CAPTION))
    images.save(sheet, path, images.PATCHES, "covdesc defect patches", force)


def write_beside(found: HeatMap, patches: Path, force: bool) -> bool:
    """Write the patches if there are defects, or if an earlier run's would be left to mislead."""
    if wanted := bool(found.verdict.boxes) or patches.exists():
        write_patches(found, patches, force)
    return wanted


class HeatMapFolder:
    """For each picture its overlay and patches; for all, their verdicts and defects."""

    def __init__(self, folder: Path, pictures: Sequence[Path], tiff: bool, force: bool) -> None:
        self._folder, self._tiff, self._force = folder, tiff, force
        self._stems = dict(zip(pictures, output_stems(pictures, folder), strict=True))
        self._tables = (folder / "verdicts.csv", _VERDICTS), (folder / "defects.csv", _BOXES)

    def _images(self, picture: Path, overlay: str = ".jpg") -> list[tuple[Path, OutputKind]]:
        names = {f".overlay{overlay}": images.OVERLAY, ".defects.png": images.PATCHES}
        names |= {".scores.tif": images.SCORES} if self._tiff else {}
        return [(Path(f"{self._stems[picture]}{name}"), kind) for name, kind in names.items()]

    def check(self, model: Path) -> None:
        """Make the folders, and fail before the work if a file would be lost."""
        make_folders(self._stems.values(), self._folder)
        outputs = [output for picture in self._stems for output in self._images(picture)]
        check_outputs([*self._tables, *outputs], [model, *self._stems], self._force)

    def fill(
        self, inspect: Callable[[Path], HeatMap], formatter: VerdictFormatter
    ) -> Iterator[Verdict]:
        """Write each picture's files, and yield its verdict."""

        def write(picture: Path) -> Verdict:
            try:
                found = inspect(picture)
            except MediaError as fault:
                return Verdict.of_fault(str(picture), fault)
            suffix = ".jpg" if max(found.raster.shape) <= images.MAX_JPEG_SIDE else ".png"
            overlay, patches, *scores = (path for path, _ in self._images(picture, suffix))
            write_overlay(found, overlay, self._force)
            write_beside(found, patches, self._force)
            for path in scores:
                write_scores(found, path, self._force)
            return found.verdict

        with (
            writing_table(*self._tables[0], self._force) as add_verdicts,
            writing_table(*self._tables[1], self._force) as add_boxes,
        ):
            add_verdicts([formatter.columns])
            add_boxes([_BOX_TABLE])
            for verdict in imap(write, self._stems):
                add_verdicts([formatter.row(verdict)])
                add_boxes(
                    (verdict.path, *box, score)
                    for box, score in zip(verdict.boxes, verdict.box_scores, strict=True)
                )
                yield verdict
