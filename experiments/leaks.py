"""How often runs of frames are noticed, rightly and wrongly: python -m experiments.leaks"""

import tempfile

import av
import numpy as np

import covdesc
from experiments.common import available, print_row, spread


def frames_of(path, count):
    """0.4 s apart. The first frame of each clip is corrupt."""
    with av.open(str(path)) as clip:
        return [
            frame.to_ndarray(format="gray") for frame in list(clip.decode(video=0))[2::4][:count]
        ]


def arbitrary_labels(clips, count, frames, rng):
    """Frames of some clips, with one of two labels for each clip."""
    runs = [frames_of(clips[row].source, frames) for row in rng.choice(len(clips), count, False)]
    labels = [number % 2 for number, run in enumerate(runs) for _ in run]
    return covdesc.Dataset.of([frame for run in runs for frame in run], labels)


def true_labels(data, classes, each, rng):
    chosen = rng.choice(np.unique(data.labels), classes, replace=False)
    rows = [rng.permutation(np.flatnonzero(data.labels == label))[:each] for label in chosen]
    subset = data[np.concatenate(rows)]
    return covdesc.Dataset.of(subset.items, subset.labels)


def report(title, sets, cache):
    scores = [covdesc.evaluate(data, cache=cache) for data in sets]
    noticed = sum(bool(found.cautions) for found in scores)
    print_row(title, f"{noticed} of {len(scores)}", spread([s.balanced_accuracy for s in scores]))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as cache:
        for _, public in available(["ucsd-traffic"]):
            for count, frames in (6, 12), (12, 6), (40, 3):
                sets = (arbitrary_labels(public.data.items, count, frames, rng) for _ in range(20))
                report(f"{count} clips of {frames} frames", sets, cache)
        for name, public in available(["fmd", "kth-tips-grey", "kth-tips2-a"]):
            for classes, each in (2, 10), (3, 40):
                sets = (true_labels(public.data, classes, each, rng) for _ in range(20))
                report(f"{name}, {classes} classes of {each}", sets, cache)
