"""Plots of an evaluation."""

from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from covdesc.heads.calibration import balancing_weights
from covdesc.plot._canvas import LINE_COLOUR, Axes, axes_or_new, colours, plain, side_legend
from covdesc.tasks.classify.scores import Evaluation

_MAX_WITH_COUNTS, _MAX_IN_LEGEND = 20, 20


def _in_percent(ax: Axes, x: str, y: str) -> Axes:
    ax.set(xlabel=x, ylabel=y, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92")
    return ax


def confusion_matrix(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Draw the confusion matrix, in blue where it is right and red where it is wrong.

    Parameters
    ----------
    evaluation : Evaluation
        From `covdesc.evaluate`.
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
    >>> photographs = data.brick(), data.grass()
    >>> tiles = [p[:48, x : x + 48] for p in photographs for x in range(0, 480, 96)]
    >>> scores = covdesc.evaluate(covdesc.Dataset.of(tiles, ["brick"] * 5 + ["grass"] * 5))
    >>> ax = covdesc.plot.confusion_matrix(scores, ax=Figure().add_subplot())
    >>> [text.get_text() for text in ax.texts]
    ['5', '5']
    """
    ax, counts, names = axes_or_new(ax), evaluation.confusion, list(map(plain, evaluation.classes))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax.imshow(
        np.sqrt(shares) * (2 * np.eye(len(names)) - 1),
        cmap="RdBu",
        vmin=-1.2,
        vmax=1.2,
        interpolation="nearest",
    )
    size = 10 if len(names) <= _MAX_WITH_COUNTS else 7
    ax.set_xticks(range(len(names)), names, rotation=90 if len(names) > 3 else 0, fontsize=size)
    ax.set_yticks(range(len(names)), names, fontsize=size)
    ax.set(xlabel="Predicted", ylabel="True")
    for row, column in np.argwhere(counts) if len(names) <= _MAX_WITH_COUNTS else ():
        ink = "white" if shares[row, column] > 0.5 else "black"
        ax.text(column, row, counts[row, column], ha="center", va="center", color=ink, fontsize=9)
    return ax


def calibration(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Draw the reliability diagram, with classes weighted equally.

    Items are sorted by the probability of their predicted class into at most 10 bins of equal size.
    Each point is a bin's accuracy against its mean probability.

    Parameters
    ----------
    evaluation : Evaluation
        From `covdesc.evaluate`.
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
    >>> photographs = data.brick(), data.grass()
    >>> tiles = [p[:48, x : x + 48] for p in photographs for x in range(0, 480, 96)]
    >>> scores = covdesc.evaluate(covdesc.Dataset.of(tiles, ["brick"] * 5 + ["grass"] * 5))
    >>> ax = covdesc.plot.calibration(scores, ax=Figure().add_subplot())
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('Predicted probability', 'Observed accuracy')
    """
    ax = axes_or_new(ax)
    confidence = evaluation.probabilities.max(axis=1)
    weights = balancing_weights(evaluation.truth)
    bins = np.array_split(np.argsort(confidence), np.clip(len(confidence) // 30, 1, 10))
    points = [
        [np.average(v[b], weights=weights[b]) for v in (confidence, evaluation.correct)]
        for b in bins
    ]
    ax.plot([0, 1], [0, 1], color="0.6", linestyle="--", label="Perfect")
    ax.plot(
        *np.transpose(points), "o-", color=LINE_COLOUR, label=f"Bins of about {len(bins[0])} items"
    )
    ax.legend(frameon=False, loc="lower right")
    return _in_percent(ax, "Predicted probability", "Observed accuracy")


def data_map(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Draw a t-SNE embedding of the items, coloured by class, with mistakes ringed.

    Parameters
    ----------
    evaluation : Evaluation
        From `covdesc.evaluate`.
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
    >>> photographs = data.brick(), data.grass()
    >>> tiles = [p[:48, x : x + 48] for p in photographs for x in range(0, 480, 96)]
    >>> scores = covdesc.evaluate(covdesc.Dataset.of(tiles, ["brick"] * 5 + ["grass"] * 5))
    >>> ax = covdesc.plot.data_map(scores, ax=Figure().add_subplot())
    >>> ax.collections[0].get_offsets().shape
    (10, 2)
    """
    ax, (rows, coordinates) = axes_or_new(ax), evaluation.layout
    truth, shades = evaluation.truth[rows], colours(len(evaluation.classes))
    size = np.clip(8000 / len(rows), 8, 50)
    ax.scatter(*coordinates.T, c=shades[truth], s=size, linewidths=0)
    ax.scatter(
        *coordinates[~evaluation.correct[rows]].T,
        s=1.6 * size,
        facecolors="none",
        edgecolors="black",
        linewidths=0.6,
    )
    if len(shades) <= _MAX_IN_LEGEND:
        side_legend(ax, list(map(plain, evaluation.classes)), shades)
    else:
        for k in np.unique(truth):
            ax.text(
                *np.median(coordinates[truth == k], axis=0),
                plain(evaluation.classes[k]),
                fontsize=7,
                va="bottom",
            )
    ax.set(xticks=[], yticks=[])
    return ax


def tradeoff(evaluation: Evaluation, *, good: Any = None, ax: Axes | None = None) -> Axes:
    """Draw missed defects against false rejects, over all thresholds.

    Parameters
    ----------
    evaluation : Evaluation
        From `covdesc.evaluate`.
    good : label, optional
        The class that passes. By default, the evaluation's.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on new axes.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    InputError
        Unless both good and defective items were scored.

    Examples
    --------
    >>> import covdesc
    >>> from matplotlib.figure import Figure
    >>> from skimage import data
    >>> photographs = data.brick(), data.grass()
    >>> tiles = [p[:48, x : x + 48] for p in photographs for x in range(0, 480, 96)]
    >>> scores = covdesc.evaluate(covdesc.Dataset.of(tiles, ["brick"] * 5 + ["grass"] * 5))
    >>> ax = covdesc.plot.tradeoff(scores, good="brick", ax=Figure().add_subplot())
    >>> ax.get_xlabel()
    'False rejects: brick that fails'
    """
    ax, curve = axes_or_new(ax), evaluation.tradeoff(good)
    ax.step(curve.false_rejects, curve.misses, where="post", color=LINE_COLOUR)
    if str(evaluation.good) == str(curve.good) and evaluation.missed and evaluation.false_rejects:
        missed, rejected = evaluation.missed.rate, evaluation.false_rejects.rate
        label = f"The model's threshold:\n{missed:.1%} missed, {rejected:.1%} rejected"
        ax.plot(rejected, missed, "o", color="#c0392b", label=label)
        ax.legend(loc="upper right")
    _in_percent(
        ax, f"False rejects: {plain(curve.good)} that fails", "Missed defects: others that pass"
    )
    top = max(0.1, 1.3 * float(curve.misses.max()))
    ax.set(ylim=(-0.02 * top, top), aspect="auto")
    return ax
