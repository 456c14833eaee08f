"""One self-contained HTML page about an evaluation."""

from jinja2 import Environment, PackageLoader

from covdesc._runtime.files import OutputKind, PathLike, has_mark, replacing
from covdesc._words import percent, shown
from covdesc.plot._anomaly import anomaly_content
from covdesc.plot._classification import classification_content
from covdesc.plot._segmentation import segmentation_content
from covdesc.tasks.anomaly.scores import AnomalyScores
from covdesc.tasks.classify.scores import Evaluation
from covdesc.tasks.segment.scores import SegmentationScores

REPORT = OutputKind(
    "report", (".html", ".htm", ""), lambda path: has_mark(path, b"<title>covdesc:")
)


def write_report(
    evaluation: Evaluation | SegmentationScores | AnomalyScores,
    path: PathLike,
    *,
    force: bool = False,
) -> None:
    """Write the self-contained HTML page of ``covdesc evaluate --report``.

    Parameters
    ----------
    evaluation : Evaluation, SegmentationScores or AnomalyScores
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
    if isinstance(evaluation, Evaluation):
        name = "classification"
        content = classification_content(evaluation)
        settings = evaluation.settings
    elif isinstance(evaluation, AnomalyScores):
        name, content = "anomaly", anomaly_content(evaluation)
        settings = evaluation.model.recipe.settings()
    else:
        name, content = "segmentation", segmentation_content(evaluation)
        settings = evaluation.model.recipe.settings()
    environment = Environment(loader=PackageLoader("covdesc", "plot"), autoescape=True)
    environment.filters["percent"] = percent
    page = environment.get_template(f"{name}.html.jinja").render(
        scores=evaluation,
        settings={key: shown(value) for key, value in settings.items()},
        **content,
    )
    with replacing(path, REPORT, force) as file:
        file.write(page.encode(errors="backslashreplace"))
