"""The default recipe beside pretrained networks in OpenVINO, from FMD's JPEG files.

It needs `pip install openvino` and the extra `deep`. Each network gets its fastest precision, a
stream for each core, and JPEG files decoded at the least size that covers its input.
"""

import os
import sys
from functools import partial

import numpy as np
from PIL import Image

import covdesc
from benchmarks.timing import CORES, Row, alternating, data_folder

NETWORKS = {"ResNet-50": ("microsoft/resnet-50", 2.5), "DINOv2-small": ("facebook/dinov2-small", 2)}
_SIDE = 224


def _compiled(name):
    import openvino
    import torch
    from transformers import AutoModel

    class Pooled(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = AutoModel.from_pretrained(name)

        def forward(self, pixels):
            return self.network(pixels.permute(0, 3, 1, 2) / 64 - 2).pooler_output

    example = torch.zeros(1, _SIDE, _SIDE, 3, dtype=torch.uint8)
    model = openvino.convert_model(Pooled().eval(), example_input=example, input=example.shape)
    options = {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": CORES}
    if os.environ.get("ONEDNN_MAX_CPU_ISA") == "AVX2":
        options["INFERENCE_PRECISION_HINT"] = "f32"
    return openvino.compile_model(model, "CPU", options)


def _pixels(path):
    with Image.open(path) as image:
        image.draft("RGB", (_SIDE, _SIDE))
        return np.asarray(image.convert("RGB").resize((_SIDE, _SIDE), Image.BILINEAR))[None]


def _run(queue, paths):
    for path in paths:
        queue.start_async(_pixels(path))
    queue.wait_all()


def rows():
    if not (folder := data_folder("fmd")):
        return
    data = covdesc.read_dataset(folder / "image")
    training, paths = data[range(0, 1000, 4)], [item.source for item in data.items[1::10]]
    model = covdesc.Classifier().fit(training.items, training.labels)
    batch, work = partial(model.predict, paths), "`texture`, a 512x384 JPEG file to its answer"
    single, ours = alternating(lambda: [model.predict([path]) for path in paths], batch)
    yield Row(f"{work}, alone", "in a batch", single / len(paths), ours / len(paths), 1 / 1.3)
    try:
        from openvino import AsyncInferQueue
    except ImportError:
        print("OpenVINO is not installed, so there is no network to compare with", file=sys.stderr)
        return
    for title, (name, target) in NETWORKS.items():
        network = _compiled(name)
        ours, theirs = alternating(batch, partial(_run, AsyncInferQueue(network, 2 * CORES), paths))
        precision = network.get_property("INFERENCE_PRECISION_HINT").get_type_name()
        yield Row(work, title, ours / len(paths), theirs / len(paths), target, precision)
