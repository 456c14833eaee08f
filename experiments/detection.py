"""Detection beside OpenCV's matchTemplate: python -m experiments.detection [--tuning]

Scenes come from FMD. With --tuning they are the training half of its first split, which shaped the
defaults; otherwise they are the test half, with other objects and other random draws.
"""

import sys

import cv2
import numpy as np

import covdesc
from covdesc import datasets
from covdesc.tasks.detect.boxes import intersection_over_union
from covdesc.tasks.detect.detector import SCALES, THRESHOLD
from experiments.common import DATA, print_row

METHODS = ("TM_CCOEFF_NORMED", "TM_CCORR_NORMED", "TM_SQDIFF_NORMED")
CHANGES = {
    "scale, noise": {"turn": 0, "light": 0},
    "scale, noise, brightness": {"turn": 0, "light": 0.4},
    "scale, noise, brightness, rotation to 30°": {"turn": 30, "light": 0.4},
}


def photographs(tuning):
    fmd = datasets.fmd(DATA / "fmd")
    return [fmd.data.items[row].source for row in fmd.splits[0][0 if tuning else 1]]


def resized(picture, scale):
    how = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    return cv2.resize(picture, None, fx=scale, fy=scale, interpolation=how)


def noisy(picture, rng):
    noise = rng.normal(0, rng.uniform(0.01, 0.04), picture.shape)
    return (picture + noise).clip(0, 1).astype(np.float32)


def correlate(template, scene, method):
    best = (-np.inf, None)
    for scaled in (resized(template, scale) for scale in SCALES):
        scores = cv2.matchTemplate(scene, scaled, getattr(cv2, method))
        _, score, _, corner = cv2.minMaxLoc(-scores if "SQDIFF" in method else scores)
        best = max(best, (score, (*corner, *scaled.shape[1::-1])), key=lambda found: found[0])
    return best[1]


def place(thing, scene, rng, scale=1.0, turn=0.0):
    """A COIL object, cut from its black backdrop, somewhere in a scene; and its box."""
    solid = cv2.morphologyEx(
        (thing.max(axis=2) > 0.2).astype(np.float32), cv2.MORPH_CLOSE, np.ones((7, 7))
    )
    matrix = cv2.getRotationMatrix2D((64, 64), turn, 0.6 * scale)
    matrix[:, 2] += rng.uniform(80, np.subtract(scene.shape[1::-1], 80)) - 64
    layer = cv2.warpAffine(
        cv2.GaussianBlur(np.dstack([thing, solid]), None, 0.5 / scale), matrix, scene.shape[1::-1]
    )
    alpha = layer[..., 3:]
    return (scene * (1 - alpha) + layer[..., :3] * alpha).clip(0, 1), cv2.boundingRect(
        (alpha > 0.5).astype(np.uint8)
    )


def placed_objects(tuning, count, turn, light):
    """The template is cut from one scene, and the object then appears changed in another."""
    rng, paths = np.random.default_rng(int(tuning)), photographs(tuning)
    for trial in range(count):
        thing = covdesc.read_image(
            DATA / f"coil-100/coil-100/obj{(2 * trial + tuning) % 100 + 1}__0.png"
        )
        first, second = (
            covdesc.read_image(paths[i]) for i in rng.choice(len(paths), 2, replace=False)
        )
        first, (x, y, width, height) = place(thing, first, rng)
        scene, box = place(
            thing, second, rng, np.exp(rng.uniform(-0.4, 0.4)), rng.uniform(-turn, turn)
        )
        yield (
            first[y : y + height, x : x + width],
            noisy(scene * np.exp(rng.uniform(-light, light)), rng),
            box,
        )


def crossing():
    folder = DATA / "otb-crossing"
    boxes = np.loadtxt(folder / "groundtruth_rect.txt", dtype=int) - (1, 1, 0, 0)
    first, *frames = map(covdesc.read_image, sorted(folder.glob("img/*.jpg")))
    x, y, width, height = boxes[0]
    return (
        (first[y : y + height, x : x + width], *pair)
        for pair in zip(frames, boxes[1:], strict=True)
    )


def best_box(template, scene, **options):
    (found,) = covdesc.detect(template, scene, top=1, **options)
    return found.x, found.y, found.width, found.height


def hit_rates(trials):
    hits = []
    for template, scene, truth in trials:
        boxes = [best_box(template, scene), best_box(template, scene, channels="tuzel")]
        boxes += [correlate(template, scene, method) for method in METHODS]
        hits.append(intersection_over_union(boxes, truth) > 0.5)
    return [f"{rate:.0%}" for rate in np.mean(hits, axis=0)]


def patches(tuning, count):
    """A rescaled, noisy patch; the photograph and box that it came from; and another photograph."""
    rng, paths = np.random.default_rng(2 + tuning), photographs(tuning)
    for _ in range(count):
        source, other = (
            covdesc.read_image(paths[i]) for i in rng.choice(len(paths), 2, replace=False)
        )
        width, height = rng.integers(48, 128, 2)
        x, y = rng.integers(0, np.subtract(source.shape[1::-1], (width, height)))
        patch = resized(source[y : y + height, x : x + width], np.exp(rng.uniform(-0.35, 0.35)))
        yield noisy(patch, rng), source, (x, y, width, height), other


def presence(trials):
    found, fired = [], []
    for patch, source, truth, other in trials:
        detector = covdesc.Detector(patch)
        boxes = [(m.x, m.y, m.width, m.height) for m in detector.find(source)[:1]]
        found.append(bool(boxes) and intersection_over_union(boxes[0], truth) > 0.5)
        fired.append(bool(detector.find(other)))
    return f"found {np.mean(found):.1%}", f"fired in {np.mean(fired):.1%} of unrelated photographs"


if __name__ == "__main__":
    tuning = "--tuning" in sys.argv
    print_row("Best box has IoU > 0.5", "covdesc", "channels=tuzel", *METHODS)
    print_row("OTB Crossing", *hit_rates(crossing()))
    for name, changes in CHANGES.items():
        print_row(f"Placed objects: {name}", *hit_rates(placed_objects(tuning, 100, **changes)))
    print_row(f"300 patches, threshold {THRESHOLD}", *presence(patches(tuning, 300)))
