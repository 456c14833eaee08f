"""The base of every pipeline stage: an immutable set of checked settings, with behaviour."""

from typing import Any, ClassVar, get_args

import numpy as np
from msgspec import Meta, Struct, structs

from covdesc._errors import InputError
from covdesc._types import Array, Arrays


class Stage(Struct, frozen=True, forbid_unknown_fields=True):
    version: ClassVar[int] = 1
    """Goes up when the same settings would give other results; model files record it."""
    portable: ClassVar[tuple[str, ...]] = ()
    """Settings that may be given again when a model is loaded."""

    def saved(self) -> dict[str, Any]:
        """The settings as a model file keeps them."""
        return structs.asdict(self)

    @property
    def cacheable(self) -> bool:
        """Whether the settings say all that there is to say about its results."""
        return True


def stored(arrays: Arrays, name: str, dtype: type, *shape: int | None) -> Array:
    """A learnt array, checked before any kernel trusts it. None in `shape` is any length."""
    array = arrays.get(name)
    if (
        array is None
        or array.dtype != dtype
        or array.ndim != len(shape)
        or any(
            wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
        )
        or not np.isfinite(array).all()
    ):
        raise InputError(f"its array {name!r} is missing or malformed")
    return array


def setting(
    description: str, low: float | None = None, high: float | None = None, count: int | None = None
) -> Any:
    """A setting's help text and range. Upper limits keep a model file from demanding the earth."""
    if count:
        return Meta(description=description, min_length=1, max_length=count)
    return Meta(description=description, ge=low, le=high)


def descriptions(stage: Stage) -> dict[str, str]:
    """The help text of each setting."""

    def text(kind: Any) -> str:
        annotated = get_args(kind)[0] if type(None) in get_args(kind) else kind
        return str(annotated.__metadata__[0].description)

    return {field.name: text(field.type) for field in structs.fields(stage)}
