"""Dense SIFT, and the way from a JPEG file to its E-VLAD vector."""

import numpy as np
from PIL import Image

import covdesc
from benchmarks import peers
from benchmarks.timing import close, compare, data_folder, on_all_cores
from covdesc.stages import dense_sift
from tests import reference, vlfeat


def _block_covariances(picture, bin_size, settings):
    step, block, centre = settings["step"], settings["block"], 3 * bin_size // 2
    sift = vlfeat.dense_sift(picture[..., 7], step, bin_size)
    basic = picture[centre::step, centre::step, :7][: len(sift), : sift.shape[1]]
    features = np.dstack([basic, sift])
    features[..., :3] *= settings["colour_gain"]
    tops, lefts = (
        reference.block_starts(n, block, block, settings["across"]) for n in sift.shape[:2]
    )
    blocks = np.array([features[y : y + block, x : x + block] for y in tops for x in lefts])
    blocks = blocks.reshape(len(blocks), -1, 135)
    blocks -= blocks.mean(axis=1, keepdims=True)
    return (blocks.mT @ blocks).astype(float) / (block**2 - 1)


def _assembled_evlad(path, settings, codebook, word_logs):
    rgb = np.asarray(Image.open(path).convert("RGB"), np.float32) / 255
    picture = np.dstack([reference.basic_channels(rgb), reference.intensity(rgb)])
    stack = np.concatenate(
        [_block_covariances(picture, b, settings) for b in settings["sift_bins"]]
    )
    lifts = settings["ridge"] * np.trace(stack, axis1=1, axis2=2) / 135 + settings["floor"]
    stack += lifts[:, None, None] * np.eye(135)
    parts = np.array_split(stack, max(1, len(stack) // 8))
    own = peers.logdets(codebook) / 2
    nearest = [
        np.argmin([peers.logdets(p + c) - o for c, o in zip(codebook, own, strict=True)], 0)
        for p in parts
    ]
    return reference.vlad(reference.vec(reference.logm(stack)), np.concatenate(nearest), word_logs)


def rows():
    if not (folder := data_folder("fmd")) or not vlfeat.LIBRARY:
        return
    paths = sorted(folder.rglob("*.jpg"))[7::63]
    grey = reference.intensity(covdesc.read_image(paths[0]))
    with covdesc.limit_threads(1):
        theirs = {"VLFeat, fast mode": (lambda: vlfeat.dense_sift(grey, 3, 4), 3)}
        work = "Dense SIFT, 512x384, step 3, one thread"
        yield from compare(
            work, lambda: dense_sift(grey), theirs, lambda a, b: close(0.02)(a.mean(), b.mean())
        )
    model = covdesc.Classifier("evlad", settings={"samples": 1000})
    model.fit(paths, [path.parent.name for path in paths])
    codebook = model.model_.arrays["encoder"]["codebook"]
    learnt = model.settings_, codebook, reference.vec(reference.logm(codebook))
    yield from compare(
        f"JPEG to E-VLAD vector, {len(paths)} files",
        lambda: model.transform(paths),
        {
            "Pillow, VLFeat, NumPy": (
                lambda: on_all_cores(lambda p: _assembled_evlad(p, *learnt), paths),
                4,
            )
        },
        lambda ours, theirs: f"mean cosine {np.sum(ours * theirs, axis=1).mean():.3f}",
    )
