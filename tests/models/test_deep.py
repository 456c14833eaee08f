import shutil

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covdesc
from tests import samples

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

TOKENS = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}
NETWORKS = {
    "ResNet": {"embedding_size": 8, "hidden_sizes": [8, 8, 16, 16], "depths": [1] * 4},
    "Dinov2": TOKENS | {"patch_size": 14},
    "ViT": TOKENS,
}


def small_backbone(folder, kind, seed=0):
    torch.manual_seed(seed)
    config = getattr(transformers, f"{kind}Config")(**NETWORKS[kind])
    getattr(transformers, f"{kind}Model")(config).save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("kind", NETWORKS)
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


@pytest.mark.parametrize("kind", NETWORKS)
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
