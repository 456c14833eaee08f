"""Whole commands, start-up included, and one picture from file to answer."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import covdesc
from benchmarks.timing import compare, data_folder


def _python(*words):
    subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)


def rows():
    if not (folder := data_folder("fmd")):
        return
    paths, command = sorted(folder.rglob("*.jpg"))[::10], partial(_python, "-m", "covdesc")
    yield from compare(
        "`covdesc --help`",
        partial(command, "--help"),
        {"an empty Python": (partial(_python, "-c", ""), None)},
    )
    model = covdesc.Classifier().fit(paths, [path.parent.name for path in paths])
    with tempfile.TemporaryDirectory() as scratch:
        model.save(saved := Path(scratch, "m.covdesc"))
        imports = partial(
            _python,
            "-c",
            "import numba, PIL.Image, safetensors.numpy, typer, pydantic.types, "
            "rich.console, msgspec, joblib",
        )
        yield from compare(
            "`covdesc predict`, one picture",
            partial(command, "predict", saved, paths[0]),
            {"importing its dependencies": (imports, 1 / 1.3)},
            budget=3,
        )
    try:
        from experiments.baselines import pooled_features

        pooled_features(covdesc.Dataset.of(paths[:1], [0]).items, "microsoft/resnet-50")
        items = covdesc.Dataset.of(paths[:48], range(48)).items
        probe = {"ResNet-50 probe": (partial(pooled_features, items, "microsoft/resnet-50"), 2)}
        yield from compare(
            "`texture`, 48 JPEG files to answers", partial(model.predict, paths[:48]), probe
        )
    except ImportError:
        print("PyTorch is not installed, so there is no ResNet-50 to compare with", file=sys.stderr)
