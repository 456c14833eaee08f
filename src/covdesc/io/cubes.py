"""Users' own channels: multispectral or depth arrays, or the output of a user's function."""

import hashlib
import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from msgspec.structs import replace

from covdesc._errors import InputError, MediaError
from covdesc._stage import Migration, adding, setting
from covdesc._types import Floats
from covdesc.io.decoding import decode_channels
from covdesc.io.levels import Bits
from covdesc.io.pictures import (
    PictureFiles,
    Pictures,
    as_array,
    check_numbers,
    digest_of,
    thumbnail_of,
)
from covdesc.io.pixels import MAX_CHANNELS, check_size
from covdesc.io.reader import ItemInfo
from covdesc.io.resizing import rescale
from covdesc.io.sources import Source, is_path, suffix_of

_PerChannel = tuple[Annotated[float, setting("", -1e30, 1e30)], ...]


def identity_of(function: Any) -> str:
    """Identify a function in a model file, by its name and, if known, its source's digest."""
    name = getattr(function, "__name__", type(function).__name__)
    with suppress(OSError, TypeError):
        return f"{name} {hashlib.sha256(inspect.getsource(function).encode()).hexdigest()[:16]}"
    return name


class Cubes(PictureFiles, frozen=True):
    """Arrays or .npy files of shape (height, width, channels), in any units; pictures give RGB."""

    gives: ClassVar[str] = "channels"
    migrations: ClassVar[Mapping[int, Migration]] = {
        1: adding(bits=None, guess_bits=True, black=None, white=None, page=None)
    }
    portable: ClassVar[tuple[str, ...]] = (*PictureFiles.portable, "function")

    bits: Bits | None = 16
    function: Annotated[Any, setting("Python only: computes channels from each array")] = None
    centres: (
        Annotated[_PerChannel, setting("subtracted from each channel", count=MAX_CHANNELS)] | None
    ) = None
    spreads: (
        Annotated[_PerChannel, setting("each channel is divided by this", count=MAX_CHANNELS)]
        | None
    ) = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (callable(self.function) or isinstance(self.function, str | None)):
            raise InputError("the setting function must be a Python function")
        if self.spreads and not (
            min(self.spreads) > 0 and len(self.spreads) == len(self.centres or ())
        ):
            raise InputError("spreads must be above 0, and as many as centres")

    def saved(self) -> dict[str, Any]:
        return super().saved() | {
            "function": identity_of(self.function) if callable(self.function) else self.function
        }

    def updated(self, changes: dict[str, Any]) -> Self:
        changed, function = super().updated(changes), self.saved()["function"]
        if changed.saved()["function"] != function:
            raise InputError(f"the model was trained with another function: {function}")
        return changed

    @property
    def cacheable(self) -> bool:
        return self.function is None

    @cached_property
    def _pictures(self) -> Pictures:
        shared = {name: getattr(self, name) for name in PictureFiles.__struct_fields__}
        return replace(Pictures(**shared), max_side=0)

    def _raw(self, source: Source) -> Floats:
        if isinstance(source, np.ndarray) or (is_path(source) and suffix_of(str(source)) == ".npy"):
            cube = as_array(source)[0]
        elif (stack := decode_channels(source, self.page)) is not None:
            cube = stack
        else:
            cube = self._pictures.read(source)
        if isinstance(self.function, str):
            raise InputError(
                f"the model needs its function ({self.function}): "
                "covdesc.load(path, settings={'function': ...})"
            )
        cube = np.asarray(self.function(cube)) if self.function else cube
        cube = cube[..., None] if cube.ndim == 2 else cube
        if cube.ndim != 3 or cube.shape[2] > MAX_CHANNELS:
            raise MediaError(
                f"has the shape {cube.shape}, not (height, width, at most {MAX_CHANNELS} channels)"
            )
        check_size(*cube.shape[:2])
        check_numbers(cube)
        return rescale(cube, self.reduction(cube.shape))

    def read(self, source: Source) -> Floats:
        cube = self._raw(source)
        if not (self.centres and self.spreads):
            return cube
        if cube.shape[2] != len(self.centres):
            raise MediaError(
                f"has {cube.shape[2]} channels, not {len(self.centres)}; they go on the last axis"
            )
        cube -= np.array(self.centres, np.float32)
        cube /= np.array(self.spreads, np.float32)
        return cube

    def preview(self, source: Source) -> Floats:
        cube = self.read(source)
        return np.asarray(0.5 + cube[..., np.linspace(0, cube.shape[2] - 1, 3, dtype=int)] / 5)

    def inspect(self, source: Source) -> ItemInfo:
        cube = self._raw(source)
        mean = cube.mean(axis=(0, 1), dtype=np.float64)
        variance = cube.var(axis=(0, 1), dtype=np.float64)
        thumbnail, _ = thumbnail_of(cube - cube.min(axis=(0, 1)))
        return ItemInfo(
            digest_of(cube), thumbnail, cube.shape[:2], {"mean": mean, "variance": variance}
        )

    def resolve(self, infos: Sequence[ItemInfo]) -> Self:
        if len(counts := sorted({info.statistics["mean"].size for info in infos})) > 1:
            raise InputError(
                f"items have {counts[0]} to {counts[-1]} channels, which go on the last axis"
            )
        if self.spreads:
            return self
        means, variances = (
            np.array([info.statistics[name] for info in infos]) for name in ("mean", "variance")
        )
        spreads = np.sqrt(variances.mean(axis=0) + means.var(axis=0))
        return replace(
            self,
            centres=tuple(means.mean(axis=0).tolist()),
            spreads=tuple(np.where(spreads > 0, spreads, 1).tolist()),
        )
