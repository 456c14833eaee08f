"""`covdesc predict`."""

import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Exit, Option

from covdesc.cli import options

if TYPE_CHECKING:
    from covdesc.models.model import Prediction


def _record(answer: "Prediction", top: int) -> dict[str, Any]:
    record = {"path": answer.path, "label": answer.label, "probability": answer.probability}
    if top > 1:
        ranked = list(answer.probabilities.items())[:top]
        record["top"] = [{"label": label, "probability": chance} for label, chance in ranked]
    return record | ({"error": answer.error} if answer.error else {})


def _print_csv(answers: Iterable["Prediction"], top: int) -> None:
    from covdesc.data.tables import write_row

    ranks = ["", *(f"_{rank}" for rank in range(2, top + 1))]
    write_row(
        sys.stdout, ["path", *(f"{n}{r}" for r in ranks for n in ("label", "probability")), "error"]
    )
    for answer in answers:
        ranked = list(answer.probabilities.items())[:top] or [("", "")] * top
        write_row(
            sys.stdout,
            [answer.path, *(cell for pair in ranked for cell in pair), answer.error or ""],
        )
        sys.stdout.flush()


def _print_lines(answers: Iterable["Prediction"], top: int, label_width: int) -> None:
    from covdesc.cli.output import percent, printable

    for answer in answers:
        ranked = list(answer.probabilities.items())[:top]
        cells = [
            f"{printable(label):{label_width}} {percent(chance):>6}" for label, chance in ranked
        ]
        print(
            *(cells or ["ERROR".ljust(label_width + 7)]),
            printable(answer.path),
            sep="  ",
            flush=True,
        )


def predict(
    model: options.ModelFile,
    paths: options.Paths,
    top: Annotated[int, Option(min=1, metavar="K", help="Give the K most probable labels.")] = 1,
    json: options.Json = False,
    csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    include: options.Include = None,
    exclude: options.Exclude = None,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
) -> None:
    """Label pictures or clips.

    Files that cannot be read are marked, the rest are answered, and the exit status is then 1.
    """
    from covdesc._runtime.progress import log, track
    from covdesc.cli.output import stream_json, working
    from covdesc.data.items import item_at
    from covdesc.data.walking import Walker, expand
    from covdesc.models.storage import load_model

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

    with working(jobs, quiet, bars=not sys.stdout.isatty()):
        trained = load_model(model)
        files = expand(paths, trained.recipe.reader.kind, Walker(include or (), exclude or ()))
        answers = reported(
            track(trained.predictions(map(item_at, files)), "Predicting", len(files))
        )
        top = min(top, len(trained.classes))
        if json:
            stream_json(_record(answer, top) for answer in answers)
        elif csv:
            _print_csv(answers, top)
        else:
            _print_lines(answers, top, max(len(str(label)) for label in trained.summary.classes))
    raise Exit(int(failed))
