"""Recognise materials, textures, objects and moving textures from covariance descriptors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from covdesc._errors import (
    ConvergenceWarning,
    CovdescError,
    InputError,
    MatrixError,
    MediaError,
    ModelFileError,
    OutputError,
)

if TYPE_CHECKING:
    from covdesc import spd
    from covdesc._runtime.pool import limit_threads
    from covdesc._runtime.progress import show_progress

__version__ = "0.1.0"

__all__ = [
    "ConvergenceWarning",
    "CovdescError",
    "InputError",
    "MatrixError",
    "MediaError",
    "ModelFileError",
    "OutputError",
    "limit_threads",
    "show_progress",
    "spd",
]

# Imported on first use, so that a command pays only for what it runs.
_SUBMODULES = {"spd"}
_HOMES = {
    "limit_threads": "_runtime.pool",
    "show_progress": "_runtime.progress",
}


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"covdesc.{name}")
    if name in _HOMES:
        return getattr(import_module(f"covdesc.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'covdesc' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
