"""Axes, colours, labels and saving."""

import base64
import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image

from covdesc._runtime.files import OutputKind, PathLike, has_mark, replacing
from covdesc._types import Floats
from covdesc.tasks.maps.palette import palette

type Axes = Any

LINE_COLOUR = "#1f5fa8"
_FORMATS = (".png", ".jpg", ".jpeg", ".svg", ".pdf")
_MAX_LABEL_LENGTH = 28


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def new_figure(width: float, height: float) -> Figure:
    """A figure that needs no display and is not registered with pyplot."""
    return Figure((width, height), layout="constrained")


def colours(count: int) -> Floats:
    """Up to 20 distinct colours as RGBA, which then repeat."""
    return np.column_stack([palette(count) / 255, np.ones(count)])


def plain(label: object) -> str:
    """Shorten a label, and escape it so that Matplotlib does not parse it as mathtext."""
    text = "".join(c if c.isprintable() else "?" for c in str(label))
    short = text if len(text) <= _MAX_LABEL_LENGTH else text[: _MAX_LABEL_LENGTH - 1] + "…"
    return short.replace("$", r"\$")


def side_legend(ax: Axes, labels: Sequence[str], shades: Floats) -> None:
    handles = [Patch(color=tuple(shade)) for shade in shades]
    ax.legend(
        handles,
        labels,
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        frameon=False,
        borderaxespad=0,
        ncols=1 + len(labels) // 25,
    )


def rendered(figure: Figure, file_format: str, **options: Any) -> bytes:
    """Encode a figure. In SVG, text stays text, so that the viewer's fonts supply any script."""
    out = io.BytesIO()
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(out, format=file_format, dpi=130, bbox_inches="tight", **options)
    return out.getvalue()


def data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def jpeg_url(picture: Floats) -> str:
    out = io.BytesIO()
    Image.fromarray(np.rint(picture.clip(0, 1) * 255).astype(np.uint8)).save(
        out, "JPEG", quality=85
    )
    return data_url("jpeg", out.getvalue())


DETECTIONS = OutputKind(
    "drawing of detections", _FORMATS, lambda path: has_mark(path, b"covdesc drawing of detections")
)


def save(figure: Figure, path: PathLike, kind: OutputKind, force: bool) -> None:
    """Write a figure, marked in its metadata so that a later run may replace it."""
    file_format, mark = Path(path).suffix[1:].lower(), f"covdesc {kind.name}"
    is_jpeg = file_format in ("jpg", "jpeg")
    options = {"pil_kwargs": {"comment": mark}} if is_jpeg else {"metadata": {"Creator": mark}}
    with replacing(path, kind, force) as file:
        file.write(rendered(figure, file_format, **options))
