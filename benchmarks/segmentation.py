"""Segmentation beside the random forest of ilastik and Weka, and its memory on large pictures."""

import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import data

import covdesc
from benchmarks.timing import Row, alternating, command_row
from covdesc.extraction.dense import DenseExtractor, Grid
from covdesc.features.base import LazyRows
from experiments.forest import Forest, filter_bank, simulated_strokes

_SHAPES = (97, 131), (484, 645), (1003, 1111), (1501, 2003)
_LARGE = {"12 megapixels": (3001, 4003), "178 megapixels": (13_301, 13_399)}


def _scene(shape, colour=False):
    """Three photographs between curved borders, with their mask."""
    noise = ndimage.gaussian_filter(
        np.random.default_rng(0).normal(size=(3, 512, 512)), (0, 25, 25)
    )
    mask, photographs = noise.argmax(axis=0), [data.brick(), data.grass(), data.gravel()]
    picture = np.choose(mask, photographs)
    if colour:
        picture = picture[..., None] // 2 + data.astronaut() // 2
    margins = [(0, max(0, side - 512)) for side in shape]
    return [
        np.pad(a, margins + [(0, 0)] * (a.ndim - 2), "symmetric")[: shape[0], : shape[1]].copy()
        for a in (picture, mask.astype(np.uint8))
    ]


def _fitted(kind, picture, labels):
    return kind().fit([picture], [labels], unlabelled=-1)


def _prediction(colour):
    picture, mask = _scene((512, 512), colour)
    for name, labels in (
        ("masks", mask),
        ("strokes", simulated_strokes(mask, np.random.default_rng(0))),
    ):
        models = [_fitted(kind, picture, labels) for kind in (covdesc.Segmenter, Forest)]
        for shape in _SHAPES[1:2] if colour else _SHAPES:
            test = [_scene(shape, colour)[0]]
            times = alternating(
                *(partial(model.predict, test) for model in models),
                rounds=5 if shape < _SHAPES[2] else 2,
            )
            work = f"Predict {shape[1]}x{shape[0]}{' in colour' * colour}, from {name}"
            yield Row(work, "Forest", *times, 10)


def _features_at_hand():
    """Keep each tile's features, as a painting program would between strokes."""
    compute, kept = DenseExtractor.tile, {}

    def stored(values):
        whole = values[:]
        return LazyRows(lambda rows, out: np.copyto(out, whole[rows]), values.shape)

    def tile(extractor, raster, part, patch_grid, drift=None):
        if (key := (part[0].start, part[1].start, drift is None, extractor.skipped)) not in kept:
            found = compute(extractor, raster, part, patch_grid, drift)
            kept[key] = replace(found, grids=[Grid(s, stored(v)) for s, v in found.grids])
        return kept[key]

    return mock.patch.object(DenseExtractor, "tile", tile)


def _one_more_stroke():
    picture, mask = _scene((1000, 1000))
    strokes = simulated_strokes(mask, np.random.default_rng(0), 4)
    bank = cache(lambda: filter_bank(picture))
    kinds = covdesc.Segmenter, partial(Forest, lambda _: bank())
    jobs = (lambda kind=kind: _fitted(kind, picture, strokes).predict([picture]) for kind in kinds)
    jobs, work = list(jobs), "Train on strokes and map a megapixel"
    yield Row(work, "Forest, features at hand", *alternating(*jobs))
    with _features_at_hand():
        yield Row(f"{work}, features at hand", "The same", *alternating(*jobs))
    picture, mask = _scene(_SHAPES[2])
    jobs = (partial(_fitted, kind, picture, mask) for kind in (covdesc.Segmenter, Forest))
    yield Row("Train on a mask of 1111x1003", "Forest", *alternating(*jobs, rounds=3), 2)


def write_scene(path, height, width):
    Image.fromarray(_scene((int(height), int(width)), colour=True)[0]).save(path, quality=90)


def _commands(folder):
    picture, mask = _scene((1000, 1000), colour=True)
    Image.fromarray(picture).save(folder / "a.png")
    Image.fromarray(np.uint8(simulated_strokes(mask, np.random.default_rng(0)) + 1)).save(
        folder / "s.png"
    )
    training = "train", folder / "a.png", "--strokes", folder / "s.png", "-o", folder / "m"
    mapping = "map", folder / "m", folder / "a.png", "-o", folder / "maps"
    for words in training, mapping:
        command_row("", *words)
        yield command_row(f"`covdesc {words[0]}`, a megapixel in colour", *words)
    for name, shape in _LARGE.items():
        # A child inherits its parent's peak memory, so another process makes the picture.
        code = "import sys, benchmarks.segmentation as s; s.write_scene(*sys.argv[1:])"
        subprocess.run([sys.executable, "-c", code, folder / "a.jpg", *map(str, shape)], check=True)
        yield command_row(
            f"`covdesc map`, {name} in colour", *mapping[:2], folder / "a.jpg", *mapping[3:]
        )


def rows():
    with tempfile.TemporaryDirectory() as folder:
        yield from _commands(Path(folder))
    yield from _one_more_stroke()
    for colour in False, True:
        yield from _prediction(colour)
