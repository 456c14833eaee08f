import json
import os
import pickle
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import covdesc
from covdesc import CovdescError, ModelFileError
from covdesc._stage import adding
from covdesc.extraction.catalogue import PRESETS, STAGES
from covdesc.features import texture
from covdesc.store import model_file as storage
from tests import samples
from tests.models import compatibility

KEPT = Path(__file__).with_name("version-1")
FUZZED = ["object", "evlad", "texture", "channels"]


def rewrite(source, target, change):
    """Alter a model as someone would who also mends the checksum."""
    text, tensors = storage._read(source)
    change(header := json.loads(text), tensors)
    text = json.dumps(header)
    target.write_bytes(
        safetensors.numpy.save(tensors, {"covdesc": f"{storage._checksum(text, tensors)} {text}"})
    )
    return target


def requires_backbone(name):
    if compatibility.FIXTURES[name].backbone:
        pytest.importorskip("transformers")


@pytest.mark.parametrize("recipe", PRESETS)
def test_a_version_1_model_still_gives_its_predictions(recipe):
    requires_backbone(recipe)
    expected = json.loads((KEPT / "predictions.json").read_text())[recipe]
    items, _ = (
        samples.drifts(2, 50)
        if recipe == "video"
        else samples.surfaces(2, 50, ("fine", "streaked"))
    )
    assert_allclose(compatibility.load(KEPT, recipe).predict_proba(items), expected, atol=2e-3)


def assert_answers_as_released(release, name):
    found = compatibility.answers(release, name)
    with np.load(KEPT / f"{name}.npz") as pinned:
        gaps = np.linalg.norm(found["descriptors"] - pinned["descriptors"], axis=1)
        assert (gaps < 1e-3 * np.linalg.norm(pinned["descriptors"], axis=1)).all()
        assert_allclose(found["probabilities"], pinned["probabilities"], atol=2e-3)
        assert_allclose(found["novelty"], pinned["novelty"], rtol=5e-3)


@pytest.mark.parametrize("name", compatibility.FIXTURES)
def test_a_released_model_gives_its_descriptors_and_probabilities(name):
    requires_backbone(name)
    assert_answers_as_released(KEPT, name)


@pytest.mark.parametrize("name", ["texture", "video-16-bit", "object-inspection"])
def test_a_migrated_model_can_be_saved_again(tmp_path, name):
    compatibility.load(KEPT, name).save(tmp_path / f"{name}.covdesc")
    assert_answers_as_released(tmp_path, name)


def test_every_recipe_has_unsaturated_probabilities_pinned():
    def is_informative(name):
        with np.load(KEPT / f"{name}.npz") as pinned:
            return (abs(abs(pinned["probabilities"] - 0.5) - 0.25) < 0.2).sum() >= 4

    fixtures = compatibility.FIXTURES
    assert {fixtures[name].recipe for name in filter(is_informative, fixtures)} == set(PRESETS)


def test_the_fixtures_notice_a_small_change_of_colour(monkeypatch):
    monkeypatch.setattr(texture, "OPPONENTS", texture.OPPONENTS * np.float32(1.1))
    with pytest.raises(AssertionError):
        assert_answers_as_released(KEPT, "texture")


def test_a_stage_of_an_older_version_is_migrated_or_refused(monkeypatch):
    monkeypatch.setattr(texture.Texture, "version", 4)
    migrations = {**texture.Texture.migrations, 2: adding(colour_gain=0.6)}
    monkeypatch.setattr(texture.Texture, "migrations", migrations)
    with pytest.raises(ModelFileError, match="no migration from version 3 of Texture"):
        covdesc.load(KEPT / "texture.covdesc")
    texture.Texture.migrations[3] = lambda old: old | {"colour_gain": 2 * old["colour_gain"]}
    assert covdesc.load(KEPT / "texture.covdesc").settings_["colour_gain"] == 1.2


def test_every_stage_migrates_from_its_first_version():
    for stage in (stage for kinds in STAGES.values() for stage in kinds.values()):
        assert sorted(stage.migrations) == list(range(1, stage.version)), stage


def test_a_missing_setting_never_takes_todays_default(tmp_path):
    def forget(header, _):
        del header["stages"]["features"]["settings"]["colour_gain"]

    with pytest.raises(ModelFileError, match="lacks the setting 'colour_gain'"):
        covdesc.load(rewrite(KEPT / "texture.covdesc", tmp_path / "m", forget))


def test_foreign_and_newer_files_are_refused_by_name(tmp_path, model_file):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (tmp_path / "sprung",)

    path = tmp_path / "odd.covdesc"
    contents = {
        pickle.dumps(Trap()): "not a covdesc model",
        safetensors.numpy.save({"a": np.ones(2)}): "not a covdesc model",
        (1 << 60).to_bytes(8, "little") + b"{}": "not a covdesc model",
        model_file.read_bytes()[:-9]: "cut off",
        model_file.read_bytes()[:-1] + b"\x55": "checksum",
    }
    for content, message in contents.items():
        path.write_bytes(content)
        with pytest.raises(ModelFileError, match=f"odd.covdesc .*{message}"):
            covdesc.load(path)
    assert not (tmp_path / "sprung").exists()
    for change in (
        lambda h, _: h.update(format=storage.FORMAT + 1),
        lambda h, _: h["stages"][1].update(version=99),
    ):
        with pytest.raises(ModelFileError, match="newer covdesc"):
            covdesc.load(rewrite(model_file, path, change))


@settings(max_examples=200)
@given(st.integers(0, 2500), st.integers(1, 255))
def test_any_changed_byte_is_caught_or_harmless(tmp_path_factory, position, flip):
    content = bytearray((KEPT / "tsai.covdesc").read_bytes())
    path = tmp_path_factory.getbasetemp() / "flipped"
    content[position] ^= flip
    path.write_bytes(content)
    with suppress(ModelFileError):
        assert covdesc.load(path).settings_ == covdesc.load(KEPT / "tsai.covdesc").settings_


VALUES = [None, -1, 0, 1, 3, 10**9, 1e300, 0.5, "x", "stein", "sift", True, [], [10**9], {}]
DAMAGE = [
    np.ravel,
    np.transpose,
    np.negative,
    np.zeros_like,
    lambda a: a[:0],
    lambda a: a[..., 1:],
    lambda a: a.astype(np.float16),
    lambda a: a + 1000,
]


@settings(max_examples=400)
@given(st.sampled_from(FUZZED), st.randoms(use_true_random=False))
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_forged_file_is_refused_or_runs_safely(tmp_path_factory, recipe, random):
    def forge(header, tensors):
        if random.random() < 0.4:
            name = random.choice(sorted(tensors))
            tensors[name] = np.ascontiguousarray(random.choice(DAMAGE)(tensors[name]))
            return
        stage = random.choice(list(header["stages"].values()))
        place = random.choice([header, header["summary"], stage, *[stage["settings"] or stage] * 4])
        place[random.choice(sorted(place))] = random.choice(VALUES)

    path = rewrite(KEPT / f"{recipe}.covdesc", tmp_path_factory.getbasetemp() / "forged", forge)
    with suppress(CovdescError):
        assert len(covdesc.load(path).predict([samples.surface("fine", 0)])) == 1


def test_a_full_disk_leaves_the_old_model(tmp_path, model_file, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "m").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(covdesc.OutputError, match="No space"):
        covdesc.load(model_file).save(path)
    assert [p.read_bytes() for p in tmp_path.iterdir()] == [b"old"]


def test_a_saved_model_has_ordinary_permissions(tmp_path, model_file):
    (tmp_path / "plain").touch()
    assert model_file.stat().st_mode == (tmp_path / "plain").stat().st_mode
