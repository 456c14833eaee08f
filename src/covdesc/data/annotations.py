"""What a picture's pixels can be labelled by, and what reading any such annotation gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from covdesc.data.pixel_labels import PixelLabels
from covdesc.io.rasters import Raster

type Colour = tuple[int, int, int]
type Value = int | str | Colour | None
"""A number or grey level, a class's name, a colour, or None where nothing is painted."""

type Coverage = Literal["full", "strokes", "unknown", "as given"]
"""Whether the ground is a class or unlabelled. "as given" is "full" unless it is transparent."""


@dataclass(frozen=True)
class Painting:
    """One picture's annotation, before the classes of the whole set are known."""

    values: list[Value]
    labels: PixelLabels
    """Indices into `values`."""
    coverage: Coverage
    approximate: bool = False
    """Whether compression may have shifted the values."""
    palette: dict[Value, int] = field(default_factory=dict)
    """Each value's index in the file, if that has a palette."""


class Annotation(Protocol):
    def paths(self) -> list[Path]:
        """The files that it comes from."""

    def read(self, shape: tuple[int, ...], picture: Callable[[], Raster]) -> Painting:
        """Faults are `MediaError`s that go on from the picture's name."""
