"""anomalib's PaDiM (ResNet-18) and PatchCore (ResNet-50) on the test half of each anomaly set.

Run it in an environment of its own, which has anomalib and not covdesc:

    python -m experiments.anomalib_peers DATA OUT [SET...]

It saves scores and heat maps under OUT, which `experiments.anomalies --peers OUT` then scores.
Apart from PatchCore's backbone, all settings are anomalib's defaults. Preload tcmalloc, since
PatchCore's coreset fragments glibc's heap until memory runs out.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from anomalib.models import Padim, Patchcore

from experiments.anomaly_sets import COUNTS, SETS

PEERS = {"padim": (Padim, "resnet18"), "patchcore": (Patchcore, "resnet50")}


def batch_of(peer, pictures):
    tensors = (torch.tensor(np.atleast_3d(picture)).permute(2, 0, 1) / 255 for picture in pictures)
    return torch.stack([peer.pre_processor.transform(t.expand(3, -1, -1)) for t in tensors])


@torch.no_grad()
def trained(name, pictures, side=256):
    torch.manual_seed(0)
    kind, backbone = PEERS[name]
    peer = kind(backbone=backbone, pre_processor=kind.configure_pre_processor((side, side)))
    peer.model.train()
    for first in range(0, len(pictures), 8):
        peer.model(batch_of(peer, pictures[first : first + 8]))
    peer.fit()
    return peer.eval()


@torch.no_grad()
def results(peer, pictures):
    found = [peer.model(batch_of(peer, [picture])) for picture in pictures]
    return {
        "scores": np.array([one.pred_score.item() for one in found]),
        "maps": np.stack([one.anomaly_map[0, 0, 1::2, 1::2].numpy() for one in found]),
    }


if __name__ == "__main__":
    data, out = map(Path, sys.argv[1:3])
    out.mkdir(parents=True, exist_ok=True)
    for count in COUNTS:
        for name in sys.argv[3:] or SETS:
            for product in SETS[name](data / name):
                good, test = (
                    [s.picture for s in part] for part in (product.first(count), product.test)
                )
                # PaDiM cannot estimate a covariance from one picture.
                for peer in PEERS if count > 1 else ["patchcore"]:
                    path = out / f"{peer}-{name}-{product.name}-{count}.npz"
                    if not path.exists():
                        np.savez(path, **results(trained(peer, good), test))
                        print("Wrote", path, flush=True)
