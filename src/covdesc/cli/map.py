"""`covdesc map`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, BadParameter, Exit, Option

from covdesc.cli import options

if TYPE_CHECKING:
    from covdesc.tasks.anomaly.model import Model
    from covdesc.tasks.maps.label_map import LabelMap


def _map_one(found: LabelMap, overlay: Path, labels: Path, force: bool) -> None:
    from covdesc._runtime.progress import log
    from covdesc._words import percent
    from covdesc.cli.output import print_table
    from covdesc.tasks.maps import images
    from covdesc.tasks.maps.palette import colour_name

    images.write_labels(found, labels, force)
    if overlay.suffix.lower() in images.RASTER_FORMATS:
        images.write_overlay(found, overlay, force)
    else:
        from covdesc import plot
        from covdesc.plot._canvas import new_figure, save

        figure = new_figure(11, min(max(9 * len(found.labels) / found.labels.shape[1], 3), 12))
        plot.label_map(found, ax=figure.add_subplot())
        save(figure, overlay, images.OVERLAY, force)
    log.info("Wrote %s and %s", overlay, labels)
    if found.painted is None:
        names = dict(zip(found.classes.tolist(), map(colour_name, found.colours), strict=True))
        log.info("Colours: %s", ", ".join(f"{c} is {names[c]}" for c in found.shares()))
    print_table(((label, percent(share)) for label, share in found.shares().items()), right=[1])


def _map_all(
    label: Callable[[Path], LabelMap],
    model: Path,
    files: list[Path],
    output: Path,
    tiff: bool,
    force: bool,
) -> bool:
    """Returns whether every picture could be read."""
    from covdesc._runtime.progress import log, track
    from covdesc._words import percent
    from covdesc.cli.output import printable
    from covdesc.tasks.maps.folder import MapFolder

    folder, all_read = MapFolder(output, files, tiff, force), True
    folder.check(model)
    for picture, found in track(folder.fill(label), "Mapping", len(files)):
        if isinstance(found, Exception):
            all_read = False
            log.error("%s", found)
        else:
            shares = ", ".join(f"{name}: {percent(share)}" for name, share in found.items())
            print(printable(f"{picture}  {shares}"), flush=True)
    log.info("Wrote labels, confidence, overlays, areas.csv and objects.csv to %s", output)
    return all_read


def map_(
    model: options.ModelFile,
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="Pictures, or folders to search.")
    ],
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="OUT",
            help="A folder for all outputs, or one picture's overlay, as OUT.png.",
        ),
    ],
    labels: Annotated[
        Path | None,
        Option(
            "--labels",
            "--scores",
            metavar="FILE",
            help="With OUT.png: the labels as .npz, .png or .tif, by default OUT.labels.npz; or "
            "an anomaly model's scores as .npz or .tif.",
        ),
    ] = None,
    tiff: Annotated[
        bool,
        Option("--tiff", help="With a folder: write TIFF instead of PNG, or add anomaly scores."),
    ] = False,
    window: Annotated[
        int | None,
        Option(
            min=1,
            metavar="PIXELS",
            help="For a classifier: a larger window is more reliable, a smaller one finer.",
        ),
    ] = None,
    scale: Annotated[
        float | None,
        Option(
            metavar="FACTOR", help="For a classifier: resize by this; by default as in training."
        ),
    ] = None,
    settings: options.LoadSettings = None,
    include: options.Include = None,
    exclude: options.Exclude = None,
    force: options.Force = False,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
) -> None:
    """Give each pixel a class or an anomaly score, and write overlays and tables.

    Classes come with their confidence, areas and objects. A heat map comes with boxes, and with the
    nearest good patch beside each defect.

    Files that cannot be read are reported, the rest are mapped, and the exit status is then 1.
    """
    from covdesc._runtime.files import check_outputs
    from covdesc.cli.output import working
    from covdesc.data.discovery import FileFinder, expand
    from covdesc.data.items import item_at
    from covdesc.tasks.maps.folder import without_outputs
    from covdesc.tasks.maps.images import LABELS, OVERLAY, in_grey
    from covdesc.tasks.table import load_model, task_named

    with working(jobs, quiet, streams=True):
        files = expand(paths, "picture", FileFinder(include or (), exclude or ()))
        is_folder = output.is_dir() or not output.suffix[1:2].isalpha()
        if is_folder and labels:
            raise BadParameter("--labels goes with one overlay, as in -o map.png")
        if not is_folder:
            if files[1:] or tiff:
                raise BadParameter("several pictures, or --tiff, need a folder, as in -o maps")
            check_outputs([(output, OVERLAY)], [model, *files], force)
        trained = load_model(model, options.parse_settings(settings))
        if is_folder:
            files = without_outputs(files, paths)
        if trained.task == "anomaly":
            if window or scale:
                raise BadParameter("an anomaly model takes no window or scale")
            from covdesc.cli import heat_maps

            detector = cast("Model", trained)
            trained.recipe.check_weights()
            if not is_folder:
                heat_maps.map_one(detector, (model, files[0]), output, labels, force)
            raise Exit(
                int(
                    is_folder and not heat_maps.map_all(detector, model, files, output, tiff, force)
                )
            )

        def label(path: Path) -> LabelMap:
            return in_grey(
                task_named(trained.task).label_map(trained, item_at(path), window, scale)
            )

        if not is_folder:
            labels = labels or output.parent / f"{output.stem}.labels.npz"
            check_outputs([(output, OVERLAY), (labels, LABELS)], [model, *files], force)
            _map_one(label(files[0]), output, labels, force)
        elif not _map_all(label, model, files, output, tiff, force):
            raise Exit(1)
