"""Compatibility fixtures: models that a release wrote, with the answers that it gave.

Run `python -m tests.models.compatibility FOLDER [NAME...]` with the release itself installed. It
writes only what the folder lacks, since a release's fixtures are never regenerated.
"""

import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

import covdesc
from tests import samples
from tests.models.backbones import small_backbone

_PINNED_ENTRIES = 600
_CODEBOOK = {"codewords": 2, "samples": 24, "sift_bins": "3", "across": 2}
_BASIC_CODEBOOK = {"features": "basic", "codewords": 4, "samples": 200}
_DEEP = {"channels": 4, "exact": True}


@dataclass(frozen=True)
class Fixture:
    recipe: str
    settings: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)
    each: int = 2
    bits: int = 8
    backbone: str | None = None


FIXTURES = {
    **{name: Fixture(name) for name in ("texture", "channels", "object", "tsai")},
    **{name: Fixture(name, _CODEBOOK) for name in ("evlad", "vlad-le", "rvlad", "rbow")},
    "video": Fixture("video", {"codewords": 2}),
    # Four items teach the models above too little for their probabilities to vary.
    **{
        f"{name}-basic": Fixture(name, _BASIC_CODEBOOK, each=10)
        for name in ("evlad", "vlad-le", "rvlad", "rbow")
    },
    "video-16-bit": Fixture("video", {"codewords": 1}, each=8, bits=16),
    "object-12-bit": Fixture("object", bits=12),
    "object-stein": Fixture("object", {"kernel": "stein", "levels": 2}),
    "object-inspection": Fixture("object", options={"good": "fine", "miss_rate": 0.2}, each=10),
    "tsai-poly": Fixture("tsai", {"kernel": "poly"}, each=10),
    "tsai-landmarks": Fixture("tsai", {"landmarks": 10}, each=12),
    "channels-14-bit": Fixture("channels", bits=14),
    "deep": Fixture("deep", _DEEP, backbone="backbone"),
    # ViT and Swin were written under transformers 5.0, which lists their weights in another order.
    **{
        f"deep-{family}": Fixture("deep", _DEEP | {"kernel": "linear"}, backbone=family)
        for family in ("ViT", "Swin", "SiglipVision")
    },
}


def _at_depth(pixels, bits):
    return pixels if bits == 8 else np.rint(pixels * ((2**bits - 1) / 255)).astype(np.uint16)


def _as_items(arrays, fixture, folder):
    arrays = [_at_depth(array, fixture.bits) for array in arrays]
    if fixture.backbone == "Swin":  # The first release could give it only square pictures.
        return [array[: min(array.shape[:2]), : min(array.shape[:2])] for array in arrays]
    if fixture.bits == 8:
        return arrays
    if fixture.recipe != "video":
        return [Image.fromarray(array[..., 1] if array.ndim == 3 else array) for array in arrays]
    return [samples.write_deep_clip(Path(folder, f"{i}.mkv"), a) for i, a in enumerate(arrays)]


def training_set(fixture, folder):
    if fixture.recipe == "video":
        arrays, labels = samples.drifts(fixture.each)
    else:
        arrays, labels = samples.surfaces(fixture.each, 0, ("fine", "streaked"))
    return _as_items(arrays, fixture, folder), labels


def probes(fixture, folder):
    """Splices of the classes, whose probabilities do not saturate, and then real photographs."""
    if fixture.recipe == "video":
        one, other = samples.drifting(0, 50), samples.drifting(2, 70)
        real = [np.array([data.brick()[:60, 2 * t : 2 * t + 90] for t in range(14)])]
    else:
        one, other = samples.surface("fine", 50), samples.surface("streaked", 50)
        real = [data.coffee()[100:231, 200:377], np.tile(data.astronaut()[:150], (1, 2, 1))]
        real.append(np.dstack([data.gravel()[:20, :27]] * 3))
    position = np.linspace(0, 1, one.shape[-2], endpoint=False)[:, None]
    splices = [np.where(position < share, one, other) for share in (0, 0.1, 0.3, 0.5, 0.8, 1)]
    return _as_items(splices + real, fixture, folder)


def load(release, name):
    backbone = FIXTURES[name].backbone
    settings = {"backbone": str(release / backbone)} if backbone else None
    return covdesc.load(release / f"{name}.covdesc", settings=settings)


def answers(release, name):
    """Evenly spread entries of the probes' descriptors, their probabilities and their novelty."""
    model = load(release, name)
    with tempfile.TemporaryDirectory() as folder:
        items = probes(FIXTURES[name], folder)
        descriptors = model.transform(items)
        columns = np.unique(np.linspace(0, descriptors.shape[1] - 1, _PINNED_ENTRIES, dtype=int))
        return {
            "descriptors": descriptors[:, columns].astype(np.float32),
            "probabilities": model.predict_proba(items),
            "novelty": np.array([answer.novelty for answer in model.iter_predict(items)]),
        }


def _write(release, name):
    fixture, settings = FIXTURES[name], FIXTURES[name].settings
    if fixture.backbone:
        if not (backbone := release / fixture.backbone).exists():
            small_backbone(backbone, fixture.backbone)
        settings = settings | {"backbone": str(backbone)}
    if not (path := release / f"{name}.covdesc").exists():
        with tempfile.TemporaryDirectory() as folder:
            model = covdesc.Classifier(fixture.recipe, settings=settings, **fixture.options)
            model.fit(*training_set(fixture, folder)).save(path)
    if not (path := release / f"{name}.npz").exists():
        np.savez_compressed(path, **answers(release, name))


if __name__ == "__main__":
    for name in sys.argv[2:] or FIXTURES:
        _write(Path(sys.argv[1]), name)
