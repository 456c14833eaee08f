"""`covdesc evaluate`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Option

from covdesc.cli import options


def evaluate(
    data: options.Data,
    test: Annotated[
        Path | None, Option(metavar="DATA", help="Train on all of DATA and score this set.")
    ] = None,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Score this saved model on DATA.")
    ] = None,
    task: options.TaskName = "auto",
    recipe: options.RecipeName = "auto",
    settings: options.Settings = None,
    folds: Annotated[int, Option(min=2, metavar="N", help="Folds of cross-validation.")] = 5,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a page of plots and mistakes.")
    ] = None,
    results: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write each item's result.")
    ] = None,
    masks: options.Masks = None,
    strokes: options.Strokes = None,
    unlabelled: options.Unlabelled = None,
    good: options.Good = None,
    miss_rate: options.MissRate = None,
    false_reject_rate: options.FalseRejectRate = None,
    force: options.Force = False,
    json: options.Json = False,
    include: options.Include = None,
    exclude: options.Exclude = None,
    skip_bad: options.SkipBad = False,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    cache: options.Cache = None,
    scheduler: options.Scheduler = None,
    quiet: options.Quiet = False,
) -> None:
    """Score a recipe or a model on items that it has not seen.

    By default this cross-validates, and keeps groups or near-duplicates together.
    """
    import covdesc
    from covdesc import OutputError
    from covdesc._runtime.files import check_outputs
    from covdesc.cli.output import print_json, print_text, working
    from covdesc.tasks.base import RESULTS
    from covdesc.tasks.table import task_named

    outputs = [(results, RESULTS)]
    if report:
        from covdesc.plot._report import REPORT

        outputs.append((report, REPORT))
    check_outputs(outputs, filter(None, (data, test, model, masks, strokes)), force)
    with working(jobs, quiet, cache, scheduler):
        scores = covdesc.evaluate(
            options.with_labels(data, masks, strokes, include, exclude),
            test=test,
            model=model,
            task=task,
            recipe=recipe,
            settings=options.parse_settings(settings),
            folds=folds,
            good=good,
            miss_rate=miss_rate,
            false_reject_rate=false_reject_rate,
            unlabelled=unlabelled,
            include=include or (),
            exclude=exclude or (),
            skip_bad=skip_bad,
            random_state=seed,
        )
    # The scores come first, and each file is tried, so that one locked file loses nothing else.
    if json:
        print_json(scores.summary())
    else:
        print_text(task_named(scores.model.task).scores_text(scores))
    sys.stdout.flush()
    faults = []

    def attempt(write: Callable[..., None], *arguments: object) -> None:
        try:
            write(*arguments, force=force)
        except OutputError as fault:
            faults.append(str(fault))

    with working(jobs, quiet):
        if results:
            attempt(scores.write_results, results)
        if report:
            attempt(covdesc.plot.write_report, scores, report)
    if faults:
        raise OutputError("\n".join(faults))
