"""Our recipes beside baselines: python -m experiments.recipes METHOD [SET...]

METHOD is a recipe; deep:BACKBONE; lbp, for LBP with a colour histogram; or a network to probe.
"""

import argparse
import tempfile

from covdesc._runtime.resources import Resources
from covdesc.data.index import index_dataset
from covdesc.encoding.descriptors import Part
from covdesc.extraction.catalogue import PRESETS
from covdesc.extraction.describing import learn_describer
from covdesc.extraction.recipe import make_recipe
from experiments import baselines
from experiments.common import available, print_row, spread

SETS = ("fmd", "kth-tips2-a", "kth-tips-grey", "magnetic-tile", "eurosat", "dtd-10", "usptex")
SUMMARY = Part("summary", branch="pretrained")


def deep_and_its_probe(public, balanced, settings):
    """The probe takes the network's summary vector from the very same passes."""
    with tempfile.TemporaryDirectory() as cache, Resources(cache=cache).in_use():
        ours = public.accuracies("deep", settings, balanced=balanced)
        recipe, training = make_recipe("deep", settings), public.data[public.splits[0][0]]
        found = learn_describer(recipe, index_dataset(training, recipe.reader), 0).all(
            public.data.items
        )
    summaries = found.values[:, dict(zip(found.parts, found.columns(), strict=True))[SUMMARY]]
    return {
        "deep": ours,
        "linear probe": baselines.scores(
            public, baselines.linear_probe(summaries, public.data), balanced
        ),
    }


def scores(method, public, balanced):
    if method.startswith("deep"):
        backbone = method.partition(":")[2]
        return deep_and_its_probe(public, balanced, {"backbone": backbone} if backbone else {})
    if method in PRESETS:
        return {method: public.accuracies(method, balanced=balanced)}
    if method == "lbp":
        return {method: baselines.scores(public, baselines.lbp_svm(public.data), balanced)}
    features = baselines.pooled_features(public.data.items, method)
    return {
        method: baselines.scores(public, baselines.linear_probe(features, public.data), balanced)
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method")
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--splits", type=int, help="use only the first few")
    arguments = parser.parse_args()
    for name, public in available(arguments.sets, arguments.splits):
        for method, found in scores(arguments.method, public, name == "magnetic-tile").items():
            print_row(method, name, spread(found))
