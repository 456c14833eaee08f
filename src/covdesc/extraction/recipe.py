"""A recipe: the stages that take an item to an answer, built from flat settings."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import chain
from typing import Any, Self

import msgspec

from covdesc._errors import InputError
from covdesc._runtime.files import PathLike
from covdesc._runtime.pool import imap
from covdesc._stage import AUTO, Stage, cache_key_of, make_stage, parsed_settings
from covdesc.data.items import Dataset, most_common_kind
from covdesc.data.loading import as_dataset
from covdesc.encoding.encoder import Encoder
from covdesc.extraction.catalogue import (
    ANOMALY_PRESETS,
    DEFAULT_PRESETS,
    DENSE_PRESETS,
    PRESETS,
    STAGES,
    Preset,
)
from covdesc.features.base import Features
from covdesc.heads.base import Head
from covdesc.io.reader import Reader
from covdesc.io.sources import Kind, Source
from covdesc.regions.grids import RegionCovariances, Regions


def _kind_of(role: str, stage: Stage) -> str:
    return next(kind for kind, listed in STAGES[role].items() if listed is type(stage))


@dataclass(frozen=True)
class Recipe:
    name: str
    reader: Reader
    branches: dict[str, Features]
    """By their kind. Each goes through the regions and the encoder by itself."""
    regions: Regions
    encoder: Encoder
    head: Head

    def __post_init__(self) -> None:
        for role, kind, stage in self.stages():
            if stage.dense != self.reader.dense:
                reader = _kind_of("reader", self.reader)
                raise InputError(f"{role}={kind} cannot follow reader={reader}")
        for role, kind, stage in self.stages():
            if not self.admits(role, type(stage)):
                raise InputError(f"{role}={kind} cannot go with head={_kind_of('head', self.head)}")
        for kind, features in self.branches.items():
            if features.takes != self.reader.gives:
                reader = _kind_of("reader", self.reader)
                raise InputError(f"features={kind} cannot follow reader={reader}")
        if self.mixes_sizes and not self.encoder.takes_mixed_sizes:
            raise InputError(f"features={','.join(self.branches)} needs encoder=logarithms")
        keys = Counter(key for *_, stage in self.stages() for key in stage.__struct_fields__)
        for key in (key for key, count in keys.items() if count > 1):
            raise InputError(
                f"two of these stages have the setting {key}, so they cannot be joined"
            )
        self.head.check_encoder(self.encoder)

    def admits(self, role: str, stage: type[Stage]) -> bool:
        """Whether a kind of stage is of this recipe's family."""
        same_task = role == "reader" or stage.one_class == self.head.one_class
        return same_task and stage.dense == self.reader.dense

    @property
    def mixes_sizes(self) -> bool:
        """Whether an item's covariances may differ in size."""
        return len(self.branches) > 1 or any(f.mixes_sizes for f in self.branches.values())

    @classmethod
    def of(cls, name: str, stages: Iterable[tuple[str, Stage]]) -> Self:
        """From pairs of a role and a stage: one for each role, and one or more for the features."""
        by_role: dict[str, list[Any]] = {role: [] for role in STAGES}
        for role, stage in stages:
            by_role[role].append(stage)
        branches = {_kind_of("features", stage): stage for stage in by_role.pop("features")}
        if not branches or any(len(found) != 1 for found in by_role.values()):
            raise InputError("a recipe has one stage for each role, and may have several features")
        return cls(name, branches=branches, **{role: found[0] for role, found in by_role.items()})

    def stages(self) -> Iterator[tuple[str, str, Stage]]:
        """Role, kind and stage, in the order in which they run."""
        for role in STAGES:
            for stage in self.branches.values() if role == "features" else [getattr(self, role)]:
                yield role, _kind_of(role, stage), stage

    def settings(self) -> dict[str, Any]:
        """All settings, in the form that `make_recipe` takes."""
        flat: dict[str, Any] = {}
        for role, kind, stage in self.stages():
            flat[role] = f"{flat[role]},{kind}" if role in flat else kind
            flat |= msgspec.structs.asdict(stage)
        return flat

    def with_portable(self, settings: Mapping[str, Any]) -> Self:
        """This recipe with new values for settings that a trained model can change."""
        portable = [key for *_, stage in self.stages() for key in stage.portable]
        for key in (key for key in settings if key not in portable):
            raise InputError(
                f"{key!r} is not a setting that a trained {self.name} model can change; "
                f"it takes {', '.join(portable)}"
            )
        changed = (
            (role, stage.updated(parsed_settings(type(stage), settings)))
            for role, _, stage in self.stages()
        )
        return self.of(self.name, changed)

    def check_weights(self) -> None:
        """Refuse pretrained weights that are not those of training."""
        for features in self.branches.values():
            features.check_weights()

    def cache_key(self, result: str) -> str | None:
        """The cache key of a result that depends on all stages but the head, if it can have one."""
        return cache_key_of(result, *(stage for role, _, stage in self.stages() if role != "head"))

    def covariances(self, branch: str, media: Any) -> Iterator[RegionCovariances]:
        """One branch's covariances of what the reader returned, in batches."""
        feature_maps = self.branches[branch].feature_maps(media)
        if not self.regions.has_fixed_layout:
            return chain.from_iterable(map(self.regions.covariances, feature_maps))
        # These regions are too few to share among threads, but the feature maps can be.
        batches = imap(lambda features: list(self.regions.covariances(features)), feature_maps)
        return chain.from_iterable(batches)

    def all_covariances(self, source: Source) -> Iterator[RegionCovariances]:
        media = self.reader.read(source)
        return (batch for branch in self.branches for batch in self.covariances(branch, media))


def stage_class(role: str, kind: object) -> type[Stage]:
    if not isinstance(kind, str) or kind not in STAGES[role]:
        raise InputError(f"unknown {role} {kind!r}; choose from {', '.join(STAGES[role])}")
    return STAGES[role][kind]


def make_recipe(
    name: str, settings: Mapping[str, Any] | None = None, kind: Kind = "picture"
) -> Recipe:
    """A preset with some settings changed. "auto" is the default preset for a `kind` of media."""
    name = DEFAULT_PRESETS[kind] if name == AUTO else name
    if isinstance(name, str) and name in DENSE_PRESETS:
        raise InputError(f"the recipe {name} labels pixels, so it needs strokes, masks or boxes")
    if isinstance(name, str) and name in ANOMALY_PRESETS:
        raise InputError(f"the recipe {name} is for anomaly detection")
    return _from_preset(PRESETS, name, settings)


def make_dense_recipe(name: str, settings: Mapping[str, Any] | None = None) -> Recipe:
    """A recipe that labels pixels. The names of the usual whole-picture recipes lead to theirs."""
    name = {AUTO: "pixels", "deep": "pixels-deep"}.get(str(name), name)
    recipe = _from_preset(DENSE_PRESETS, name, settings)
    if "jets" not in recipe.branches:
        raise InputError("a recipe that labels pixels needs jets among its features")
    return recipe


def check_anomaly_recipe(recipe: Recipe) -> Recipe:
    if "octaves" not in recipe.branches:
        raise InputError("a recipe for anomaly detection needs octaves among its features")
    return recipe


def make_anomaly_recipe(name: str, settings: Mapping[str, Any] | None = None) -> Recipe:
    name = {AUTO: "anomaly", "deep": "anomaly-deep"}.get(str(name), name)
    return check_anomaly_recipe(_from_preset(ANOMALY_PRESETS, name, settings))


def _from_preset(
    presets: Mapping[str, Preset], name: str, settings: Mapping[str, Any] | None
) -> Recipe:
    if not isinstance(name, str) or name not in presets:
        raise InputError(f"unknown recipe {name!r}; choose from {', '.join(presets)}")
    if not isinstance(settings := settings or {}, Mapping):
        raise InputError("settings must be a mapping from names to values")
    merged = {**presets[name].settings, **settings}
    classes = [
        (role, stage_class(role, kind.strip()))
        for role in STAGES
        for kind in str(merged[role]).split(",")
    ]
    known = [*STAGES, *(key for _, stage in classes for key in stage.__struct_fields__)]
    for key in (key for key in settings if key not in known):
        close = get_close_matches(str(key), known, 1)
        advice = f"did you mean {close[0]}?" if close else f"it has {', '.join(known)}"
        raise InputError(f"recipe {name} has no setting {key!r}; {advice}")
    return Recipe.of(name, ((role, make_stage(stage, merged)) for role, stage in classes))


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
