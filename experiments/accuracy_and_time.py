"""Plot accuracy against time, from the table "Time a picture" in docs/recipes.md:
python -m experiments.accuracy_and_time

With --measure, print that table's times afresh instead, except those of benchmarks.networks.
"""

import re
import sys
from functools import partial

from matplotlib.figure import Figure

import covdesc
from benchmarks.timing import on_all_cores, seconds
from experiments import baselines
from experiments.common import DATA, DOCS, print_row

_LABEL_OFFSETS = {"vlad-le": (-24, -3), "rvlad": (4, -14), "BoW-SIFT": (10, -14), "rbow": (0, -14)}


def measure():
    data = covdesc.read_dataset(DATA / "fmd/image")[range(0, 1000, 42)]
    jobs = {"LBP and colour": partial(baselines.lbp_features, data.items)}
    for name, points in ("BoW-SIFT", baselines.sift_points), ("BoW-LBP", baselines.lbp_points):
        jobs[name] = partial(on_all_cores, points, data.items)
    jobs["Varma-Zisserman"] = partial(on_all_cores, baselines.patches, data.items)
    for recipe in "deep", "object", "tsai", "evlad", "vlad-le", "rvlad", "rbow":
        settings = {"samples": 300, "rounds": 2} if "vlad" in recipe or recipe == "rbow" else {}
        model = covdesc.Classifier(recipe, settings=settings).fit(data.items[::4], data.labels[::4])
        jobs[recipe] = partial(model.predict, data.items)
    for name, job in jobs.items():
        print_row(name, f"{1e3 * seconds(job)[0] / len(data):.3g} ms")


def plot():
    rows = re.findall(
        r"(?m)^\| (.+?) \| ([\d.]+) ms \| ([\d.]+)", (DOCS / "recipes.md").read_text("utf-8")
    )
    ax = Figure((6.4, 3.8), layout="constrained").add_subplot(xscale="log")
    ax.set(xlabel="Milliseconds a picture, on two cores", ylabel="Accuracy on FMD, %")
    for name, time, accuracy in rows:
        colour = "#1f5fa8" if name.startswith("`") else "0.45"
        point = (float(time), float(accuracy))
        ax.plot(*point, "o", color=colour)
        ax.annotate(
            name.strip("`"),
            point,
            _LABEL_OFFSETS.get(name.strip("`"), (0, 6)),
            textcoords="offset points",
            ha="center",
            color=colour,
        )
    ax.margins(0.12)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.spines[["top", "right"]].set_visible(False)
    ax.figure.savefig(DOCS / "images/accuracy-and-time.png", dpi=110)


if __name__ == "__main__":
    measure() if "--measure" in sys.argv else plot()
