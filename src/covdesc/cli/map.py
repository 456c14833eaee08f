"""`covdesc map`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from covdesc.cli import options


def map_(
    model: options.ModelFile,
    picture: Annotated[Path, Argument(metavar="PICTURE", help="A picture of several materials.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT.png", help="The overlay to draw.")
    ],
    labels: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="The label map, as .npz, .png or .tif; by default OUT.labels.npz."
        ),
    ] = None,
    window: Annotated[
        int | None,
        Option(
            min=1, metavar="PIXELS", help="Window side: larger is more reliable, smaller is finer."
        ),
    ] = None,
    scale: Annotated[
        float | None,
        Option(metavar="FACTOR", help="Resize PICTURE by this; by default as in training."),
    ] = None,
    settings: options.LoadSettings = None,
    force: options.Force = False,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
) -> None:
    """Segment a picture into a label map, with a class for each pixel."""
    import numpy as np

    from covdesc import plot
    from covdesc._runtime.files import check_outputs
    from covdesc._runtime.progress import log
    from covdesc._words import percent
    from covdesc.cli.output import print_table, working
    from covdesc.data.items import item_at
    from covdesc.plot._canvas import OVERLAY, new_figure, save
    from covdesc.tasks.label_map import LABELS, write_labels
    from covdesc.tasks.table import load_model, task_named

    labels = labels or output.parent / f"{output.stem}.labels.npz"
    check_outputs([(output, OVERLAY), (labels, LABELS)], [model, picture], force)
    with working(jobs, quiet):
        trained = load_model(model, options.parse_settings(settings))
        found = task_named(trained.task).label_map(trained, item_at(picture), window, scale)
        write_labels(found, labels, force)
        figure = new_figure(
            11, float(np.clip(9 * found.labels.shape[0] / found.labels.shape[1], 3, 12))
        )
        plot.label_map(found, ax=figure.add_subplot())
        save(figure, output, OVERLAY, force)
        log.info("Wrote %s and %s", output, labels)
    print_table(((label, percent(share)) for label, share in found.shares().items()), right=[1])
