"""A recipe: one stage for each role, built from flat settings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import msgspec

from covdesc._errors import InputError
from covdesc._runtime.files import PathLike
from covdesc._stage import AUTO, Stage, cache_key_of, make_stage, parsed_settings
from covdesc.data.items import Dataset, most_common_kind
from covdesc.data.loading import as_dataset
from covdesc.encoding.encoder import Encoder
from covdesc.extraction.catalogue import DEFAULT_PRESETS, PRESETS, STAGES
from covdesc.features.base import Features, Pooling
from covdesc.heads.svm import Svm
from covdesc.io.reader import Reader
from covdesc.io.sources import Kind, Source
from covdesc.regions.grids import Regions
from covdesc.spd.packed import Stack


@dataclass(frozen=True)
class Recipe:
    name: str
    reader: Reader
    features: Features
    regions: Regions
    encoder: Encoder
    head: Svm

    def __post_init__(self) -> None:
        kinds = {role: kind for role, kind, _ in self.stages()}
        if self.features.takes != self.reader.gives:
            raise InputError(f"features={kinds['features']} cannot follow reader={kinds['reader']}")
        if self.features.mixes_sizes and not self.encoder.takes_mixed_sizes:
            raise InputError(f"features={kinds['features']} needs encoder=logarithms")
        if self.head.needs_matrices and not self.encoder.holds_matrices:
            raise InputError(f"kernel={self.head.kernel} needs encoder=matrices")

    def stages(self) -> Iterator[tuple[str, str, Stage]]:
        """Role, kind and stage, in the order in which they run."""
        for role, table in STAGES.items():
            stage = getattr(self, role)
            yield role, next(kind for kind in table if table[kind] is type(stage)), stage

    def settings(self) -> dict[str, Any]:
        """All settings, in the form that `make_recipe` takes."""
        flat: dict[str, Any] = {}
        for role, kind, stage in self.stages():
            flat |= {role: kind, **msgspec.structs.asdict(stage)}
        return flat

    def with_portable(self, settings: Mapping[str, Any]) -> "Recipe":
        """This recipe with new values for settings that a trained model can change."""
        stages = {role: stage for role, _, stage in self.stages()}
        portable = [key for stage in stages.values() for key in stage.portable]
        for key in (key for key in settings if key not in portable):
            raise InputError(
                f"{key!r} is not a setting that a trained {self.name} model can change; "
                f"it takes {', '.join(portable)}"
            )
        changed: dict[str, Any] = {
            role: stage.updated(parsed_settings(type(stage), settings))
            for role, stage in stages.items()
        }
        return Recipe(self.name, **changed)

    def cache_key(self, what: str) -> str | None:
        """Names something that depends on all but the head, for the cache; None if nothing can."""
        return cache_key_of(what, self.reader, self.features, self.regions, self.encoder)

    def regions_of(self, media: Any) -> Iterator[tuple[Stack, Pooling]]:
        """The covariances of what the reader returned, some at a time."""
        for features in self.features.maps(media):
            for stack in self.regions.stacks(features):
                yield stack, features.pooling

    def stacks(self, source: Source) -> Iterator[Stack]:
        return (stack for stack, _ in self.regions_of(self.reader.read(source)))


def stage_class(role: str, kind: object) -> type[Stage]:
    if not isinstance(kind, str) or kind not in STAGES[role]:
        raise InputError(f"unknown {role} {kind!r}; choose from {', '.join(STAGES[role])}")
    return STAGES[role][kind]


def make_recipe(
    name: str, settings: Mapping[str, Any] | None = None, kind: Kind = "picture"
) -> Recipe:
    """A preset with some settings changed. "auto" is the default preset for a `kind` of media."""
    name = DEFAULT_PRESETS[kind] if name == AUTO else name
    if not isinstance(name, str) or name not in PRESETS:
        raise InputError(f"unknown recipe {name!r}; choose from {', '.join(PRESETS)}")
    if not isinstance(settings := settings or {}, Mapping):
        raise InputError("settings must be a mapping from names to values")
    merged = {**PRESETS[name].settings, **settings}
    classes = {role: stage_class(role, merged[role]) for role in STAGES}
    known = [*STAGES, *(key for stage in classes.values() for key in stage.__struct_fields__)]
    for key in (key for key in settings if key not in known):
        close = get_close_matches(str(key), known, 1)
        advice = f"did you mean {close[0]}?" if close else f"it has {', '.join(known)}"
        raise InputError(f"recipe {name} has no setting {key!r}; {advice}")
    return Recipe(name, **{role: make_stage(stage, merged) for role, stage in classes.items()})


def recipe_and_data(
    name: str,
    settings: Mapping[str, Any] | None,
    data: Dataset | PathLike,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
) -> tuple[Recipe, Dataset]:
    """A named recipe decides which files of a folder count; for "auto", the files decide."""
    kind = None if name == AUTO else make_recipe(name, settings).reader.kind
    data = as_dataset(data, kind, "train", include, exclude)
    return make_recipe(name, settings, most_common_kind(data.items)), data
