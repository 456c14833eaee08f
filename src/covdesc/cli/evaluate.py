"""`covdesc evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from covdesc.cli import options

if TYPE_CHECKING:
    from covdesc.evaluation.scores import Evaluation


def _print_scores(scores: "Evaluation") -> None:
    from statistics import stdev

    from covdesc.cli.output import percent, print_table

    print(f"Recipe {scores.recipe}, {scores.protocol}, {len(scores.items):,} scored\n")
    low, high = map(percent, scores.accuracy_interval)
    rows = [
        ("Accuracy", percent(scores.accuracy), f"95% interval {low} to {high}"),
        ("Balanced accuracy", percent(scores.balanced_accuracy), "every class counts the same"),
    ]
    if len(folds := scores.fold_accuracies) > 1:
        extremes = f"standard deviation; from {percent(min(folds))} to {percent(max(folds))}"
        rows.append(("Spread over folds", percent(stdev(folds)), extremes))
    print_table(rows, right=[1])
    print()
    table = [("Class", "Count", "Recall", "Precision", "Most often taken for")]
    for row in scores.by_class():
        mistake = "" if row["mistaken_for"] is None else row["mistaken_for"]
        table.append(
            (row["label"], row["count"], percent(row["recall"]), percent(row["precision"]), mistake)
        )
    print_table(table, right=[1, 2, 3])


def evaluate(
    data: options.Data,
    test: Annotated[
        Path | None, Option(metavar="DATA", help="Train on all of DATA and score this set.")
    ] = None,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Score this saved model on DATA.")
    ] = None,
    recipe: options.RecipeName = "auto",
    settings: options.Settings = None,
    folds: Annotated[int, Option(min=2, metavar="N", help="Folds of cross-validation.")] = 5,
    json: options.Json = False,
    include: options.Include = None,
    exclude: options.Exclude = None,
    skip_bad: options.SkipBad = False,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
) -> None:
    """Score a recipe or a model on items that it has not seen.

    By default this cross-validates, and keeps groups or near-duplicates together.
    """
    import covdesc
    from covdesc.cli.output import print_json, working

    with working(jobs, quiet):
        scores = covdesc.evaluate(
            data,
            test=test,
            model=model,
            recipe=recipe,
            settings=options.parse_settings(settings),
            folds=folds,
            include=include or (),
            exclude=exclude or (),
            skip_bad=skip_bad,
            random_state=seed,
        )
    if json:
        print_json(scores.summary())
    else:
        _print_scores(scores)
