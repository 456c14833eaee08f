"""Sets for anomaly detection, with splits that keep each part whole.

A product has at most 60 good training pictures. Its other parts are dealt into a half for tuning
and a half for the reported scores. This file needs only NumPy and Pillow, since the peers' own
environment imports it too.
"""

import csv
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from PIL import Image

_TRAINING, _TILE = 60, 256
COUNTS = (_TRAINING, 16, 4, 1)
"""The numbers of training pictures that are reported."""


class Sample(NamedTuple):
    picture: np.ndarray
    mask: np.ndarray | None
    """None for a good picture."""
    part: str


class Product(NamedTuple):
    name: str
    training: list[Sample]
    tuning: list[Sample]
    test: list[Sample]

    def first(self, count):
        """So many training pictures, from as many parts as there are."""
        seen, ranks = defaultdict(int), []
        for sample in self.training:
            ranks.append(seen[sample.part])
            seen[sample.part] += 1
        return [self.training[k] for k in np.argsort(ranks, kind="stable")[:count]]


def _read(path, mode="L"):
    with Image.open(path) as image:
        return np.asarray(image.convert(mode))


def _by_part(samples):
    """The samples of each part, in a seeded order."""
    parts, rng = defaultdict(list), np.random.default_rng(0)
    for sample in samples:
        parts[sample.part].append(sample)
    lists = list(parts.values())
    return [
        [lists[k][n] for n in rng.permutation(len(lists[k]))] for k in rng.permutation(len(lists))
    ]


def _product(name, samples, training_parts, each=None, kind=lambda part: ""):
    """Train on some good parts, with `each` picture of a part, and deal out the others by kind."""
    parts = _by_part(samples)
    parts.sort(key=lambda part: (any(s.mask is not None for s in part), kind(part)))
    training = [s for part in parts[:training_parts] for s in part[:each] if s.mask is None]
    halves = ([s for part in parts[training_parts + k :: 2] for s in part] for k in range(2))
    return Product(name, training[:_TRAINING], *halves)


def _aitex_tiles(path, masks):
    """The tiles of a strip beyond its margin: all of a good one, or those with a defect."""
    strip = _read(path)
    levels = strip.reshape(len(strip), -1, 4).mean(axis=(0, 2))
    foreign = abs(levels / np.median(levels[-512:]) - 1) > 0.25
    start = 4 * np.flatnonzero(foreign[:400]).max(initial=0) + 96
    truth = sum(_read(mask) > 127 for mask in masks) > 0 if masks else None
    for left in range(strip.shape[1] - _TILE, start, -_TILE):
        tile = np.s_[:, left : left + _TILE]
        if truth is None or truth[tile].any():
            yield Sample(strip[tile], None if truth is None else truth[tile], path.stem)


def aitex(folder):
    """The fabrics with at least ten defective strips, in tiles of 256 pixels."""
    for fabric in "01", "02", "03", "04":
        good = sorted(folder.glob(f"NODefect_images/*/*_{fabric}.png"))[:12]
        samples = [tile for path in good for tile in _aitex_tiles(path, [])]
        for path in sorted(folder.glob(f"Defect_images/*_{fabric}.png")):
            if masks := sorted(folder.glob(f"Mask_images/{path.stem}_mask*.png")):
                samples += _aitex_tiles(path, masks)
        yield _product(fabric, samples, 4)


def piped(folder):
    """Each of the 12 papers has 48 good pictures, from 6 or 12 sheets, and as many defective."""

    def numbers(path):
        return tuple(map(int, path.stem.split("_")[-2:]))

    for paper in sorted(folder.glob("PA_*")):
        good = sorted(paper.glob("NoDefects/*.bmp"))
        samples = [Sample(_read(path, "RGB"), None, path.stem[:-2]) for path in good]
        sheets = len({sample.part for sample in samples})
        masks = {numbers(path): _read(path) < 128 for path in paper.glob("Defects/Ground*/*.bmp")}
        for path in sorted(paper.glob("Defects/*.bmp")):
            samples.append(Sample(_read(path, "RGB"), masks[numbers(path)], path.stem[:-2]))
        yield _product(paper.name, samples, sheets // 3)


def kolektor(folder):
    """Every part has a crack, so the cracked pictures of the training parts go unused."""
    samples, seen = [], set()
    for path in sorted(folder.glob("kos*/Part*.jpg")):
        picture, mask = _read(path), _read(path.with_name(f"{path.stem}_label.bmp")) > 0
        if picture.tobytes() not in seen:
            seen.add(picture.tobytes())
            samples.append(Sample(picture, mask if mask.any() else None, path.parent.name))
    yield _product("commutator", samples, 8)


def magnetic_tile_samples(folder):
    """All pictures, and the kind of defect that each tile has."""
    with (folder / "magnetic-tile.csv").open() as file:
        rows = list(csv.DictReader(file))
    samples, kinds = [], {}
    for row in rows:
        path = folder / row["path"]
        mask = None if row["label"] == "Free" else _read(path.with_suffix(".png")) > 127
        if mask is None or mask.any():
            samples.append(Sample(_read(path), mask, row["group"]))
            kinds[row["group"]] = row["label"]
    return samples, kinds


def magnetic_tile(folder):
    """One exposure of each of 60 good tiles."""
    samples, kinds = magnetic_tile_samples(folder)
    yield _product("tile", samples, _TRAINING, 1, lambda part: kinds[part[0].part])


def mvtec_bottle(folder):
    """Training pictures come from train/good, and the rest of that folder is tested too."""
    samples = []
    for path in sorted(folder.glob("t*/*/*.png")):
        truth = folder / "ground_truth" / path.parent.name / f"{path.stem}_mask.png"
        mask = _read(truth) > 0 if truth.exists() else None
        samples.append(Sample(_read(path, "RGB"), mask, path.relative_to(folder).as_posix()))

    def kind(part):
        return part[0].part.startswith("test"), part[0].part.rpartition("/")[0]

    yield _product("bottle", samples, _TRAINING, kind=kind)


SETS = {
    "aitex": aitex,
    "piped": piped,
    "kolektor": kolektor,
    "magnetic-tile": magnetic_tile,
    "mvtec-bottle": mvtec_bottle,
}
