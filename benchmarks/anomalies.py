"""Anomaly detection beside anomalib, and its memory on many and on large pictures.

ANOMALIB_PYTHON names the interpreter of an environment with anomalib and OpenVINO. Both sides read
the same JPEG files, and take turns. PatchCore needs tcmalloc (Debian's libtcmalloc-minimal4), since
its coreset fragments glibc's heap until memory runs out.
"""

import json
import os
import subprocess
import sys
import tempfile
from ctypes.util import find_library
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
from PIL import Image
from skimage import data

import covdesc
from benchmarks.timing import Row, command_row

_SIZES = (256, "L", 256, 3), (256, "RGB", 256, 3), (512, "RGB", 512, 3), (900, "RGB", 256, None)
"""Our side and mode, PaDiM's side, and the target."""


def write_pictures(folder, count, height, width, mode="RGB"):
    """Windows on tinted gravel, which mirrors beyond its edges."""
    (folder := Path(folder)).mkdir()
    count, height, width = int(count), int(height), int(width)
    surface = np.uint8(data.gravel()[..., None] * (1, 0.9, 0.7))
    surface = np.pad(surface, ((0, height), (0, width), (0, 0)), "symmetric")
    for k, (y, x) in enumerate(np.random.default_rng(0).integers(512, size=(count, 2))):
        window = Image.fromarray(surface[y : y + height, x : x + width])
        window.convert(mode).save(folder / f"{k}.jpg", quality=92)
    return folder


def _written_apart(folder, *words):
    """A child inherits its parent's peak memory, so another process makes the pictures."""
    code = "import sys, benchmarks.anomalies as a; a.write_pictures(*sys.argv[1:])"
    subprocess.run([sys.executable, "-c", code, folder, *map(str, words)], check=True)
    return folder


def _commands(root):
    few, model = _written_apart(root / "60", 60, 256, 256), root / "m"
    training = ("train", few, "-o", model)
    mapping = ("map", model, few / "0.jpg", "-o", root / "a.png")
    for words in training, mapping:
        command_row("", *words)
    yield command_row("`train`, 60 pictures of 256x256", *training)
    yield command_row("`predict`, those 60", "predict", model, few)
    yield command_row("`map`, one of them", *mapping)
    for name, shape in ("A strip of 4096x256", (256, 4096)), ("24 megapixels", (4000, 6000)):
        large = _written_apart(root / name, 1, *shape)
        yield command_row(f"{name}, `predict`", "predict", model, large)
        yield command_row(f"{name}, `map`", "map", model, large, "-o", root / "maps")
    yield command_row("`train`, one of 24 megapixels", "train", large, "-o", root / "large")
    for count in 600, 2400:
        many = _written_apart(root / str(count), count, 256, 256)
        yield command_row(f"`train`, {count:,} pictures of 256x256", "train", many, "-o", model)


def _asked(peer, *job):
    print(json.dumps(job, default=str), file=peer.stdin, flush=True)
    return float(next(line for line in peer.stdout if line.startswith("seconds")).split()[1])


def _predictions(peer, root):
    for side, mode, their_side, target in _SIZES:
        folder = write_pictures(
            root / f"{side}{mode}", count := 60 if side == 256 else 16, side, side, mode
        )
        ours = partial(covdesc.AnomalyDetector().fit(folder).predict, sorted(folder.iterdir()))
        times = [
            (timeit(ours, number=1), _asked(peer, "padim", folder, their_side)) for _ in range(8)
        ]
        work = f"A {side}x{side} {'grey' if mode == 'L' else 'colour'} JPEG to its verdict"
        yield Row(work, f"PaDiM at {their_side}", *np.median(times[1:], axis=0) / count, target)


def _trainings(peer, root):
    for count in 16, 60:
        folder = write_pictures(root / f"train{count}", count, 256, 256)
        ours = timeit(partial(covdesc.AnomalyDetector().fit, folder), number=3) / 3
        yield Row(
            f"Train on {count} of 256x256",
            "PatchCore",
            ours,
            _asked(peer, "patchcore", folder, 256),
            10,
        )


def rows():
    with tempfile.TemporaryDirectory() as folder:
        yield from _commands(Path(folder))
        if not (python := os.environ.get("ANOMALIB_PYTHON")):
            print("ANOMALIB_PYTHON is not set, so there is no peer", file=sys.stderr)
            return
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        line = [python, "-m", "benchmarks.anomalib_speed"]
        with subprocess.Popen(line, text=True, **pipes) as peer:
            yield from _predictions(peer, Path(folder))
        if not (tcmalloc := find_library("tcmalloc_minimal")):
            print("tcmalloc is not installed, so PatchCore is left out", file=sys.stderr)
            return
        environment = os.environ | {"LD_PRELOAD": tcmalloc}
        with subprocess.Popen(line, text=True, env=environment, **pipes) as peer:
            yield from _trainings(peer, Path(folder))
