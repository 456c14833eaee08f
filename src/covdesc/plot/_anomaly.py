"""Heat maps, and the part of a report that shows an anomaly detector's worst pictures."""

from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize

from covdesc.io.resizing import rescale
from covdesc.plot._canvas import (
    LINE_COLOUR,
    Axes,
    axes_or_new,
    data_url,
    jpeg_url,
    new_figure,
    rendered,
)
from covdesc.tasks.anomaly.heat_map import HEAT_COLOURS, HEAT_STOPS, HeatMap
from covdesc.tasks.anomaly.scores import AnomalyScores, Example

_MAX_SIDE = 2400
_OUTLINE, _DEFECT_COLOUR = (0, 1, 0.4), "#d9480f"


def heat_map(found: HeatMap, *, ax: Axes | None = None) -> Axes:
    """Draw a picture under its heat map and boxes, with a colour bar that marks the threshold.

    Parameters
    ----------
    found : HeatMap
        From `AnomalyDetector.explain`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on new axes.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import covdesc
    >>> from matplotlib.figure import Figure
    >>> from skimage import data
    >>> tiles = [data.gravel()[y : y + 128, :128] for y in range(0, 512, 128)]
    >>> found = covdesc.AnomalyDetector().fit(tiles).explain(tiles[0])
    >>> covdesc.plot.heat_map(found, ax=Figure().add_subplot()).get_title()[:4]
    'Pass'
    """
    ax, verdict, (height, width) = axes_or_new(ax), found.verdict, found.raster.shape
    shown = rescale(found.overlay(), min(1, _MAX_SIDE / max(height, width)), 1 / 255)
    ax.imshow(shown.clip(0, 1), extent=(0, width, height, 0))
    ax.set_axis_off()
    ax.set_title(
        f"{'Pass' if verdict.passed else f'Fail ({verdict.reason})'}, score {verdict.score:.1f}"
    )
    stops = list(zip(HEAT_STOPS, np.divide(HEAT_COLOURS, 255), strict=True))
    scale = ScalarMappable(
        Normalize(*found.rule.heat_range), LinearSegmentedColormap.from_list("heat", stops)
    )
    bar = ax.figure.colorbar(
        scale, ax=ax, shrink=0.8, extend="both", label="Score (the line is the threshold)"
    )
    bar.ax.axhline(found.rule.threshold, color="black")
    return ax


def _histogram(scores: AnomalyScores) -> str:
    figure = new_figure(8, 2.6)
    ax: Axes = figure.add_subplot()
    edges = np.histogram_bin_edges(np.r_[scores.scores, scores.threshold], 50)
    for name, rows, colour in (
        ("Good", ~scores.defective, LINE_COLOUR),
        ("Defective", scores.defective, _DEFECT_COLOUR),
    ):
        if rows.any():
            ax.hist(scores.scores[rows], edges, color=colour, alpha=0.65, label=name)
    ax.axvline(scores.threshold, color="black", linestyle="--", label="Threshold")
    ax.set(xlabel="Score", ylabel="Pictures")
    ax.yaxis.get_major_locator().set_params(integer=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    return data_url("svg+xml", rendered(figure, "svg"))


def _panels(example: Example) -> dict[str, str]:
    from scipy.ndimage import binary_dilation

    picture, caption = example.picture.copy(), "Picture"
    if example.mask is not None:
        # The outline stands off, so that it does not hide a thin defect.
        gap = 2 + max(example.mask.shape) // 300
        near, far = (binary_dilation(example.mask, iterations=n) for n in (gap, gap + gap // 2 + 1))
        picture[far & ~near], caption = _OUTLINE, "Picture, with the true defect"
    panels = {caption: picture, "Heat map": example.overlay}
    for pair in example.patches:
        named = zip(("Worst spot", "Nearest good patch"), pair, strict=True)
        panels |= {n: p.repeat(3 // p.shape[2], axis=2) / 255 for n, p in named if p is not None}
    return {caption: jpeg_url(panel) for caption, panel in panels.items()}


def anomaly_content(scores: AnomalyScores) -> dict[str, Any]:
    examples = {side: [(one, _panels(one)) for one in own] for side, own in scores.examples.items()}
    return {"summary": scores.summary(), "histogram": _histogram(scores), "examples": examples}
