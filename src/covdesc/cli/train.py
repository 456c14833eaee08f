"""`covdesc train`."""

import time
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from covdesc.cli import options


def train(
    data: options.Data,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    task: options.TaskName = "auto",
    recipe: options.RecipeName = "auto",
    settings: options.Settings = None,
    masks: options.Masks = None,
    strokes: options.Strokes = None,
    unlabelled: options.Unlabelled = None,
    good: options.Good = None,
    miss_rate: options.MissRate = None,
    false_reject_rate: options.FalseRejectRate = None,
    update: Annotated[
        Path | None,
        Option(
            metavar="MODEL", help="Teach this anomaly model that the pictures of DATA are good."
        ),
    ] = None,
    include: options.Include = None,
    exclude: options.Exclude = None,
    skip_bad: options.SkipBad = False,
    seed: options.Seed = 0,
    force: options.Force = False,
    jobs: options.Jobs = None,
    cache: options.Cache = None,
    scheduler: options.Scheduler = None,
    quiet: options.Quiet = False,
) -> None:
    """Train a model on labelled pictures or clips, on strokes, masks or boxes, or on good ones."""
    started = time.perf_counter()
    from covdesc._runtime.files import check_outputs
    from covdesc.cli.output import print_text, working
    from covdesc.store.model_file import MODEL
    from covdesc.tasks.base import Options
    from covdesc.tasks.table import load_model, task_for, task_named

    def check(inputs: list[Path]) -> None:
        check_outputs([(output, MODEL)], inputs, force)

    check([data])
    changes, patterns = options.parse_settings(settings), (include or (), exclude or ())
    with working(jobs, quiet, cache, scheduler):
        labelled = options.with_labels(data, masks, strokes, include, exclude)
        given = Options(
            recipe,
            changes,
            good,
            miss_rate,
            *patterns,
            skip_bad,
            seed,
            unlabelled,
            false_reject_rate,
        )
        if update:
            if (task, recipe, false_reject_rate) != ("auto", "auto", None):
                raise BadParameter("--update keeps the model's task, recipe and threshold")
            earlier = load_model(update, changes)
            chosen = task_named(earlier.task)
            model = chosen.update(earlier, labelled, given, check)
        else:
            chosen = task_for(task, labelled, given)
            model = chosen.train(labelled, given, check)
        model.save(output, force)
    print_text([*chosen.training_text(model, time.perf_counter() - started), f"Saved {output}."])
