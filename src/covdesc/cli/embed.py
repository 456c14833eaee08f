"""`covdesc embed`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from covdesc.cli import options


def embed(
    model: options.ModelFile,
    paths: options.Paths,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="An .npz or .parquet file.")
    ],
    settings: options.LoadSettings = None,
    include: options.Include = None,
    exclude: options.Exclude = None,
    force: options.Force = False,
    jobs: options.Jobs = None,
    cache: options.Cache = None,
    scheduler: options.Scheduler = None,
    quiet: options.Quiet = False,
) -> None:
    """Write each item's descriptor with its path.

    Files that cannot be read are named and left out, and the exit status is then 1.
    """
    from covdesc import InputError
    from covdesc._runtime.files import check_outputs
    from covdesc._runtime.progress import log, track
    from covdesc._words import counted
    from covdesc.cli.output import working
    from covdesc.data.discovery import FileFinder, expand
    from covdesc.data.items import item_at
    from covdesc.extraction.export import VECTORS, write_embeddings
    from covdesc.tasks.table import load_model

    check_outputs([(output, VECTORS)], [model, *paths], force)
    with working(jobs, quiet, cache, scheduler):
        trained = load_model(model, options.parse_settings(settings))
        if trained.recipe.reader.dense:
            raise InputError("a segmentation model has no descriptor of a whole picture")
        files = expand(paths, trained.recipe.reader.kind, FileFinder(include or (), exclude or ()))
        faults = write_embeddings(
            trained.describer, track(map(item_at, files), "Describing", len(files)), output, force
        )
        log.info("Wrote %s to %s", counted(len(files) - faults, "vector"), output)
    raise Exit(int(faults > 0))
