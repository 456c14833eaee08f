"""`covdesc predict`."""

import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Exit, Option

from covdesc.cli import options

if TYPE_CHECKING:
    from covdesc.tasks.classify.model import Prediction, Summary


def _record(answer: "Prediction", top: int, extras: list[str]) -> dict[str, Any]:
    record = {name: getattr(answer, name) for name in ("path", "label", "probability", *extras)}
    if top > 1:
        ranked = list(answer.probabilities.items())[:top]
        record["top"] = [
            {"label": label, "probability": probability} for label, probability in ranked
        ]
    return record | ({"error": answer.error} if answer.error else {})


def _print_csv(answers: Iterable["Prediction"], top: int, extras: list[str]) -> None:
    from covdesc.data.tables import write_row

    endings = ["", *(f"_{rank}" for rank in range(2, top + 1))]
    ranks = [name + ending for ending in endings for name in ("label", "probability")]
    write_row(sys.stdout, ["path", *ranks, *extras, "error"])
    for answer in answers:
        ranked = [cell for pair in list(answer.probabilities.items())[:top] for cell in pair]
        more = [getattr(answer, name) for name in extras]
        write_row(sys.stdout, [answer.path, *(ranked or [None] * len(ranks)), *more, answer.error])
        sys.stdout.flush()


def _print_lines(answers: Iterable["Prediction"], top: int, summary: "Summary") -> None:
    from covdesc._words import percent
    from covdesc.cli.output import printable

    rule, label_width = summary.inspection, max(len(str(label)) for label in summary.classes)
    for answer in answers:
        ranked = list(answer.probabilities.items())[:top]
        cells = [
            f"{printable(label):{label_width}} {percent(probability):>6}"
            for label, probability in ranked
        ]
        cells = cells or ["ERROR".ljust(label_width + 7)]
        if rule:
            cells.insert(0, f"{'pass' if answer.passed else f'FAIL {answer.reason}':15}")
        cells.append(printable(answer.path))
        if answer.start is not None:
            cells.append(f"{answer.start:g} to {answer.end:g} s")
        if rule and answer.reason == "uncertain":
            cells.append(f"(needs over {percent(rule.threshold)} to pass)")
        if answer.novel:
            cells.append(f"(perhaps none of these: novelty {answer.novelty:.2f})")
        print(*cells, sep="  ", flush=True)


def predict(
    model: options.ModelFile,
    paths: options.Paths,
    top: Annotated[int, Option(min=1, metavar="K", help="Give the K most probable labels.")] = 1,
    every: Annotated[
        float | None, Option(metavar="SECONDS", help="Answer for each segment of a clip.")
    ] = None,
    json: options.Json = False,
    csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    settings: options.Portable = None,
    include: options.Include = None,
    exclude: options.Exclude = None,
    jobs: options.Jobs = None,
    cache: options.Cache = None,
    scheduler: options.Scheduler = None,
    quiet: options.Quiet = False,
) -> None:
    """Label pictures or clips.

    Files that cannot be read are marked, the rest are answered, and the exit status is then 1.
    """
    from covdesc._runtime.progress import log, track
    from covdesc.cli.output import stream_json, working
    from covdesc.data.discovery import FileFinder, expand
    from covdesc.data.items import item_at
    from covdesc.tasks.classify.storage import load_model

    if json and csv:
        raise BadParameter("choose --json or --csv")
    failed = False

    def reported(answers: Iterable["Prediction"]) -> Iterator["Prediction"]:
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
        top, extras = min(top, len(trained.classes)), ["novelty", "novel"]
        extras += (
            ["passed"] * bool(rule := trained.summary.inspection)
            + ["start", "end"] * bool(every)
            + ["reason"] * bool(rule)
        )
        if json:
            stream_json(_record(answer, top, extras) for answer in answers)
        elif csv:
            _print_csv(answers, top, extras)
        else:
            _print_lines(answers, top, trained.summary)
    raise Exit(int(failed))
