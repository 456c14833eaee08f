"""`covdesc evaluate`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from covdesc.cli import options

if TYPE_CHECKING:
    from covdesc.evaluation.scores import Evaluation


_MOST_LISTED = 10


def _print_scores(scores: "Evaluation") -> None:
    from statistics import stdev

    from covdesc._words import percent
    from covdesc.cli.output import print_table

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
    if whole := scores.with_copies:
        rows.append(
            ("Accuracy with the copies", percent(whole.accuracy), f"{len(whole.items):,} scored")
        )
        rows.append(("Balanced with the copies", percent(whole.balanced_accuracy), ""))
    print_table(rows, right=[1])
    print()
    table = [("Class", "Count", "Recall", "Precision", "Most often taken for")]
    for row in scores.by_class():
        mistake = "" if row["mistaken_for"] is None else row["mistaken_for"]
        table.append(
            (row["label"], row["count"], percent(row["recall"]), percent(row["precision"]), mistake)
        )
    print_table(table, right=[1, 2, 3])


def _print_inspection(summary: dict[str, Any]) -> None:
    from covdesc._words import counted, percent
    from covdesc.cli.output import print_table, printable

    def row(title: str, found: dict[str, Any] | None) -> tuple[str, ...]:
        if not found:
            return title, "-", "none tested", ""
        counts = f"{found['wrong']:,} of {counted(found['items'], 'item')}"
        interval = "95% interval " + " to ".join(map(percent, found["interval"]))
        return (
            title,
            percent(found["rate"]),
            interval,
            f"{counts}, from {counted(found['specimens'], 'specimen')}",
        )

    found, titles = (
        summary["inspection"],
        {"missed": "Missed defects", "false_rejects": "False rejects"},
    )
    rows = [row(title, found[key]) for key, title in titles.items()]
    if whole := summary.get("with_copies"):
        rows += [
            row(f"{title} with the copies", whole["inspection"][key])
            for key, title in titles.items()
        ]
    print_table(rows, right=[1])
    if reasons := found["reject_reasons"]:
        print("Good items failed as: " + ", ".join(f"{why} ({n:,})" for why, n in reasons.items()))
    if passed := found["passed_defects"]:
        print("\nDefects that passed", *map(printable, passed[:_MOST_LISTED]), sep="\n  ")
        if passed[_MOST_LISTED:]:
            print(f"  and {len(passed) - _MOST_LISTED:,} more, which --results lists")
    if others := found["points"][1:]:
        print()
        table = [(point["name"], percent(point["false_rejects"])) for point in others]
        print_table([("With hindsight", "False rejects"), *table], right=[1])
    print()


def _print(scores: "Evaluation") -> None:
    from textwrap import fill

    print(f"Recipe {scores.recipe}, {scores.protocol}, {len(scores.items):,} scored\n")
    for caution in scores.cautions:
        print(fill(caution, 100), end="\n\n")
    if scores.good is not None:
        _print_inspection(scores.summary())
    _print_scores(scores)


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
    miss_rate: options.MissRate = None,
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
    from covdesc.cli.output import print_json, working
    from covdesc.evaluation.scores import RESULTS

    if miss_rate is not None and good is None:
        raise BadParameter("--miss-rate needs --good")
    outputs = [(results, RESULTS)]
    if report:
        from covdesc.plot._report import REPORT

        outputs.append((report, REPORT))
    check_outputs(outputs, filter(None, (data, test, model)), force)
    with working(jobs, quiet, cache, scheduler):
        scores = covdesc.evaluate(
            data,
            test=test,
            model=model,
            recipe=recipe,
            settings=options.parse_settings(settings),
            folds=folds,
            good=good,
            miss_rate=miss_rate,
            include=include or (),
            exclude=exclude or (),
            skip_bad=skip_bad,
            random_state=seed,
        )
    # The scores come first, and each file is tried, so that one locked file loses nothing else.
    print_json(scores.summary()) if json else _print(scores)
    sys.stdout.flush()
    faults = []
    with working(jobs, quiet):
        for path, kind in ((path, kind) for path, kind in outputs if path):
            write = type(scores).write_results if kind is RESULTS else covdesc.plot.write_report
            try:
                write(scores, path, force=force)
            except OutputError as fault:
                faults.append(str(fault))
    if faults:
        raise OutputError("\n".join(faults))
