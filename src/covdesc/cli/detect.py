"""`covdesc detect`."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Exit, Option

from covdesc.cli import options

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from covdesc import Detection, Detector

_MAX_DRAWN = 12


def _numbers(text: str | None, option: str) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.replace(",", " ").split()]
    except ValueError as error:
        raise BadParameter(f"{text!r} is not numbers between commas", param_hint=option) from error


def _figure(
    detector: Detector, results: list[tuple[Path, list[Detection]]], reading: dict[str, str]
) -> Figure:
    from covdesc import plot
    from covdesc.plot._canvas import new_figure, plain

    figure = new_figure(12, 4.4 * len(results))
    for (left, right), (scene, found) in zip(
        figure.subplots(len(results), 2, squeeze=False), results, strict=True
    ):
        plot.detections(scene, found, settings=reading, ax=left).set_title(
            plain(scene.name) + ("" if found else ": not found")
        )
        plot.distance_map(detector, scene, match=found[0] if found else None, ax=right)
    return figure


def detect(
    template: Annotated[Path, Argument(metavar="TEMPLATE", help="A picture of what to find.")],
    scenes: Annotated[
        list[Path], Argument(metavar="SCENE...", help="Pictures or folders to search.")
    ],
    box: Annotated[
        str | None,
        Option(metavar="X,Y,W,H", help="Cut the template from TEMPLATE, counting from 0."),
    ] = None,
    top: Annotated[
        int | None, Option(min=1, metavar="K", help="Report the best K matches, at any distance.")
    ] = None,
    threshold: Annotated[
        float | None, Option(min=0, metavar="D", help="Report all matches within this distance.")
    ] = None,
    scales: Annotated[
        str | None, Option(metavar="S,S,...", help="Scales to try; by default 9 from 0.57 to 1.75.")
    ] = None,
    stride: Annotated[
        int | None, Option(min=1, metavar="N", help="Pixels between windows.")
    ] = None,
    rerank: Annotated[bool, Option(help="Re-rank the best windows on five regions.")] = True,
    overlap: Annotated[
        float, Option(metavar="SHARE", help="Largest overlap of two matches, from 0 to 1.")
    ] = 0.3,
    channels: Annotated[str, Option(metavar="NAME", help="robust, tuzel or tsai.")] = "robust",
    draw: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the boxes beside a distance map.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="How to read files: page, bits, black or white."),
    ] = None,
    json: options.Json = False,
    force: options.Force = False,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
) -> None:
    """Find a template in scenes.

    Without --top or --threshold, it reports the matches within a default threshold, if any.
    """
    from covdesc import Detector, InputError, MediaError
    from covdesc._runtime.progress import log, track
    from covdesc.cli.output import printable, stream_json, working
    from covdesc.data.discovery import FileFinder, expand

    drawn: list[tuple[Path, list[Detection]]] = []
    failed, reading = False, options.parse_settings(settings)

    def records() -> Iterator[dict[str, Any]]:
        nonlocal failed
        for scene in track(files, "Searching", len(files)):
            try:
                found = detector.find(scene)
            except InputError as error:
                failed = True
                log.error("%s", error if isinstance(error, MediaError) else f"{scene}: {error}")
                continue
            if not found:
                log.info("%s: not found", scene)
            drawn.append((scene, found))
            yield from ({"path": str(scene), **asdict(match)} for match in found)

    with working(jobs, quiet, streams=True):
        files = expand(scenes, "picture", FileFinder())
        if draw:
            from covdesc._runtime.files import check_outputs
            from covdesc.plot._canvas import DETECTIONS, save

            check_outputs([(draw, DETECTIONS)], [template, *files], force)
        search: dict[str, Any] = {
            "threshold": threshold,
            "top": top,
            "stride": stride,
            "overlap": overlap,
        }
        search |= {"box": _numbers(box, "--box"), "scales": _numbers(scales, "--scales")}
        detector = Detector(template, rerank=rerank, channels=channels, settings=reading, **search)
        if json:
            stream_json(records())
        else:
            for r in records():
                place = f"x {r['x']:<5} y {r['y']:<5} {r['width']:>4}x{r['height']:<4}"
                print(f"{place}  distance {r['distance']:.3f}  {printable(r['path'])}", flush=True)
        if draw and drawn:
            if len(drawn) > _MAX_DRAWN:
                log.warning("Drawing only the first %d scenes", _MAX_DRAWN)
            save(_figure(detector, drawn[:_MAX_DRAWN], reading), draw, DETECTIONS, force)
    raise Exit(int(failed))
