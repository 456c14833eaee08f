"""Faraki's Table 1: python -m experiments.faraki_table1 [SET...]"""

import sys

from covdesc.extraction.recipe import make_recipe, recipe_and_data
from experiments.common import available, print_row, spread

PAPER = {
    "fmd": (55.4, 56.5),
    "uiuc": (43.4, 60.1),
    "kth-tips-grey": ("99.1 in colour", "99.5 in colour"),
    "kth-tips2-a": (71.4, 76.1),
    "dyntex++": (89.2, 92.9),
}
ENCODERS = ("vlad-le", "evlad")


def accuracies(public):
    preset = (
        "video" if recipe_and_data("auto", None, public.data)[0].reader.kind == "clip" else "evlad"
    )
    recipes = [make_recipe(preset, {"encoder": name, "count_weight": 0}) for name in ENCODERS]
    return public.compare(recipes)


if __name__ == "__main__":
    print_row("Set", "VLAD-LE, paper", "vlad-le", "E-VLAD, paper", "evlad")
    for name, public in available(sys.argv[1:] or PAPER):
        flat, extrinsic = accuracies(public).T
        theirs = PAPER.get(name, ("", ""))
        print_row(name, theirs[0], spread(flat), theirs[1], spread(extrinsic))
