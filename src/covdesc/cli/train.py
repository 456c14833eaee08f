"""`covdesc train`."""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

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
    """Train a model on labelled pictures or clips, or on strokes, masks or boxes."""
    started = time.perf_counter()
    from covdesc._runtime.files import check_outputs
    from covdesc.cli.output import print_text, working
    from covdesc.store.model_file import MODEL
    from covdesc.tasks.base import Options
    from covdesc.tasks.table import task_for

    def check(inputs: list[Path]) -> None:
        check_outputs([(output, MODEL)], inputs, force)

    check([data])
    changes, patterns = options.parse_settings(settings), (include or (), exclude or ())
    with working(jobs, quiet, cache, scheduler):
        labelled = options.with_labels(data, masks, strokes, include, exclude)
        given = Options(recipe, changes, good, miss_rate, *patterns, skip_bad, seed, unlabelled)
        chosen = task_for(task, labelled, given)
        model = chosen.train(labelled, given, check)
        model.save(output, force)
    print_text([*chosen.training_text(model, time.perf_counter() - started), f"Saved {output}."])
