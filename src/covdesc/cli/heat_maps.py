"""`covdesc map` with an anomaly model."""

from pathlib import Path

from covdesc._runtime.files import check_outputs
from covdesc._runtime.progress import log, track
from covdesc._words import some_of
from covdesc.cli.output import printable
from covdesc.data.items import item_at
from covdesc.tasks.anomaly import outputs
from covdesc.tasks.anomaly.model import Model
from covdesc.tasks.anomaly.text import VerdictFormatter
from covdesc.tasks.maps import images


def map_one(
    model: Model, inputs: tuple[Path, Path], overlay: Path, scores: Path | None, force: bool
) -> None:
    """`inputs` are the model's file and the picture."""
    patches = overlay.parent / f"{overlay.stem}.defects.png"
    check_outputs(
        [(overlay, images.OVERLAY), (patches, images.PATCHES), (scores, images.SCORES)],
        inputs,
        force,
    )
    found = model.heat_map(item_at(inputs[1]))
    if overlay.suffix.lower() in images.RASTER_FORMATS:
        outputs.write_overlay(found, overlay, force)
    else:
        from covdesc import plot
        from covdesc.plot._canvas import new_figure, save

        height, width = found.raster.shape
        figure = new_figure(11, min(max(9 * height / width, 3), 12))
        plot.heat_map(found, ax=figure.add_subplot())
        save(figure, overlay, images.OVERLAY, force)
    if scores:
        outputs.write_scores(found, scores, force)
    written = overlay, outputs.write_beside(found, patches, force) and patches, scores
    log.info("Wrote %s", some_of(filter(None, written)))
    print(printable(VerdictFormatter(found.rule.threshold).line(found.verdict)))


def map_all(
    model: Model, file: Path, pictures: list[Path], output: Path, tiff: bool, force: bool
) -> bool:
    """Returns whether every picture could be read."""
    folder, all_read = outputs.HeatMapFolder(output, pictures, tiff, force), True
    folder.check(file)
    formatter = VerdictFormatter(model.summary.rule.threshold)
    verdicts = folder.fill(lambda path: model.heat_map(item_at(path)), formatter)
    for verdict in track(verdicts, "Mapping", len(pictures)):
        if verdict.error:
            all_read = False
            log.error("%s", verdict.error)
        print(printable(formatter.line(verdict)), flush=True)
    log.info("Wrote overlays, defect patches, verdicts.csv and defects.csv to %s", output)
    return all_read
