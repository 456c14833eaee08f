"""One self-contained HTML page about an evaluation."""

import base64
import io
from collections.abc import Callable
from importlib import resources
from typing import Any

import numpy as np
from jinja2 import Environment
from PIL import Image

from covdesc._errors import MediaError
from covdesc._runtime.files import OutputKind, PathLike, has_mark, replacing
from covdesc._words import percent, shown
from covdesc.io.resizing import rescale
from covdesc.plot import _scores
from covdesc.plot._canvas import new_figure, rendered
from covdesc.tasks.classify.scores import Evaluation

REPORT = OutputKind(
    "report", (".html", ".htm", ""), lambda path: has_mark(path, b"<title>covdesc:")
)
_CARDS, _MISS_CARDS = 12, 60
_THUMBNAIL = 300


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _thumbnail(scores: Evaluation, row: int) -> str | None:
    try:
        picture = scores.model.recipe.reader.preview(scores.items[row].source)
    except MediaError:
        return None
    small, out = rescale(picture, min(1, _THUMBNAIL / max(picture.shape))), io.BytesIO()
    Image.fromarray(np.rint(small.clip(0, 1) * 255).astype(np.uint8)).save(out, "JPEG", quality=85)
    return _data_url("jpeg", out.getvalue())


def _card(scores: Evaluation, row: int) -> dict[str, Any]:
    return scores.result(row) | {
        "name": scores.items[row].name,
        "thumbnail": _thumbnail(scores, row),
    }


def write_report(evaluation: Evaluation, path: PathLike, *, force: bool = False) -> None:
    """Write the self-contained HTML page of ``covdesc evaluate --report``.

    Parameters
    ----------
    evaluation : Evaluation
        From `covdesc.evaluate`.
    path : path
        An .html file.
    force : bool, default False
        Whether to replace a file that is not an earlier output of this kind.

    Raises
    ------
    OutputError
        If the file cannot be written, or would replace another kind of file.

    Examples
    --------
    >>> import covdesc
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from skimage import data
    >>> photographs = data.brick(), data.grass()
    >>> tiles = [p[:48, x : x + 48] for p in photographs for x in range(0, 480, 96)]
    >>> scores = covdesc.evaluate(covdesc.Dataset.of(tiles, ["brick"] * 5 + ["grass"] * 5))
    >>> with TemporaryDirectory() as folder:
    ...     covdesc.plot.write_report(scores, Path(folder, "report.html"))
    ...     "Balanced accuracy" in Path(folder, "report.html").read_text("utf-8")
    True
    """

    def drawn(draw: Callable[..., object], width: float, height: float) -> str:
        figure = new_figure(width, height)
        draw(evaluation, ax=figure.add_subplot())
        return _data_url("svg+xml", rendered(figure, "svg"))

    count, suspects = len(evaluation.classes), evaluation.suspects()[:_CARDS]
    side = float(np.clip(4 + count / 8, 4, 14))
    plots = {
        "confusion": drawn(_scores.confusion_matrix, side, side),
        "calibration": drawn(_scores.calibration, 4.6, 4.4),
        "embedding": drawn(_scores.data_map, *((6, 4.4) if count <= 20 else (11, 8))),
    }
    verdicts: dict[str, Any] = {}
    if evaluation.good is not None:
        verdicts = {
            "inspection": evaluation.summary()["inspection"],
            "passed": [_card(evaluation, row) for row in evaluation.passed_defects()[:_MISS_CARDS]],
            "failed": [_card(evaluation, row) for row in evaluation.failed_goods()[:_CARDS]],
        }
        if evaluation.missed and evaluation.false_rejects:
            plots["tradeoff"] = drawn(_scores.tradeoff, 6, 4)
    mistakes = [row for row in evaluation.mistakes() if row not in suspects][:_CARDS]
    environment = Environment(autoescape=True)
    environment.filters["percent"] = percent
    template = resources.files("covdesc.plot").joinpath("report.html.jinja").read_text("utf-8")
    page = environment.from_string(template).render(
        scores=evaluation,
        plots=plots,
        by_class=sorted(
            evaluation.by_class(), key=lambda row: (row["recall"] is None, row["recall"])
        ),
        suspects=[_card(evaluation, row) for row in suspects],
        mistakes=[_card(evaluation, row) for row in mistakes],
        settings={key: shown(value) for key, value in evaluation.settings.items()},
        **verdicts,
    )
    with replacing(path, REPORT, force) as file:
        file.write(page.encode(errors="backslashreplace"))
