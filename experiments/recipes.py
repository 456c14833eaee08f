"""Our recipes beside baselines: python -m experiments.recipes METHOD [SET...]

METHOD is a recipe; lbp, for LBP with a colour histogram; or the name of a network to probe.
"""

import sys

from covdesc.models.catalogue import PRESETS
from experiments import baselines
from experiments.common import available, print_row, spread

SETS = ("fmd", "kth-tips2-a", "kth-tips-grey", "magnetic-tile")


def scores(method, public, balanced):
    if method in PRESETS:
        return public.accuracies(method, balanced=balanced)
    if method == "lbp":
        return baselines.scores(public, baselines.lbp_svm(public.data), balanced)
    features = baselines.pooled_features(public.data.items, method)
    return baselines.scores(public, baselines.linear_probe(features, public.data), balanced)


if __name__ == "__main__":
    for name, public in available(sys.argv[2:] or SETS):
        print_row(sys.argv[1], name, spread(scores(sys.argv[1], public, name == "magnetic-tile")))
