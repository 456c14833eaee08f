import shutil
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

import covdesc
from covdesc._runtime import spill
from covdesc.encoding.descriptors import Part
from covdesc.encoding.store import DescriptorStore
from covdesc.heads.base import TrainingSet
from covdesc.heads.svm import Svm
from covdesc.tasks.classify import model
from tests import samples


def test_a_full_disk_is_noticed_after_the_first_item(monkeypatch):
    monkeypatch.setattr(spill, "_IN_MEMORY", 1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=50_000))
    with pytest.raises(covdesc.OutputError, match="set TMPDIR"):
        covdesc.Classifier().fit(*samples.surfaces(2))


def test_the_landmark_solver_never_holds_all_descriptors():
    count, length = 20_000, 2000
    classes, noise = np.arange(count) % 2, np.random.default_rng(0).random((999, length), "f")

    def fetch(rows):
        return noise[rows % 999] + classes[rows, None].astype("f")

    store = DescriptorStore(fetch, np.arange(count), {Part("all"): length})
    head = Svm("rbf", landmarks=50)
    head.fit(TrainingSet(store[:200], classes[:200], np.arange(200)), 0)
    tracemalloc.start()
    with covdesc.limit_threads(2):
        fit = head.fit(TrainingSet(store, classes, np.arange(count)), 0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert fit.balanced_accuracy == 1
    assert peak < count * length * 4 / 3


def test_answers_are_the_same_in_batches_and_a_fault_stays_its_own(folder, model_file, monkeypatch):
    paths = sorted(folder.rglob("*.png")) * 3
    paths[-5:-5] = [folder / "absent.png"]
    expected = [next(covdesc.load(model_file).iter_predict([path])) for path in paths]
    monkeypatch.setattr(model, "_CACHE_BYTES", 1)
    assert list(covdesc.load(model_file).iter_predict(paths)) == expected
    assert [answer.path for answer in expected if answer.error] == [str(folder / "absent.png")]
