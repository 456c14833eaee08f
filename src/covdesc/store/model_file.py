"""The model file: safetensors, with a JSON header and a checksum. Loading runs no code."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from covdesc import __version__
from covdesc._errors import InputError, ModelFileError
from covdesc._runtime.cache import digest_of_arrays
from covdesc._runtime.files import OutputKind, PathLike, has_mark, replacing
from covdesc._types import Arrays
from covdesc.extraction.catalogue import STAGES
from covdesc.extraction.recipe import Recipe, stage_class
from covdesc.store.migrations import FORMAT, migrate

MODEL = OutputKind("model", None, lambda path: has_mark(path, b'{"__metadata__":{"covdesc":'))
_OWNERS = ("encoder", "head", "data")


class _Format(msgspec.Struct):
    format: Annotated[int, msgspec.Meta(ge=1)]
    written_by: str


class _StoredStage(msgspec.Struct):
    role: str
    kind: str
    version: int
    settings: dict[str, Any]


class _Header(_Format):
    task: str
    recipe: str
    stages: list[_StoredStage]
    summary: dict[str, Any]


@dataclass(frozen=True)
class SavedModel:
    """What a model file holds, in the current format."""

    task: str
    recipe: Recipe
    arrays: dict[str, Arrays]
    """By their owner: what the "encoder" and the "head" learnt, and what the "data" were."""
    summary: dict[str, Any]
    """The task's own description of the model, as plain data."""
    format: int = FORMAT
    """The format that the file had."""


def _checksum(header: str, tensors: Arrays) -> str:
    return hashlib.sha256((header + digest_of_arrays(tensors)).encode()).hexdigest()


def write_model(model: SavedModel, path: PathLike, force: bool) -> None:
    stages = [
        _StoredStage(role, kind, stage.version, stage.saved())
        for role, kind, stage in model.recipe.stages()
    ]
    header = _Header(FORMAT, __version__, model.task, model.recipe.name, stages, model.summary)
    text = msgspec.json.encode(header).decode()
    # safetensors scrambles an array that is not C-contiguous.
    tensors = {
        f"{owner}/{name}": np.ascontiguousarray(array)
        for owner, arrays in model.arrays.items()
        for name, array in arrays.items()
    }
    # One entry, since the order of several would vary from run to run.
    metadata = {"covdesc": f"{_checksum(text, tensors)} {text}"}
    with replacing(path, MODEL, force) as file:
        file.write(safetensors.numpy.save(tensors, metadata))


def _newer(header: _Format) -> ModelFileError:
    return ModelFileError(
        f"was written by a newer covdesc ({header.written_by}); upgrade to open it"
    )


def _read(path: PathLike) -> tuple[str, Arrays]:
    if not Path(path).is_file():
        raise ModelFileError("is not a file" if Path(path).exists() else "does not exist")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            checksum, _, text = (file.metadata() or {}).get("covdesc", "").partition(" ")
            if not text:
                raise ModelFileError("is a safetensors file, but not a covdesc model")
            if (header := msgspec.json.decode(text, type=_Format)).format > FORMAT:
                raise _newer(header)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError, AttributeError, OSError) as error:
        raise ModelFileError(f"is cut off, or not a covdesc model ({error})") from error
    if checksum != _checksum(text, tensors):
        raise ModelFileError("is damaged or altered: its checksum does not match")
    return text, tensors


def _migrated(text: str, tensors: Arrays) -> _Header:
    header = msgspec.json.decode(text)
    try:
        migrate(header, tensors)
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError("its header is malformed") from error
    return msgspec.convert(header, _Header)


def _build(header: _Header, tensors: Arrays) -> SavedModel:
    stages = []
    for saved in header.stages:
        if saved.role not in STAGES:
            raise InputError("its stages are not those of a recipe")
        if saved.kind not in STAGES[saved.role] and header.written_by != __version__:
            raise _newer(header)
        stage = stage_class(saved.role, saved.kind)
        if saved.version > stage.version:
            raise _newer(header)
        stages.append((saved.role, stage.restored(saved.settings, saved.version)))
    arrays: dict[str, Arrays] = {owner: {} for owner in _OWNERS}
    for key, tensor in tensors.items():
        owner, _, name = key.partition("/")
        arrays.setdefault(owner, {})[name] = tensor
    recipe = Recipe.of(header.recipe, stages)
    return SavedModel(header.task, recipe, arrays, header.summary, header.format)


@contextmanager
def reading_model(path: PathLike) -> Iterator[SavedModel]:
    """A file's content. A fault that the block finds in it becomes a `ModelFileError` too."""
    try:
        text, tensors = _read(path)
        yield _build(_migrated(text, tensors), tensors)
    except ModelFileError as error:
        raise ModelFileError(f"{path} {error}") from error.__cause__
    except (InputError, msgspec.MsgspecError, RecursionError) as error:
        raise ModelFileError(f"{path} is not a valid model: {error}") from error
