import dataclasses
import hashlib
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covdesc
from covdesc._runtime.batching import DynamicBatcher
from covdesc.features import backbones, checkpoints
from tests import samples
from tests.models.backbones import NETWORKS, small_backbone

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
safetensors = pytest.importorskip("safetensors.torch")


MAIN_FAMILIES = ["ResNet", "Dinov2", "ViT"]


@pytest.mark.parametrize("kind", MAIN_FAMILIES)
def test_a_backbone_is_stored_by_the_identity_of_its_weights(tmp_path, kind):
    settings = {"backbone": small_backbone(tmp_path / "net", kind), "channels": 8}
    threads = torch.get_num_threads()
    model = covdesc.Classifier("deep", settings=settings).fit(*samples.surfaces(5))
    tests, truth = samples.surfaces(2, 30)
    assert model.score(tests, truth) > 0.8
    assert torch.get_num_threads() == threads
    model.save(tmp_path / "m")
    moved = covdesc.load(
        tmp_path / "m",
        settings={"backbone": str(shutil.move(tmp_path / "net", tmp_path / "moved"))},
    )
    assert_array_equal(moved.predict_proba(tests), model.predict_proba(tests))
    other = covdesc.load(
        tmp_path / "m", settings={"backbone": small_backbone(tmp_path / "other", kind, seed=1)}
    )
    with pytest.raises(covdesc.CovdescError, match="other weights"):
        other.predict(tests)


@pytest.mark.parametrize("kind", MAIN_FAMILIES)
def test_bfloat16_leaves_the_probabilities_nearly_as_they_are(tmp_path, kind):
    settings, tests = {"backbone": small_backbone(tmp_path, kind)}, samples.surfaces(2, 30)[0]
    models = (covdesc.Classifier("deep", settings=settings | {"exact": e}) for e in (False, True))
    assert_allclose(*(m.fit(*samples.surfaces(5)).predict_proba(tests) for m in models), atol=0.03)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_cuda_agrees_with_the_cpu(tmp_path):
    settings = {"backbone": small_backbone(tmp_path, "Dinov2"), "exact": True}
    pictures, labels = samples.surfaces(2)
    models = (
        covdesc.Classifier("deep", settings=settings | {"device": device})
        for device in ("cpu", "cuda")
    )
    assert_allclose(
        *(model.fit(pictures, labels).transform(pictures) for model in models), atol=0.02
    )


def load(folder):
    return backbones.load_backbone(str(folder), None, "cpu", exact=True)


def fitted(backbone, **settings):
    settings |= {"backbone": str(backbone), "channels": 4}
    return covdesc.Classifier("deep", settings=settings).fit(*samples.surfaces(1))


def change_weights(folder, change):
    weights = {k: w.clone() for k, w in safetensors.load_file(folder / "model.safetensors").items()}
    safetensors.save_file(change(weights), folder / "model.safetensors")


@pytest.mark.parametrize("kind", NETWORKS)
def test_each_family_takes_any_shape_and_summarises_the_whole_picture(tmp_path, kind, monkeypatch):
    model = fitted(small_backbone(tmp_path, kind))
    shapes = (48, 56), (30, 400), (500, 90), (7, 7), (48, 56)
    rows = model.transform([samples.surface("fine", 0, shape) for shape in shapes])
    assert_array_equal(rows[0], rows[-1])
    network, picture = load(tmp_path), np.random.default_rng(0).random((224, 224, 3), np.float32)
    monkeypatch.setattr(backbones, "_rms_normalised", lambda layer: layer)
    _, last, summary, _ = network(picture, channels=512, first_token=False)
    has_class_token = any(
        "cls_token" in n or "class_emb" in n for n in network.network.state_dict()
    )
    assert np.allclose(summary, last.mean(axis=(0, 1)), atol=1e-5) != has_class_token
    assert not np.allclose(summary, last[0, 0], atol=1e-5)


@pytest.mark.parametrize("kind", MAIN_FAMILIES)
def test_pictures_that_wait_for_the_device_share_a_batch(tmp_path, kind):
    alone, sizes = load(small_backbone(tmp_path, kind)), []
    batched = dataclasses.replace(alone, batcher=DynamicBatcher())
    rng = np.random.default_rng(0)
    pictures = [rng.random((224, width, 3), np.float32) for width in (224, 448) * 3]
    expected = [alone(picture, 4, False) for picture in pictures]
    hook = alone.network.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    with hook, ThreadPoolExecutor(len(pictures)) as pool:
        with batched.batcher._device:
            answers = [pool.submit(batched, picture, 4, False) for picture in pictures]
            while sum(map(len, list(batched.batcher._waiting.values()))) < len(pictures):
                time.sleep(0.001)
        for answer, outputs in zip(answers, expected, strict=True):
            for found, wanted in zip(answer.result(), outputs, strict=True):
                assert_allclose(found, wanted, atol=1e-4)
    assert sizes == [3, 3]


def test_every_supported_family_is_tested():
    types = {getattr(transformers, f"{kind}Config").model_type for kind in NETWORKS}
    assert sorted(name.removesuffix("_vision_model") for name in types) == backbones.FAMILIES


def test_another_family_is_refused_by_name(tmp_path):
    with pytest.raises(covdesc.InputError, match="family vit_mae, which is not supported"):
        fitted(small_backbone(tmp_path, "ViTMAE"))


def test_a_checkpoint_with_missing_weights_is_refused(tmp_path):
    small_backbone(tmp_path, "ViT")
    change_weights(tmp_path, lambda found: {k: w for k, w in found.items() if ".1." not in k})
    with pytest.raises(covdesc.InputError, match="lacks 16 weights"):
        fitted(tmp_path)


def test_the_digest_follows_the_weights_and_not_their_packaging(tmp_path):
    small_backbone(tmp_path / "plain", "ViT")
    sharded = shutil.copytree(tmp_path / "plain", tmp_path / "sharded")
    weights = safetensors.load_file(sharded / "model.safetensors")
    with_head = {f"vit.{name}": w.clone() for name, w in weights.items() if "pooler" not in name}
    with_head["classifier.bias"] = torch.ones(2)
    shards = {name: f"model-{number % 2}.safetensors" for number, name in enumerate(with_head)}
    for shard in set(shards.values()):
        own = {name: w for name, w in with_head.items() if shards[name] == shard}
        safetensors.save_file(own, sharded / shard)
    index = json.dumps({"metadata": {}, "weight_map": shards})
    (sharded / "model.safetensors.index.json").write_text(index)
    (sharded / "model.safetensors").unlink()
    assert load(tmp_path / "sharded").digest == load(tmp_path / "plain").digest

    def swap_layers(found):
        return {
            k.replace(".0.", ".x.").replace(".1.", ".0.").replace(".x.", ".1."): w
            for k, w in found.items()
        }

    change_weights(shutil.copytree(tmp_path / "plain", tmp_path / "swapped"), swap_layers)
    assert not load(tmp_path / "swapped").has_weights(load(tmp_path / "plain").digest)


@pytest.mark.parametrize("kind", NETWORKS)
def test_a_format_1_digest_is_recognised(tmp_path, kind):
    network = load(small_backbone(tmp_path, kind))
    digest = hashlib.sha256(network.mean.tobytes() + network.std.tobytes())
    for weights in network.network.state_dict().values():
        digest.update(weights.numpy().tobytes() if weights.is_floating_point() else b"")
    assert network.has_weights(digest.hexdigest())
    if kind in ("ViT", "DeiT", "Swin", "Dinov2", "Dinov2WithRegisters", "IJepa"):
        prefix = network.network.base_model_prefix
        assert digest.hexdigest() in network.checkpoint.format_1_digests(prefix, [])


def test_a_hub_backbone_is_pinned_and_never_converted(tmp_path, monkeypatch):
    commits, asked = {None: "a" * 40, "a" * 40: "a" * 40, "b" * 40: "b" * 40}, []

    def snapshot_download(name, revision, **_):
        asked.append(revision)
        return tmp_path / commits[revision]

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    monkeypatch.setattr("transformers.modeling_utils.auto_conversion", None)
    small_backbone(tmp_path / ("a" * 40), "ResNet")
    (tmp_path / ("b" * 40)).mkdir()
    fitted("lab/net").save(tmp_path / "m")
    backbones._locate.cache_clear()
    commits[None] = "b" * 40  # The hub's main branch has moved on, and has no safetensors.
    assert len(covdesc.load(tmp_path / "m").predict(samples.surfaces(1)[0])) == 3
    assert asked[-1] == "a" * 40
    with pytest.raises(covdesc.InputError, match=r"needs config\.json and weights"):
        fitted("lab/net")
    commits[revision := checkpoints._PINNED_REVISIONS[checkpoints.DEFAULT_BACKBONE]] = "a" * 40
    checkpoints.find_checkpoint(checkpoints.DEFAULT_BACKBONE, None)
    assert asked[-1] == revision
