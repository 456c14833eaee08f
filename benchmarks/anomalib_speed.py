"""anomalib's side of the suite `anomalies`, for an environment that has anomalib and OpenVINO.

It reads a job from each line of its input, and prints the seconds that the job took.
"""

import json
import sys
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from experiments.anomalib_peers import trained

_CORES = torch.get_num_threads()


def _pixels(path, side):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB").resize((side, side), Image.BILINEAR))[None]


@cache
def _padim(folder, side):
    """With a stream for each core, in the fastest precision, and with its input scaled inside."""
    import openvino  # It crashes under tcmalloc, which PatchCore's process has.

    model = trained(
        "padim", [_pixels(p, side)[0] for p in sorted(Path(folder).iterdir())[:8]], side
    ).model

    class Scores(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, pixels):
            return self.model(pixels.permute(0, 3, 1, 2) / 58 - 2).pred_score

    example = torch.zeros(1, side, side, 3, dtype=torch.uint8)
    graph = openvino.convert_model(Scores().eval(), example_input=example, input=example.shape)
    options = {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": _CORES}
    return openvino.AsyncInferQueue(openvino.compile_model(graph, "CPU", options), 2 * _CORES)


def _predict(queue, paths, side):
    for path in paths:
        queue.start_async(_pixels(path, side))
    queue.wait_all()


for line in sys.stdin:
    job, folder, side = json.loads(line)
    paths = sorted(Path(folder).iterdir())
    if job == "padim":
        work = partial(_predict, _padim(folder, side), paths, side)
    else:
        work = partial(trained, "patchcore", [_pixels(path, side)[0] for path in paths])
    started = time.perf_counter()
    work()
    print("seconds", time.perf_counter() - started, flush=True)
