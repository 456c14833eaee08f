"""A new metric, feature set, encoder or task is one class and one line in a table."""

from types import SimpleNamespace

import msgspec
import numpy as np

import covdesc
from covdesc import spd
from covdesc.data.items import item_at
from covdesc.encoding.descriptors import Part
from covdesc.encoding.encoder import Encoder
from covdesc.extraction.catalogue import STAGES
from covdesc.extraction.recipe import make_recipe
from covdesc.features.base import FeatureMap, Features
from covdesc.spd._euclid import FlatMetric
from covdesc.spd._geometry import METRICS
from covdesc.spd._layout import pack, unpack
from covdesc.spd._spectral import weighted_sum
from covdesc.spd._stack import PackedRows
from covdesc.tasks.base import Task, TaskModel
from covdesc.tasks.table import TASKS
from tests import reference, samples


class RootEuclidean(FlatMetric):
    def prepare(self, stack):
        roots = pack(reference.spectral(np.sqrt, stack.matrices()))[0]
        return PackedRows(roots, stack.logdets, stack.dim)

    def restore(self, x):
        return np.linalg.matrix_power(unpack(x.values, x.dim), 2)

    def mean(self, x, rows, weights):
        return np.linalg.matrix_power(weighted_sum(x, rows, weights), 2)


class Slopes(Features, frozen=True):
    def feature_maps(self, media):
        yield FeatureMap([np.dstack(np.gradient(media[..., 0]))], 2, len(media))


class Variances(Encoder, frozen=True):
    def coder(self, learnt):
        return self

    def accumulate(self, regions):
        return np.log(regions.stack.matrices().diagonal(0, 1, 2)).sum(axis=0)

    def finalise(self, total):
        return {Part("variances"): total}


def test_new_parts_train_save_and_load(monkeypatch, tmp_path):
    monkeypatch.setitem(METRICS, "root", RootEuclidean())
    monkeypatch.setitem(STAGES["features"], "slopes", Slopes)
    monkeypatch.setitem(STAGES["encoder"], "variances", Variances)
    assert np.allclose(spd.mean([np.eye(2), 9 * np.eye(2)], metric="root"), 4 * np.eye(2))
    for recipe, settings in (
        ("object", {"kernel": "root"}),
        ("rbow", {"features": "slopes", "metric": "root", "codewords": 6}),
        ("tsai", {"features": "slopes", "encoder": "variances"}),
    ):
        covdesc.Classifier(recipe, settings=settings).fit(*samples.surfaces(4)).save(tmp_path / "m")
        assert covdesc.load(tmp_path / "m").score(*samples.surfaces(2, start=20)) == 1


class Count(msgspec.Struct):
    items: int


class CentroidModel(TaskModel):
    task = "centroid"

    def predictions(self, items, every=None):
        for item in items:
            gap = np.linalg.norm(self.describer(item).values - self.arrays["head"]["centroid"])
            yield SimpleNamespace(path=item.name, error=None, gap=float(gap))


class Centroid(Task):
    """The distance from the mean descriptor of a folder that has no classes."""

    def suits(self, data, options):
        return options.recipe == "tsai"

    def train(self, data, options, check):
        items, arrays = [item_at(path) for path in data.iterdir()], {"encoder": {}}
        model = CentroidModel(make_recipe("tsai"), arrays, Count(len(items)))
        arrays["head"] = {"centroid": model.describer.all(items).values.mean(axis=0)}
        return model

    def restore(self, saved):
        return CentroidModel(saved.recipe, saved.arrays, msgspec.convert(saved.summary, Count))

    def estimator(self, model):
        return model

    def score(self, model, data, options):
        gaps = [answer.gap for answer in model.predictions(map(item_at, data.iterdir()))]
        return SimpleNamespace(model=model, mean_gap=np.mean(gaps))

    def evaluate(self, data, test, folds, options):
        return self.score(self.train(data, options, None), test, options)

    def formatter(self, model, top, timed):
        return SimpleNamespace(line=lambda answer: f"{answer.gap}")

    def training_text(self, model, seconds):
        return self.model_text(model)

    def model_text(self, model):
        return [f"The mean of {model.summary.items} pictures"]

    def scores_text(self, scores):
        return [f"{scores.mean_gap}"]


def test_a_new_task_works_with_every_command(monkeypatch, run, folder, tmp_path):
    monkeypatch.setitem(TASKS, "centroid", f"{__name__}:Centroid")
    model, fine, coarse = tmp_path / "m", folder / "fine", folder / "coarse"
    assert "The mean of 6 pictures" in run("train", fine, "--recipe", "tsai", "-o", model).out
    assert "The mean of 6 pictures" in run("info", model).out
    assert isinstance(covdesc.load(model), CentroidModel)
    own, other = (np.loadtxt(run("predict", model, f).out.splitlines()) for f in (fine, coarse))
    assert own.max() < other.min()
    for words in (coarse, "--model", model), (fine, "--recipe", "tsai", "--test", coarse):
        assert np.isclose(float(run("evaluate", *words).out), other.mean())
    assert run("embed", model, fine, "-o", tmp_path / "v.npz").status == 0
    assert "cannot label pixels" in run("map", model, fine / "00.png", "-o", tmp_path / "m.png").err
