"""Recognise materials, textures, objects and moving textures from covariance descriptors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from covdesc._errors import (
    ClusterError,
    ConvergenceWarning,
    CovdescError,
    InputError,
    MatrixError,
    MediaError,
    ModelFileError,
    OutputError,
)

if TYPE_CHECKING:
    from covdesc import datasets, plot, spd, stages
    from covdesc._runtime.pool import limit_threads
    from covdesc._runtime.progress import show_progress
    from covdesc.data.items import Dataset
    from covdesc.data.loading import read_dataset
    from covdesc.evaluation.entry import evaluate
    from covdesc.evaluation.scores import Evaluation
    from covdesc.io.pictures import read_image
    from covdesc.regions.integral import IntegralImages
    from covdesc.stages import SPDKMeans
    from covdesc.tasks.classify.classifier import Classifier, load
    from covdesc.tasks.classify.label_map import LabelMap
    from covdesc.tasks.classify.model import Prediction
    from covdesc.tasks.detect.detector import Detection, Detector, detect

__version__ = "0.1.0"

__all__ = [
    "Classifier",
    "ClusterError",
    "ConvergenceWarning",
    "CovdescError",
    "Dataset",
    "Detection",
    "Detector",
    "Evaluation",
    "InputError",
    "IntegralImages",
    "LabelMap",
    "MatrixError",
    "MediaError",
    "ModelFileError",
    "OutputError",
    "Prediction",
    "SPDKMeans",
    "datasets",
    "detect",
    "evaluate",
    "limit_threads",
    "load",
    "plot",
    "read_dataset",
    "read_image",
    "show_progress",
    "spd",
    "stages",
]

# Imported on first use, so that a command pays only for what it runs.
_SUBMODULES = {"datasets", "plot", "spd", "stages"}
_HOMES = {
    "Classifier": "tasks.classify.classifier",
    "Dataset": "data.items",
    "Detection": "tasks.detect.detector",
    "Detector": "tasks.detect.detector",
    "detect": "tasks.detect.detector",
    "IntegralImages": "regions.integral",
    "Evaluation": "evaluation.scores",
    "LabelMap": "tasks.classify.label_map",
    "Prediction": "tasks.classify.model",
    "SPDKMeans": "stages",
    "evaluate": "evaluation.entry",
    "load": "tasks.classify.classifier",
    "read_dataset": "data.loading",
    "read_image": "io.pictures",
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
