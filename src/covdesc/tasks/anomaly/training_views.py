"""How the training pictures are seen: tone, registration, and copies of a few pictures."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.pool import imap
from covdesc._types import Floats, Ints
from covdesc.data.index import DatasetIndex
from covdesc.extraction.recipe import Recipe
from covdesc.features.filters import blurred
from covdesc.features.octaves import MAX_CHANNELS, Exposed, ImagePyramid, Tone
from covdesc.io.rasters import Raster, Rasters
from covdesc.regions.registration import Reference, reduced
from covdesc.tasks.anomaly.views import LEAST_SIDE, Layer, View, Viewer

COPIES = 4
_SHIFTS = (0, 0), (1, -1), (-1, 0), (0, 1)
_CROP = 0.8
_KEPT_BYTES, _BYTES_PER_PIXEL = 1 << 28, 40
"""Pictures' features are kept between passes up to this size, and others are computed again."""
_KEPT_TOKENS = 256
"""A backbone's tokens are small and dear, so those of so many pictures are kept in any case."""
_REGISTRATION_TRIALS = 6
_PART_SHARE = 0.5
"""A lone picture shows a part, not a surface, if broad shapes make this share of its variance."""


def _read(recipe: Recipe, index: DatasetIndex, row: int) -> Raster:
    with index.items[row].named_in_errors():
        raster: Raster = recipe.reader.read(index.items[row].source)
    return raster


@dataclass
class TrainingViews:
    viewer: Viewer
    index: DatasetIndex
    copies: int = 0
    """So many of the first rows repeat a few pictures, which are seen in `COPIES` ways."""
    _kept: dict[int, View] = field(default_factory=dict)
    _small_layers: dict[int, dict[Layer, Floats]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        pixels = np.cumsum([math.prod(info.shape) for info in self.index.infos])
        self._count = np.searchsorted(pixels * _BYTES_PER_PIXEL, _KEPT_BYTES)

    def raster(self, row: int) -> Raster:
        return _read(self.viewer.recipe, self.index, row)

    def _copy(self, raster: Raster, k: int, keep: bool) -> View:
        """A part moves by a pixel. A surface is cropped at a corner, so that positions change."""
        viewer = self.viewer
        if viewer.reference:
            picture = Exposed.of(raster, viewer.tone)
            picture = replace(picture, shift=_SHIFTS[k], backdrop=viewer.reference.values)
            return View(viewer, ImagePyramid(picture, viewer.octaves[-1]), keep)
        lengths = (max(LEAST_SIDE, int(_CROP * side)) for side in raster.shape)
        rows, columns = (
            np.s_[-n:] if far else np.s_[:n] for n, far in zip(lengths, divmod(k, 2), strict=True)
        )
        return viewer.view(Raster(raster.pixels[rows, columns], raster.levels), keep)

    def __call__(self, row: int) -> View:
        if (view := self._kept.get(row)) is None:
            raster, keep = self.raster(row), bool(row < self._count)
            with self.index.items[row].named_in_errors():
                view = (
                    self._copy(raster, row % COPIES, keep)
                    if row < self.copies
                    else self.viewer.view(raster, keep)
                )
            if row < _KEPT_TOKENS:
                view = replace(view, small_layers=self._small_layers.setdefault(row, {}))
            self._kept.update({row: view} if keep else {})
        return view


def _shows_a_part(values: Floats) -> bool:
    """A slope of the lighting does not count as a shape."""
    side = math.sqrt(values[..., 0].size)
    detail = values - blurred(values, side / 6)
    return bool(blurred(detail, side / 40).var() > _PART_SHARE * detail.var())


def by_typicality(index: DatasetIndex, rows: Ints) -> Ints:
    """The pictures whose thumbnails are nearest to the median come first."""
    thumbnails = np.array([index.infos[row].thumbnail for row in rows], np.float32)
    gaps = abs(thumbnails - np.median(thumbnails, axis=0)).mean(axis=(1, 2))
    return np.asarray(rows[np.argsort(gaps, kind="stable")])


def fit_viewer(recipe: Recipe, index: DatasetIndex, typical: Ints) -> Viewer:
    """Pictures are registered to the most typical one, unless the others do not match it."""
    side = math.sqrt(math.prod(index[typical].typical_shape()))
    branches = {kind: features.resolve(side) for kind, features in recipe.branches.items()}
    recipe = replace(recipe, reader=recipe.reader.resolve(index.infos), branches=branches)
    channels = max(index.infos[row].statistics["channels"].item() for row in typical)
    if channels > MAX_CHANNELS:
        raise InputError(f"the pictures have {channels} channels, and the limit is {MAX_CHANNELS}")
    trials = typical[: 1 + _REGISTRATION_TRIALS].tolist()
    is_raw = isinstance(recipe.reader, Rasters) and recipe.reader.raw
    samples = [_read(recipe, index, row).overview() for row in trials if is_raw]
    tone = Tone.of(channels, samples)

    def small(row: int) -> Floats:
        raster = _read(recipe, index, row)
        with index.items[row].named_in_errors():
            return reduced(Exposed.of(raster, tone))

    first, *others = imap(small, trials)
    reference = Reference(first)
    matches = sum(reference.shift(values) is not None for values in others)
    aligned = 2 * matches >= len(others) if others else _shows_a_part(first)
    return Viewer(recipe, tone, reference if aligned else None)
