"""Tsai and Chung's Tables 1 to 3, and our defaults: python -m experiments.tsai_tables [--all]"""

import sys
from functools import partial

from covdesc import datasets
from experiments.common import DATA, print_row, spread

KERNELS = ("linear", "poly", "rbf")
_COIL = partial(datasets.coil100, DATA / "coil-100")
_ETH = partial(datasets.eth80, DATA / "eth-80")
TABLES = {
    "ETH-80 by views": (_ETH, (3, 4, 5, 6, 7, 8)),
    "COIL-100 interleaved": (partial(_COIL, protocol="interleaved"), (30, 50, 70, 80, 90, 100)),
    "COIL-100 by halves": (_COIL, (30, 50, 70, 80, 90, 100)),
    "ETH-80, unseen objects": (partial(_ETH, protocol="objects"), (8,)),
}

if __name__ == "__main__":
    print_row("Protocol", "Classes", *(f"tsai, {kernel}" for kernel in KERNELS), "object")
    for name, (load, subsets) in TABLES.items():
        for classes in subsets if "--all" in sys.argv else subsets[-1:]:
            public = load(classes=classes)
            papers = (spread(public.accuracies("tsai", {"kernel": kernel})) for kernel in KERNELS)
            print_row(name, classes, *papers, spread(public.accuracies("object")))
