"""Faraki's codebook job on 20,000 matrices of 135x135: python -m experiments.faraki_timing"""

import time

import numpy as np

from covdesc import SPDKMeans
from covdesc.stages import Covariances
from experiments.common import DATA, print_row

COUNT = 20_000

if __name__ == "__main__":
    paths = sorted((DATA / "fmd").rglob("*.jpg"))[::2]
    matrices = np.empty((COUNT, 135, 135), np.float32)
    rng = np.random.default_rng(0)
    for path, share in zip(paths, np.split(matrices, len(paths)), strict=True):
        share[:] = rng.choice(Covariances().transform([path])[0], len(share), replace=False)
    for metric, theirs in ("stein", "under 2 hours"), ("airm", "about 59 hours"):
        SPDKMeans(2, metric=metric).fit(matrices[:50])
        start = time.perf_counter()
        SPDKMeans(16, metric=metric, max_iter=10, init="random").fit(matrices)
        print_row(metric, f"{time.perf_counter() - start:.1f} s", f"the paper: {theirs}")
