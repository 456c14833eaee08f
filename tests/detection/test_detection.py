import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from scipy.linalg import eigvalsh
from skimage import data

import covdesc
from covdesc import CovdescError, detect
from covdesc.io.resizing import rescale
from covdesc.tasks.detect import channels
from covdesc.tasks.detect.boxes import intersection_over_union
from covdesc.tasks.detect.template import ScaledTemplate
from tests import reference

SCENE = covdesc.read_image(data.coffee()[::2, ::2])
BOX = (150, 110, 52, 44)
TEMPLATE = SCENE[110:154, 150:202]
PAPER = {"scales": [1], "stride": 1, "rerank": False, "channels": "tsai"}


def box_of(match):
    return match.x, match.y, match.width, match.height


def noisy(picture):
    return (picture + np.random.default_rng(0).normal(0, 0.02, picture.shape)).clip(0, 1)


def test_the_papers_search_matches_numpy():
    scene, template = SCENE[100:140, 140:190], noisy(SCENE[20:34, 60:76])
    features = reference.basic_channels(scene)
    wanted = reference.basic_channels(template)[1:-1, 1:-1]
    windows = np.lib.stride_tricks.sliding_window_view(features[1:-1, 1:-1], wanted.shape)[:, :, 0]
    distances = np.empty(windows.shape[:2])
    for at in np.ndindex(distances.shape):
        pair = (reference.covariance(f, floor=1e-6) for f in (windows[at], wanted))
        distances[at] = np.linalg.norm(np.log(eigvalsh(*pair)))
    (best,) = detect(template, scene, top=1, **PAPER)
    assert (best.y, best.x) == np.unravel_index(distances.argmin(), distances.shape)
    assert best.distance == pytest.approx(distances.min(), abs=1e-4)
    drawn = covdesc.Detector(template, top=1, **PAPER).distance_map(scene)
    assert_allclose(drawn[7:34, 8:43], distances, atol=1e-4)


@pytest.mark.parametrize(
    "options", [{"top": 5}, {"top": 7, **PAPER}, {"threshold": 2.5, **PAPER}, {}]
)
def test_pruning_returns_what_the_exhaustive_search_does(monkeypatch, options):
    pruned = detect(noisy(TEMPLATE), SCENE, **options)
    monkeypatch.setattr(ScaledTemplate, "lower_bounds", lambda _, windows: np.zeros(len(windows)))
    assert pruned
    assert detect(noisy(TEMPLATE), SCENE, **options) == pruned


@pytest.mark.parametrize("name", channels.CHANNELS)
def test_an_exact_copy_is_found_to_the_pixel(name):
    (best,) = detect(SCENE, SCENE, box=BOX, top=1, channels=name)
    assert (box_of(best), round(best.distance, 3)) == (BOX, 0)


@pytest.mark.parametrize("scale", [0.7, 1.4])
def test_the_default_answers_is_it_here(scale):
    detector = covdesc.Detector(noisy(rescale(TEMPLATE, scale)))
    assert intersection_over_union(box_of(detector.find(SCENE * 0.85)[0]), BOX) > 0.7
    assert detector.find(data.chelsea()) == []


def test_each_copy_is_reported_once_and_strips_change_nothing(monkeypatch):
    scene = covdesc.read_image(data.gravel()[:400, :200])
    corners = {(3, 0), (120, 77), (60, 200), (148, 356)}
    for x, y in corners:
        scene[y : y + 44, x : x + 52] = TEMPLATE
    for pixels in 1 << 22, 200 * 50:
        monkeypatch.setattr(channels, "_STRIP_PIXELS", pixels)
        assert sorted(map(box_of, detect(TEMPLATE, scene))) == sorted((*c, 52, 44) for c in corners)


@pytest.mark.parametrize(
    ("template", "options", "message"),
    [
        (np.full((20, 20, 3), 0.3) * [1, 2, 3], {}, "flat"),
        (SCENE, {}, r"\(300x200\) is larger than the scene \(52x44\) at every scale"),
        (SCENE[:2, :40], {"scales": [1]}, "under 4 pixels"),
        (SCENE, {"box": (290, 0, 20, 20)}, "outside the 300x200 picture"),
        (TEMPLATE, {"scales": [0]}, "scales"),
        (TEMPLATE, {"rerank": False}, "give a threshold"),
    ],
)
def test_what_cannot_be_searched_is_explained(template, options, message):
    with pytest.raises(CovdescError, match=message):
        detect(template, TEMPLATE, **options)


def test_the_command_searches_many_scenes_and_draws(tmp_path, run):
    Image.fromarray(data.coffee()[::2, ::2]).save(scene := tmp_path / "$x_^$.png")
    Image.fromarray(data.grass()[:150, :150]).save(other := tmp_path / "grass.png")
    words = "detect", scene, scene, other, "--box", "150,110,52,44"
    result = run(*words, tmp_path / "gone.png", "--json", "--draw", tmp_path / "out.png")
    (found,) = json.loads(result.out)
    assert [found[key] for key in ("path", "x", "y", "width", "height")] == [str(scene), *BOX]
    assert (result.status, "gone.png does not exist" in result.err) == (1, True)
    assert covdesc.read_image(tmp_path / "out.png").std() > 0.1
    assert "one of the inputs" in run(*words, "--draw", other).err
