"""A new metric, feature set or encoder is one class and one line in a table."""

import numpy as np

import covdesc
from covdesc import spd
from covdesc.encoding.encoder import Encoder
from covdesc.extraction.catalogue import STAGES
from covdesc.features.base import FeatureMap, Features
from covdesc.spd._euclid import Euclidean
from covdesc.spd._geometry import METRICS
from covdesc.spd._layout import pack
from covdesc.spd._stack import Stack
from tests import reference, samples


class RootEuclidean(Euclidean):
    def prepare(self, stack):
        return Stack(
            pack(reference.spectral(np.sqrt, stack.matrices()))[0], stack.logdets, stack.dim
        )

    def restore(self, x):
        return x.matrices() @ x.matrices()

    def mean(self, x, rows, weights):
        return np.linalg.matrix_power(super().mean(x, rows, weights), 2)


class Slopes(Features, frozen=True):
    def maps(self, media):
        yield FeatureMap([np.dstack(np.gradient(media[..., 0]))], 2, len(media))


class Variances(Encoder, frozen=True):
    def coder(self, learnt):
        return self

    def accumulate(self, stack, pooling):
        return np.log(stack.matrices().diagonal(0, 1, 2)).sum(axis=0)

    def finalise(self, total):
        return {"variances": total}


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
