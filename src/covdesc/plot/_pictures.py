"""Plots over a picture."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import patheffects
from matplotlib.patches import Rectangle

from covdesc._types import Floats
from covdesc.io.pictures import LUMA, read_image
from covdesc.io.resizing import nearest, rescale
from covdesc.io.sources import Source
from covdesc.plot._canvas import Axes, axes_or_new, plain, side_legend
from covdesc.tasks.detect.detector import Detection, Detector
from covdesc.tasks.maps.images import tinted
from covdesc.tasks.maps.label_map import LabelMap

_MAX_SIDE = 1600
_MAX_LABELS = 20
_DARK = 0.25


def _show(ax: Axes, picture: Floats) -> None:
    """Draw a picture in its original pixel coordinates."""
    extent = (0, picture.shape[1], picture.shape[0], 0)
    ax.imshow(rescale(picture, min(1, _MAX_SIDE / max(picture.shape))).clip(0, 1), extent=extent)
    ax.set_axis_off()


def detections(
    scene: Source,
    found: Sequence[Detection],
    *,
    settings: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a scene with a box and a distance for each match. The best is green.

    Parameters
    ----------
    scene : path, PIL.Image.Image or ndarray
        The picture that was searched.
    found : sequence of Detection
        Its matches, the best first.
    settings : dict, optional
        As for `covdesc.read_image`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on new axes.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    MediaError
        If the scene cannot be read.

    Examples
    --------
    >>> import covdesc
    >>> from matplotlib.figure import Figure
    >>> from skimage import data
    >>> scene = data.camera()
    >>> found = covdesc.detect(scene[80:170, 180:270], scene, top=2, scales=[1])
    >>> ax = covdesc.plot.detections(scene, found, ax=Figure().add_subplot())
    >>> len(ax.patches)
    2
    """
    ax, outline = axes_or_new(ax), [patheffects.withStroke(linewidth=3, foreground="black")]
    picture = read_image(scene, settings=settings)
    # Stretch a dark picture, or 12-bit data in a 16-bit file would look black.
    _show(ax, picture / peak if 0 < (peak := picture.max()) < _DARK else picture)
    for rank, match in enumerate(found):
        style: dict[str, Any] = {"color": "#ffd23f" if rank else "#3dff74", "path_effects": outline}
        ax.add_patch(
            Rectangle(
                (match.x, match.y), match.width, match.height, fill=False, linewidth=1.5, **style
            )
        )
        if rank < _MAX_LABELS:
            ax.annotate(
                f"{match.distance:.2f}",
                (match.x, match.y),
                (0, 3),
                textcoords="offset points",
                fontsize=9,
                **style,
            )
    return ax


def distance_map(
    detector: Detector, scene: Source, *, match: Detection | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the template's distance to the window around each point of a scene.

    Parameters
    ----------
    detector : Detector
        The detector whose template is compared.
    scene : path, PIL.Image.Image or ndarray
        The picture to search.
    match : Detection, optional
        Use windows of its size. By default, of the template's.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on new axes.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    InputError
        If the scene is unreadable, or smaller than the template at every scale.

    Examples
    --------
    >>> import covdesc
    >>> from matplotlib.figure import Figure
    >>> from skimage import data
    >>> scene = data.camera()[::4, ::4]
    >>> detector = covdesc.Detector(scene, box=(45, 20, 24, 24))
    >>> ax = covdesc.plot.distance_map(detector, scene, ax=Figure().add_subplot())
    >>> ax.images[0].get_array().shape
    (128, 128)
    """
    ax, (height, width, _) = axes_or_new(ax), detector.read(scene).shape
    distances = detector.distance_map(scene, match=match)
    image = ax.imshow(distances, cmap="magma_r", extent=(0, width, height, 0))
    ax.set(xticks=[], yticks=[], facecolor="0.85")
    ax.figure.colorbar(
        image, cax=ax.inset_axes([1.02, 0, 0.03, 1]), label="Distance of the whole window"
    )
    return ax


def label_map(found: LabelMap, *, ax: Axes | None = None) -> Axes:
    """Overlay a label map on its picture in grey, with each class's area fraction.

    Parameters
    ----------
    found : LabelMap
        From `covdesc.Segmenter.map` or `covdesc.Classifier.map`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on new axes.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import covdesc
    >>> import numpy as np
    >>> from matplotlib.figure import Figure
    >>> from skimage import data
    >>> photographs = data.brick(), data.grass()
    >>> tiles = [p[:96, x : x + 96] for p in photographs for x in range(0, 480, 96)]
    >>> model = covdesc.Classifier().fit(tiles, ["brick"] * 5 + ["grass"] * 5)
    >>> found = model.map(np.hstack([p[-128:, :128] for p in photographs]))
    >>> ax = covdesc.plot.label_map(found, ax=Figure().add_subplot())
    >>> sorted(text.get_text().split()[0] for text in ax.get_legend().get_texts())
    ['brick', 'grass']
    """
    ax, shares = axes_or_new(ax), found.shares()
    grey, (height, width) = found.raster.preview(_MAX_SIDE) @ LUMA, found.labels.shape
    colours, labels = found.colours, nearest(found.labels, *grey.shape)
    overlay = tinted(np.rint(grey.clip(0, 1) * 255).astype(np.uint8), labels, colours)
    ax.imshow(overlay, extent=(0, width, height, 0))
    ax.set_axis_off()
    present = [found.classes.tolist().index(label) for label in shares]
    side_legend(
        ax,
        [f"{plain(label)} ({share:.0%})" for label, share in shares.items()],
        colours[present] / 255,
    )
    return ax
