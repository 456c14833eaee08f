import csv
import json
import shutil

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from PIL import Image

import covdesc
from tests.anomaly.parts import covers, save, spotted, weave, write_mvtec


@pytest.fixture(scope="module")
def mvtec(tmp_path_factory):
    return write_mvtec(tmp_path_factory.mktemp("fabric"))


@pytest.fixture(scope="module")
def detector(mvtec, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.covdesc"
    covdesc.AnomalyDetector().fit(mvtec).save(path)
    return path


def rows_of(text):
    return list(csv.DictReader(text.splitlines()))


def trained(run, tmp_path, *words):
    assert not (result := run("train", *words, "-o", tmp_path / "m")).status, result.err
    info = json.loads(run("info", tmp_path / "m", "--json").out)
    return info["task"], info.get("good"), info.get("defective")


@pytest.mark.parametrize(
    ("part", "count"), [("", 20), ("train", 20), ("train/good", 20), ("train/good/000.png", 1)]
)
def test_good_pictures_alone_call_for_anomaly_detection(run, mvtec, tmp_path, part, count):
    assert trained(run, tmp_path, mvtec / part) == ("anomaly", count, 0)


def test_classes_are_still_classified_unless_the_task_is_named(run, mvtec, tmp_path):
    assert trained(run, tmp_path, mvtec / "test")[0] == "classify"
    assert trained(run, tmp_path, mvtec / "test", "--task", "anomaly") == ("anomaly", 4, 6)
    assert trained(run, tmp_path, mvtec / "test", "--false-reject-rate", "0.2") == ("anomaly", 4, 6)


def test_a_folder_above_the_classes_is_not_taken_for_good_pictures(run, folder, tmp_path):
    shutil.copytree(folder, tmp_path / "data" / "surfaces")
    assert "give " in run("train", tmp_path / "data", "-o", tmp_path / "m").err
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize("name", ["bad", "defects", "NG"])
def test_a_lone_folder_of_defects_in_a_data_set_is_not_learnt_as_good(run, mvtec, tmp_path, name):
    shutil.copytree(mvtec / "test" / "stain", tmp_path / "data" / name)
    assert run("train", tmp_path / "data", "-o", tmp_path / "m").status


def test_the_good_class_is_asked_for_if_no_name_tells(run, folder, tmp_path):
    assert "--good" in run("train", folder, "--task", "anomaly", "-o", tmp_path / "m").err
    assert trained(run, tmp_path, folder, "--task", "anomaly", "--good", "fine") == (
        "anomaly",
        6,
        12,
    )


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [
        ("path,label", "ok", "scratch"),
        ("path,mask", "", "{}/ground_truth/stain/000_mask.png"),
        ("path,label,mask", "good,", "stain,"),
        ("path,x,y,width,height", ",,,", "20,80,20,20"),
        ("path,x,y,width,height,label", ",,,,", "20,80,20,20,stain"),
    ],
)
def test_manifests(run, mvtec, tmp_path, header, good, bad):
    rows = [f"{mvtec}/train/good/00{k}.png,{good}" for k in range(4)]
    rows += [f"{mvtec}/test/stain/000.png,{bad.format(mvtec)}"]
    (tmp_path / "a.csv").write_text("\n".join([header, *rows]))
    assert trained(run, tmp_path, tmp_path / "a.csv", "--task", "anomaly") == ("anomaly", 4, 1)


@pytest.mark.parametrize("labels", [["Leinen"] * 4, ["good", "Good", "GOOD ", "ok"]])
def test_a_manifest_of_one_class_is_all_good(run, mvtec, tmp_path, labels):
    rows = [f"{mvtec}/train/good/{k:03}.png,{label}" for k, label in enumerate(labels)]
    (tmp_path / "a.csv").write_text("\n".join(["path,label", *rows]))
    assert trained(run, tmp_path, tmp_path / "a.csv") == ("anomaly", 4, 0)


def test_predictions_in_each_form(run, mvtec, detector, tmp_path):
    (tmp_path / "=cut.png").write_bytes(b"\x89PNG")
    paths = mvtec / "test/good/000.png", mvtec / "test/stain/000.png", tmp_path / "=cut.png"
    result = run("predict", detector, *paths, "--json")
    good, stained, cut = json.loads(result.out)
    assert result.status == 1
    assert (good["passed"], good["boxes"], cut["passed"], cut["reason"]) == (
        True,
        [],
        False,
        "unreadable",
    )
    assert covers(list(stained["boxes"][0].values()), 30, 90)
    assert [good["score"], stained["score"]] == covdesc.load(detector).decision_function(
        paths[:2]
    ).tolist()
    rows = rows_of(run("predict", detector, *paths, "--csv").out)
    assert [row["defects"] for row in rows] == ["0", "1", "0"]
    lines = run("predict", detector, *paths).out.splitlines()
    assert [line.split()[0] for line in lines] == ["pass", "FAIL", "FAIL"]


@pytest.mark.parametrize("given", ["whole", "model", "test folder"])
def test_evaluation_on_mvtecs_layout(run, mvtec, detector, given):
    words = {"whole": [mvtec], "model": [mvtec, "--model", detector]}.get(
        given, [mvtec / "test", "--model", detector]
    )
    found = json.loads(run("evaluate", *words, "--json").out)
    assert (found["count"], found["auroc"]["value"], found["missed"]["wrong"]) == (10, 1, 0)
    assert min(found["pixel_auroc"]["value"], found["aupro"]["value"]) > 0.95
    assert found["missed"]["interval"][1] > 0.3
    assert sorted(found["missed_by_kind"]) == ["hole", "stain"]


@pytest.mark.parametrize("change", ["inverted", "ones", "jpeg", "beside"])
def test_masks_as_people_save_them_give_the_same_scores(mvtec, detector, tmp_path, change):
    root = shutil.copytree(mvtec, tmp_path / "copy")
    for path in list(root.glob("ground_truth/*/*.png")):
        mask = np.asarray(Image.open(path))
        path.unlink()
        target = {
            "jpeg": path.with_suffix(".jpg"),
            "beside": root / "test" / path.parent.name / path.name,
        }
        save(
            {"inverted": 255 - mask, "ones": mask // 255}.get(change, mask),
            target.get(change, path),
        )
    found, expected = (covdesc.evaluate(data, model=detector) for data in (root, mvtec))
    assert len(found.verdicts) == 10
    assert found.pixel_auroc.value == pytest.approx(expected.pixel_auroc.value, abs=1e-3)


def test_cross_validation_of_good_pictures_gives_only_false_rejects(run, mvtec):
    found = json.loads(run("evaluate", mvtec / "train/good", "--folds", "2", "--json").out)
    assert (found["auroc"], found["missed"], found["false_rejects"]["items"]) == (None, None, 20)
    assert "cannot vouch" in " ".join(found["cautions"])


def test_training_pictures_are_not_scored(run, mvtec, detector):
    assert "inflate" in run("evaluate", mvtec / "train/good", "--model", detector).err


def test_the_report_shows_the_worst_and_keeps_names_as_text(run, mvtec, detector, tmp_path):
    root = shutil.copytree(mvtec, tmp_path / "copy")
    save(weave(90), root / "test/stain/<b>&.png")
    result = run(
        "evaluate",
        root,
        "--model",
        detector,
        "--report",
        tmp_path / "r.html",
        "--results",
        tmp_path / "r.csv",
    )
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "1 of 7" in result.out
    assert page.index("&lt;b&gt;&amp;.png") < page.index("Nearest good patch")
    assert "<b>&.png" not in page
    rows = rows_of((tmp_path / "r.csv").read_text("utf-8-sig"))
    assert [row["label"] for row in rows if row["correct"] == "False"] == ["stain"]


def test_a_folder_of_heat_maps_can_be_made_again_in_place(run, mvtec, detector, tmp_path):
    root = shutil.copytree(mvtec / "test", tmp_path / "pictures")
    for _ in range(2):
        assert not run("map", detector, root, "-o", root, "--tiff").status
    assert len(rows_of((root / "verdicts.csv").read_text("utf-8-sig"))) == 10
    assert (
        len(rows_of((root / "defects.csv").read_text("utf-8-sig")))
        == len(list(root.glob("*/*.defects.png")))
        == 6
    )
    expected = covdesc.load(detector).map(root / "hole/000.png")
    assert_allclose(tifffile.imread(root / "hole/000.scores.tif"), expected)


def test_one_heat_map_leaves_no_stale_defects_and_replaces_no_other_file(
    run, mvtec, detector, tmp_path
):
    out, sheet = tmp_path / "heat.png", tmp_path / "heat.defects.png"
    run("map", detector, mvtec / "test/hole/000.png", "-o", out, "--scores", tmp_path / "s.npz")
    assert np.asarray(Image.open(out)).shape[:2] == np.load(tmp_path / "s.npz")["scores"].shape
    before = np.asarray(Image.open(sheet)).mean()
    assert run("map", detector, mvtec / "test/good/000.png", "-o", out).out.startswith("pass")
    assert np.asarray(Image.open(sheet)).mean() > max(before, 250)
    assert not run("map", detector, mvtec / "test/hole/000.png", "-o", tmp_path / "heat.svg").status
    save(weave(0), sheet)
    assert "--force" in run("map", detector, mvtec / "test/hole/000.png", "-o", out).err


def test_an_update_passes_the_false_rejects(run, detector, model_file, tmp_path):
    path = save(spotted(weave(70), 50, 50)[0], tmp_path / "rejects" / "a.png")
    assert run("predict", detector, path).out.startswith("FAIL")
    assert not run("train", path.parent, "--update", detector, "-o", tmp_path / "m").status
    assert run("predict", tmp_path / "m", path).out.startswith("pass")
    assert (
        "only an anomaly model"
        in run("train", path.parent, "--update", model_file, "-o", tmp_path / "m").err
    )
