"""Timing two ways of doing one job side by side."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from timeit import timeit

import numpy as np
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

CORES = cpu_count()
_BLAS = ThreadpoolController()


def data_folder(name):
    """A data set under COVDESC_DATA, or None."""
    folder = Path(os.environ.get("COVDESC_DATA", "data")) / name
    return folder if folder.is_dir() else None


def seconds(function, budget=0.7, compiles=True):
    """The median time of the calls after a first one, and the result.

    A slow call that compiles nothing runs only once.
    """
    times = []
    while len(times) < 2 or (sum(times[1:]) < budget and len(times) < 200):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
        if not compiles and times[0] > 2 * budget > 1:
            return times[0], result
    return float(np.median(times[1:])), result


def alternating(*functions, rounds=7):
    """The functions' median times after a first call. They take turns, so they share any load."""
    times = [[timeit(function, number=1) for function in functions] for _ in range(rounds + 1)]
    return np.median(times[1:], axis=0).tolist()


def on_all_cores(function, items):
    """A peer's fastest arrangement: a thread for each core, and BLAS held to one."""
    with _BLAS.limit(limits=1), ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(function, items))


def in_chunks(function, stack, values=1 << 18):
    """`function` over cache-sized chunks of an array, on all cores."""
    chunks = min(len(stack), max(CORES, stack.size // values))
    if chunks == 1:
        return function(stack)
    return np.concatenate(on_all_cores(function, np.array_split(stack, chunks)))


def _duration(value):
    return f"{value:.2f} s" if value >= 1 else f"{value * 1e3:.3g} ms"


@dataclass
class Row:
    work: str
    peer: str
    ours: float
    theirs: float | None
    target: float | None = None
    note: str = ""

    HEADER = "| Work | Beside | Ours | Theirs | Ratio | Target | Note |\n" + "| --- " * 7 + "|"

    def __str__(self):
        cells = [self.work, self.peer, _duration(self.ours), "", "", "", self.note]
        if self.theirs is not None:
            ratio = self.theirs / self.ours
            cells[3:5] = _duration(self.theirs), f"{ratio:.{1 if ratio > 1 else 2}f}x"
            if self.target:
                cells[5] = f"{self.target:.3g}x" + (" missed" if ratio < self.target else "")
        return f"| {' | '.join(cells)} |"


def command_row(work, *words):
    """The time and peak memory of one run of the command line."""
    started = time.perf_counter()
    line = [sys.executable, "-m", "covdesc", *map(str, words), "--quiet"]
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert not process.returncode
    return Row(
        work, "", time.perf_counter() - started, None, note=f"{usage.ru_maxrss / 1e6:.2f} GB"
    )


def compare(work, ours, peers, agree=None, budget=0.7):
    """Rows for `peers`, which maps a name to a function and the target ratio.

    `agree(ours, theirs)` checks that both did the same job, and may return a note.
    """
    our_time, our_result = seconds(ours, budget)
    for name, (function, target) in peers.items():
        their_time, their_result = seconds(function, budget, compiles=False)
        note = agree(our_result, their_result) if agree else ""
        yield Row(work, name, our_time, their_time, target, note or "")


def close(tolerance):
    def agree(ours, theirs):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)

    return agree
