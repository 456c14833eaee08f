"""Saving a classifier's model, and checking one as it is loaded."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from covdesc._errors import InputError
from covdesc._runtime.files import PathLike
from covdesc.data.provenance import Provenance
from covdesc.store.model_file import SavedModel, reading_model, write_model
from covdesc.tasks.classify.model import Model, Summary


def save_model(model: Model, path: PathLike, force: bool = False) -> None:
    summary = msgspec.to_builtins(model.summary)
    write_model(SavedModel(model.recipe, model.arrays, summary), path, force)


def model_from(saved: SavedModel) -> Model:
    summary = msgspec.convert(saved.summary, Summary)
    classes, sizes, rule = summary.classes, summary.class_sizes, summary.inspection
    if len(set(classes)) != len(sizes) or len(classes) != len(sizes) or len(classes) < 2:
        raise InputError("its classes are malformed")
    if (
        np.array(classes).tolist() != classes
        or (rule and rule.good not in classes)
        or min(summary.typical_shape) < 1
    ):
        raise InputError("its summary is malformed")
    Provenance.from_arrays(saved.arrays["data"])
    model = Model(saved.recipe, saved.arrays, summary)
    model.describer.coder  # noqa: B018 (building it checks the encoder's arrays)
    return model


def load_model(path: PathLike, settings: Mapping[str, Any] | None = None) -> Model:
    """`settings` are the portable ones, such as the page to read or the backbone's folder."""
    with reading_model(path) as saved:
        model = model_from(saved)
    return model.with_portable(settings) if settings else model
