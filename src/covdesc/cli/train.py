"""`covdesc train`."""

import time
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from covdesc.cli import options


def train(
    data: options.Data,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    recipe: options.RecipeName = "auto",
    settings: options.Settings = None,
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
    """Train a model on labelled pictures or clips."""
    started = time.perf_counter()
    from covdesc._runtime.files import check_outputs
    from covdesc._words import counted, percent
    from covdesc.cli.output import printable, working
    from covdesc.data.index import index_dataset
    from covdesc.extraction.recipe import recipe_and_data
    from covdesc.store.model_file import MODEL
    from covdesc.tasks.classify import training
    from covdesc.tasks.classify.inspection import request_for
    from covdesc.tasks.classify.storage import save_model

    if miss_rate is not None and good is None:
        raise BadParameter("--miss-rate needs --good")
    check_outputs([(output, MODEL)], [data], force)
    with working(jobs, quiet, cache, scheduler):
        changes = options.parse_settings(settings)
        chosen, labelled = recipe_and_data(recipe, changes, data, include or (), exclude or ())
        check_outputs([(output, MODEL)], labelled.paths(), force)
        found = index_dataset(labelled, chosen.reader, skip_bad)
        model = training.train(chosen, found, seed, request_for(good, miss_rate))
        save_model(model, output, force)
    summary, seconds = model.summary, time.perf_counter() - started
    items = counted(sum(summary.class_sizes), chosen.reader.kind)
    print(f"Trained {chosen.name} on {items} of {len(summary.classes)} classes in {seconds:.1f} s.")
    if (accuracy := summary.held_out_balanced_accuracy) is not None:
        print(
            f"Balanced accuracy while tuning: {percent(accuracy)}. "
            "`covdesc evaluate` gives a cross-validated score."
        )
    if summary.inspection:
        print(printable(summary.inspection.in_words()))
    print(f"Saved {printable(output)}.")
