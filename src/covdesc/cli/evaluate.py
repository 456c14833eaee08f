"""`covdesc evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from covdesc.cli import options

if TYPE_CHECKING:
    from covdesc.evaluation.scores import Evaluation


def _print_scores(scores: "Evaluation") -> None:
    from statistics import stdev

    from covdesc._words import percent
    from covdesc.cli.output import print_table

    print(f"Recipe {scores.recipe}, {scores.protocol}, {len(scores.items):,} scored\n")
    rows = [
        (name, percent(score), "95% interval " + " to ".join(map(percent, interval)))
        for name, score, interval in (
            ("Accuracy", scores.accuracy, scores.accuracy_interval),
            ("Balanced accuracy", scores.balanced_accuracy, scores.balanced_interval),
        )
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


def _print_inspection(found: dict[str, Any]) -> None:
    from covdesc._words import percent
    from covdesc.cli.output import print_table

    table = [(f"Passing {found['good']}", "Missed defects", "False rejects")]
    for point in found["points"]:
        table.append((point["name"], percent(point["missed"]), percent(point["false_rejects"])))
    print()
    print_table(table, right=[1, 2])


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
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a page of plots and mistakes.")
    ] = None,
    results: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write each item's result.")
    ] = None,
    good: options.Good = None,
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
    from covdesc._runtime.files import check_writable
    from covdesc.cli.output import print_json, working

    for output in filter(None, (report, results)):
        check_writable(output, [path for path in (data, test, model) if path])
    with working(jobs, quiet, cache, scheduler):
        scores = covdesc.evaluate(
            data,
            test=test,
            model=model,
            recipe=recipe,
            settings=options.parse_settings(settings),
            folds=folds,
            good=good,
            include=include or (),
            exclude=exclude or (),
            skip_bad=skip_bad,
            random_state=seed,
        )
        summary = scores.summary()
        if results:
            scores.write_results(results)
        if report:
            covdesc.plot.write_report(scores, report)
    if json:
        print_json(summary)
        return
    _print_scores(scores)
    if "inspection" in summary:
        _print_inspection(summary["inspection"])
