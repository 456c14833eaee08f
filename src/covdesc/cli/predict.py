"""`covdesc predict`."""

import sys
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from typer import BadParameter, Exit, Option

from covdesc.cli import options


def predict(
    model: options.ModelFile,
    paths: options.Paths,
    top: Annotated[int, Option(min=1, metavar="K", help="Give the K most probable labels.")] = 1,
    every: Annotated[
        float | None,
        Option(metavar="SECONDS", help="Predict for each clip segment of this length."),
    ] = None,
    json: options.Json = False,
    csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    settings: options.LoadSettings = None,
    include: options.Include = None,
    exclude: options.Exclude = None,
    jobs: options.Jobs = None,
    cache: options.Cache = None,
    scheduler: options.Scheduler = None,
    quiet: options.Quiet = False,
) -> None:
    """Label pictures or clips, give their area fractions, or pass or fail them.

    Files that cannot be read are reported, the rest are labelled, and the exit status is then 1.
    """
    from covdesc._runtime.progress import log, track
    from covdesc.cli.output import printable, stream_json, working
    from covdesc.data.discovery import FileFinder, expand
    from covdesc.data.items import item_at
    from covdesc.data.tables import write_row
    from covdesc.tasks.table import load_model, task_named

    if json and csv:
        raise BadParameter("choose --json or --csv")
    failed = False

    def reported(answers: Iterable[Any]) -> Iterator[Any]:
        nonlocal failed
        for answer in answers:
            if answer.error:
                failed = True
                log.error("%s", answer.error)
            yield answer

    with working(jobs, quiet, cache, scheduler, streams=True):
        trained = load_model(model, options.parse_settings(settings))
        files = expand(paths, trained.recipe.reader.kind, FileFinder(include or (), exclude or ()))
        found = trained.predictions(map(item_at, files), every)
        answers = reported(track(found, "Predicting", None if every else len(files)))
        formatter = task_named(trained.task).formatter(trained, top, bool(every))
        if json:
            stream_json(map(formatter.record, answers))
        elif csv:
            write_row(sys.stdout, formatter.columns)
            for answer in answers:
                write_row(sys.stdout, formatter.row(answer))
                sys.stdout.flush()
        else:
            for answer in answers:
                print(printable(formatter.line(answer)), flush=True)
    raise Exit(int(failed))
