"""How much longer a command takes while its kernels are not yet compiled."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.inputs import write_surfaces
from benchmarks.timing import Row


def _twice(work, *words):
    times = []
    with tempfile.TemporaryDirectory() as kernels:
        for _ in "first", "second":
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "covdesc", *map(str, words)],
                env=os.environ | {"NUMBA_CACHE_DIR": kernels},
                check=True,
                capture_output=True,
            )
            times.append(time.perf_counter() - start)
    return Row(work, "its second run", *times, note=f"{times[0] - times[1]:.1f} s longer")


def rows():
    with tempfile.TemporaryDirectory() as scratch:
        folder, model = write_surfaces(Path(scratch, "pictures"), 15), Path(scratch, "m")
        picture = next(folder.rglob("*.jpg"))
        for recipe in "evlad", "object", "texture":
            yield _twice(f"`train`, {recipe}", "train", folder, "-o", model, "-r", recipe)
        yield _twice("`predict`", "predict", model, picture)
        yield _twice("`detect`", "detect", picture, picture, "--box", "9,9,40,30")
