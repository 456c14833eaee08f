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
            metavar="FILE.npz", help="Where the array of labels goes; by default OUT.labels.npz."
        ),
    ] = None,
    window: Annotated[
        int | None, Option(min=1, metavar="PIXELS", help="Larger is surer; smaller is finer.")
    ] = None,
    scale: Annotated[
        float | None,
        Option(metavar="FACTOR", help="Resize PICTURE by this; by default as in training."),
    ] = None,
    settings: options.Portable = None,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
) -> None:
    """Show which class is where in a picture."""
    import numpy as np

    from covdesc import plot
    from covdesc._runtime.files import check_writable, replacing
    from covdesc._runtime.progress import log
    from covdesc._words import percent
    from covdesc.cli.output import print_table, working
    from covdesc.data.items import item_at
    from covdesc.models.mapping import map_picture
    from covdesc.models.storage import load_model
    from covdesc.plot._canvas import check_target, new_figure, save

    check_target(output, [model, picture])
    labels = labels or output.with_suffix(".labels.npz")
    check_writable(labels, [model, picture])
    with working(jobs, quiet):
        found = map_picture(
            load_model(model, options.parse_settings(settings)), item_at(picture), window, scale
        )
        with replacing(labels) as file:
            np.savez_compressed(file, labels=found.labels, classes=found.classes)
        figure = new_figure(
            11, float(np.clip(9 * found.labels.shape[0] / found.labels.shape[1], 3, 12))
        )
        plot.label_map(found, ax=figure.add_subplot())
        save(figure, output)
        log.info("Wrote %s and %s", output, labels)
    print_table(((label, percent(share)) for label, share in found.shares().items()), right=[1])
