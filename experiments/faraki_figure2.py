"""Faraki's Figure 2 and Table 1's Varma-Zisserman baseline, on FMD:
python -m experiments.faraki_figure2 [SPLITS]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from benchmarks.timing import on_all_cores
from covdesc.datasets import PublicSet
from covdesc.extraction.recipe import make_recipe
from experiments import baselines
from experiments.common import DATA, DOCS, SETS, print_row, spread

SIZES = (8, 16, 32, 64)

if __name__ == "__main__":
    fmd = SETS["fmd"](DATA / "fmd")
    fmd = PublicSet(fmd.data, fmd.splits[: int(sys.argv[1]) if sys.argv[1:] else None])
    labels, curves = fmd.data.labels, {}
    points = on_all_cores(baselines.patches, fmd.data.items)
    print_row(
        "Varma-Zisserman, 100 textons",
        spread(baselines.scores(fmd, baselines.bag_of_words(points, labels, 100, True))),
    )
    for name, extract in ("BoW-LBP", baselines.lbp_points), ("BoW-SIFT", baselines.sift_points):
        points = on_all_cores(extract, fmd.data.items)
        curves[name] = [
            baselines.scores(fmd, baselines.bag_of_words(points, labels, size)) for size in SIZES
        ]
    curves["R-BoW"] = fmd.compare([make_recipe("rbow", {"codewords": size}) for size in SIZES]).T
    ax = Figure((5, 3.4), layout="constrained").add_subplot(
        xlabel="Codewords", ylabel="Accuracy on FMD, %"
    )
    print_row("Codewords", *SIZES)
    for name, curve in curves.items():
        print_row(name, *map(spread, curve))
        ax.semilogx(SIZES, 100 * np.mean(curve, axis=1), "o-", base=2, label=name)
    ax.set_xticks(SIZES, SIZES)
    ax.legend(frameon=False)
    ax.figure.savefig(DOCS / "images/figure2.png", dpi=110)
