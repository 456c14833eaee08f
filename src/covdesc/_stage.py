"""The base of every pipeline stage: an immutable set of checked settings, with behaviour."""

import os
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, get_args

import msgspec
import numpy as np
from msgspec import Meta, Struct, structs

from covdesc._errors import InputError
from covdesc._types import Array, Arrays

AUTO = "auto"

type Migration = Callable[[dict[str, Any]], dict[str, Any]]
"""From a stage's saved settings to those that give the same results in its next version."""


def adding(**old_values: Any) -> Migration:
    """The migration to a version with new settings, given the values that they had in effect."""
    return lambda settings: settings | old_values


class Stage(Struct, frozen=True, forbid_unknown_fields=True):
    version: ClassVar[int] = 1
    """Goes up when a setting is added or would give other results; model files record it."""
    migrations: ClassVar[Mapping[int, Migration]] = {}
    """By the version that each starts from."""
    portable: ClassVar[tuple[str, ...]] = ()
    """Settings that may be given again when a model is loaded."""
    dense: ClassVar[bool] = False
    """Whether it works towards an answer for each pixel, and not one for the item."""
    one_class: ClassVar[bool] = False
    """Whether it belongs to anomaly detection, whose stages join no others but a reader."""

    @classmethod
    def restored(cls, settings: dict[str, Any], version: int) -> Self:
        """The stage that gives the results which these settings gave in an earlier version."""
        for step in range(version, cls.version):
            if step not in cls.migrations:
                raise InputError(f"there is no migration from version {step} of {cls.__name__}")
            settings = cls.migrations[step](settings)
        # Today's default need not be the value that the model was trained with.
        if missing := [name for name in cls.__struct_fields__ if name not in settings]:
            raise InputError(f"it lacks the setting {missing[0]!r}")
        return msgspec.convert(settings, cls)

    def updated(self, changes: dict[str, Any]) -> Self:
        """This stage with other values for some portable settings."""
        return structs.replace(self, **changes)

    def saved(self) -> dict[str, Any]:
        """The settings as a model file keeps them."""
        return structs.asdict(self)

    @property
    def cacheable(self) -> bool:
        """Whether the settings say all that there is to say about its results."""
        return True


def cache_key_of(result: str, *stages: Stage) -> str | None:
    """Names a result that depends on these stages alone; None if their settings cannot name it."""
    if not all(stage.cacheable for stage in stages):
        return None
    # A stage also changes when one that it inherits from does.
    versions = [[vars(base).get("version") for base in type(stage).__mro__] for stage in stages]
    return f"{result} {stages!r} {versions}"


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
    """A setting's help text and range. Upper limits bound the resources that a file can ask for."""
    if count:
        return Meta(description=description, min_length=1, max_length=count)
    return Meta(description=description, ge=low, le=high)


def descriptions(stage: Stage) -> dict[str, str]:
    """The help text of each setting."""

    def text(kind: Any) -> str:
        annotated = get_args(kind)[0] if type(None) in get_args(kind) else kind
        return str(annotated.__metadata__[0].description)

    return {field.name: text(field.type) for field in structs.fields(stage)}


def parsed_settings(stage: type[Stage], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `settings` that a stage has, checked. Text counts as the number that it spells."""
    values = {}
    for field in structs.fields(stage):
        if field.name in settings:
            value = settings[field.name]
            value = value.item() if isinstance(value, np.generic) else value
            is_optional = field.default is None or type(None) in get_args(field.type)
            if isinstance(value, str) and value == AUTO and is_optional:
                value = None
            value = os.fspath(value) if isinstance(value, os.PathLike) else value
            if value is not None and "tuple[" in str(field.type):
                value = value.split(",") if isinstance(value, str) else np.ravel(value).tolist()
            try:
                values[field.name] = msgspec.convert(_spelt_out(value), field.type, strict=False)
            except msgspec.ValidationError as error:
                fault = str(error).replace("`", "").replace(" | null", " or auto")
                raise InputError(f"bad setting {field.name}={value!r}: {fault}") from error
    return values


def make_stage(stage: type[Stage], settings: Mapping[str, Any]) -> Any:
    """A stage from those of `settings` that it has."""
    return stage(**parsed_settings(stage, settings))


def _spelt_out(value: Any) -> Any:
    """Numbers as people type them, such as .5, which JSON's grammar does not allow."""
    bare = isinstance(value, str) and value[:1] == "." and value[1:].isdigit()
    return f"0{value}" if bare else value
