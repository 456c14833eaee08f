"""Annotations that are drawn from coordinates: boxes, polygons and run lengths."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from covdesc._errors import MediaError
from covdesc._types import Array
from covdesc.data.annotations import Painting, Value
from covdesc.data.flat_colours import MAX_CLASSES
from covdesc.data.pixel_labels import PixelLabels
from covdesc.io.rasters import Raster


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    width: float
    height: float

    @property
    def area(self) -> float:
        return self.width * self.height

    def draw(self, canvas: Array, index: int) -> None:
        left, right = (max(0, round(x)) for x in (self.x, self.x + self.width))
        top, bottom = (max(0, round(y)) for y in (self.y, self.y + self.height))
        if not (inside := canvas[top:bottom, left:right]).size:
            raise MediaError(
                f"has a box at x={self.x:g}, y={self.y:g} of {self.width:g}x{self.height:g} that "
                f"holds none of its {canvas.shape[1]}x{canvas.shape[0]} pixels"
            )
        inside[:] = index


@dataclass(frozen=True)
class Polygon:
    corners: Array
    """Rows of (x, y), where a pixel's centre has coordinates that end in .5."""

    @property
    def area(self) -> float:
        x, y = self.corners.T
        return float(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)

    def draw(self, canvas: Array, index: int) -> None:
        """Fill the pixels whose centres lie inside, by the even-odd rule."""
        size = canvas.shape[::-1]
        left, top = np.floor(self.corners.min(axis=0)).clip(0, size).astype(int)
        right, bottom = np.ceil(self.corners.max(axis=0)).clip(0, size).astype(int)
        crossings = np.zeros((bottom - top, right - left + 1), bool)
        corners = self.corners - (left + 0.5, top + 0.5)
        for (x0, y0), (x1, y1) in zip(corners, np.roll(corners, 1, axis=0), strict=True):
            rows = np.arange(*np.ceil(sorted((y0, y1))).clip(0, len(crossings)).astype(int))
            if len(rows):
                columns = np.ceil(x0 + (rows - y0) * (x1 - x0) / (y1 - y0)).clip(0, right - left)
                crossings[rows, columns.astype(int)] ^= True
        canvas[top:bottom, left:right][np.logical_xor.accumulate(crossings, axis=1)[:, :-1]] = index


@dataclass(frozen=True)
class RunLengths:
    lengths: Sequence[int]
    """Down the columns, starting with a run outside the shape."""

    @property
    def area(self) -> float:
        return sum(self.lengths[1::2])

    def draw(self, canvas: Array, index: int) -> None:
        if sum(self.lengths) != canvas.size or min(self.lengths) < 0:
            raise MediaError("has a run-length mask that does not fit it")
        inside = np.repeat(np.arange(len(self.lengths)) % 2 == 1, self.lengths)
        canvas[inside.reshape(canvas.shape[::-1]).T] = index


Shape = Box | Polygon | RunLengths


@dataclass(frozen=True)
class Shapes:
    """Shapes with their classes' names. All around them is the background."""

    source: Path | None
    shapes: list[tuple[str, Shape]]
    size: tuple[int, int] | None = None
    """The height and width that the coordinates are for, if they are stated."""

    def paths(self) -> list[Path]:
        return [self.source] if self.source else []

    def read(self, shape: tuple[int, ...], picture: Callable[[], Raster]) -> Painting:
        if self.size and self.size != tuple(shape):
            raise MediaError(
                f"is {shape[1]}x{shape[0]} pixels, but {self.source} says "
                f"{self.size[1]}x{self.size[0]}"
            )
        values: list[Value] = [None, *dict.fromkeys(name for name, _ in self.shapes)]
        if len(values) > MAX_CLASSES:
            raise MediaError(f"has shapes of more than {MAX_CLASSES} classes, which is the limit")
        canvas = np.zeros(shape, np.uint8)
        # Small shapes go last, so that one inside another is kept.
        for name, one in sorted(self.shapes, key=lambda pair: -pair[1].area):
            one.draw(canvas, values.index(name))
        boxed = any(isinstance(one, Box) for _, one in self.shapes)
        return Painting(values, PixelLabels.of(canvas, boxed), "full")


NO_SHAPES = Shapes(None, [])
"""For a picture with no marked pixels, among others that have some."""
