"""Every command, start-up included, and the same work through `Classifier`."""

import compileall
import contextlib
import io
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import covdesc
from benchmarks import lbp_script
from benchmarks.inputs import photograph, write_surfaces
from benchmarks.library import SHAPES
from benchmarks.timing import Row, compare, seconds

COUNTS = (15, 150, 1500)
_DEPENDENCIES = "numba, PIL.Image, safetensors.numpy, typer, pydantic.types, rich.console, msgspec"


def _python(*words):
    subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)


def _command(*words):
    return partial(_python, "-m", "covdesc", *words)


def _quietly(function, *arguments):
    with contextlib.redirect_stdout(io.StringIO()):
        function(*arguments)


def _alone(work, function):
    return Row(work, "nothing", seconds(function, 0.1)[0], None)


def _folders(count, place):
    folder = write_surfaces(place / str(count), count)
    data, model, size = covdesc.read_dataset(folder), covdesc.Classifier(), f"{count} pictures"
    jobs = {
        "train": ((folder, "-o", place / "m"), partial(model.fit, data.items, data.labels)),
        "predict": ((place / "m", folder), partial(model.predict, data.items)),
        "embed": (
            (place / "m", folder, "-o", place / "v.npz"),
            partial(model.transform, data.items),
        ),
        "evaluate": ((folder,), partial(covdesc.evaluate, folder)),
    }
    for name, (words, call) in jobs.items():
        theirs = name, folder, place / ("lbp.npz" if name == "embed" else "lbp")
        script = {"an LBP script": (partial(_python, lbp_script.__file__, *theirs), None)}
        yield from compare(f"`covdesc {name}`, {size}", _command(name, *words), script, budget=0.6)
        if count < COUNTS[-1]:
            calls = {"its calls": (partial(_quietly, lbp_script.main, *theirs), None)}
            yield from compare(f"The same in Python, {size}", call, calls, budget=0.6)
    report = _command("evaluate", folder, "--report", place / "r.html")
    yield _alone(f"`covdesc evaluate --report`, {size}", report)
    yield _alone(f"`covdesc manifest`, {size}", _command("manifest", folder, "{label}/*"))
    model = covdesc.load(place / "m")
    yield _alone(
        f"`save` and `load`, {size}", lambda: (model.save(place / "m"), covdesc.load(place / "m"))
    )
    yield _alone(f"`covdesc info`, {size}", _command("info", place / "m"))


def _sliding(model, picture):
    windows = np.lib.stride_tricks.sliding_window_view(
        picture, (min(128, len(picture)),) * 2, (0, 1)
    )
    return model.predict(list(np.moveaxis(np.concatenate(windows[::16, ::16]), 1, -1)))


def _scenes(shape, place):
    picture, size = photograph(*shape), f"{shape[1]}x{shape[0]}"
    Image.fromarray(picture).save(scene := place / "scene.jpg")
    model = covdesc.load(place / "m")
    windows = {"`predict` on windows 16 pixels apart": (partial(_sliding, model, picture), None)}
    yield from compare(
        f"`Classifier.map`, {size}", partial(model.map, picture), windows, budget=0.6
    )
    yield _alone(
        f"`covdesc map`, {size}", _command("map", place / "m", scene, "-o", place / "m.png")
    )
    yield _alone(
        f"`covdesc detect`, {size}", _command("detect", scene, scene, "--box", "9,9,40,30")
    )


def _start_up(place):
    empty = {"an empty Python": (partial(_python, "-c", ""), None)}
    yield from compare("`covdesc --help`", _command("--help"), empty)
    yield _alone("`covdesc recipes`", _command("recipes"))
    imports = {
        "importing its dependencies": (
            partial(_python, "-c", f"import {_DEPENDENCIES}, joblib"),
            1 / 1.3,
        )
    }
    one = _command("predict", place / "m", next((place / "15").rglob("*.jpg")))
    yield from compare("`covdesc predict`, one picture", one, imports, budget=3)


def rows():
    compileall.compile_dir(covdesc.__path__[0], quiet=1)  # As installing does.
    with tempfile.TemporaryDirectory() as scratch:
        place = Path(scratch)
        for count, shape in zip(COUNTS, SHAPES, strict=True):
            yield from _folders(count, place)
            if count == COUNTS[1]:
                yield from _start_up(place)
            yield from _scenes(shape, place)
