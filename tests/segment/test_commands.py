import csv
import json

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import covdesc
from tests.segment import scenes


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return scenes.write_folder(tmp_path_factory.mktemp("steel"))


@pytest.fixture(scope="module")
def segmenter(data, tmp_path_factory):
    picture, mask = scenes.textured(9, (192, 256))
    path = tmp_path_factory.mktemp("model") / "m.covdesc"
    covdesc.Segmenter().fit([picture], [mask * 85]).save(path)
    return path


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_training_finds_the_task_and_lists_the_classes(run, data, tmp_path):
    out = run("train", data, "-o", tmp_path / "m").out
    counts = sum(np.bincount(scenes.textured(seed)[1].ravel()) for seed in range(3))
    assert all(f"{count:,}" in out for count in counts)
    assert json.loads(run("info", tmp_path / "m", "--json").out)["task"] == "segment"


def test_one_picture_and_its_strokes_are_enough(run, tmp_path):
    picture, mask = scenes.textured(0, (256, 256))
    given = (
        scenes.save(picture, tmp_path / "a.tif"),
        "--strokes",
        scenes.save(scenes.strokes(mask), tmp_path / "s.png"),
    )
    assert "learnt from strokes" in run("train", *given, "-o", tmp_path / "m").out
    scores = json.loads(
        run("evaluate", *given, "--json", "--folds", 3, "--report", tmp_path / "r.html").out
    )
    assert (scores["protocol"], scores["area_error"]) == (
        "3-fold cross-validation over whole strokes",
        None,
    )
    assert scores["mean_iou"] > 0.7
    assert (
        "--masks or --strokes"
        in run("train", given[0], "--task", "segment", "-o", tmp_path / "m").err
    )


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_folder_is_mapped_to_files_that_agree(run, data, segmenter, tmp_path, suffix):
    out = tmp_path / "maps"
    assert (
        run("map", segmenter, data / "images", "-o", out, *["--tiff"] * (suffix == ".tif")).status
        == 0
    )
    found = covdesc.load(segmenter).map(data / "images/1.png")
    read = tifffile.imread if suffix == ".tif" else lambda path: np.asarray(Image.open(path))
    labels = read(out / f"1.labels{suffix}")
    assert_array_equal(labels, found.classes[found.labels])
    assert_array_equal(read(out / f"1.confidence{suffix}"), np.rint(255 * found.confidence))
    assert covdesc.read_image(out / "1.overlay.jpg").shape == (*labels.shape, 3)
    areas, objects = (
        [r for r in rows_of(out / n) if r["path"].endswith("1.png")]
        for n in ("areas.csv", "objects.csv")
    )
    assert len(areas) == 3
    for row in areas:
        own = sum(int(one["area"]) for one in objects if one["label"] == row["label"])
        assert int(row["pixels"]) == own == np.sum(labels == int(row["label"]))


def test_mapping_again_replaces_only_earlier_outputs_and_reports_bad_files(
    run, segmenter, tmp_path
):
    for name in "a.png", "a.jpg", "sub/=b.png":
        scenes.save(scenes.textured(0)[0], tmp_path / name)
    (tmp_path / "cut.png").write_bytes(b"\x89PNG")
    for _ in range(2):
        result = run("map", segmenter, tmp_path, "-o", tmp_path)
        assert (result.status, len(result.out.splitlines())) == (1, 3)
    assert (tmp_path / "sub/=b.png.labels.png").exists()
    assert ["damaged" in row["error"] for row in rows_of(tmp_path / "areas.csv")].count(True) == 1
    assert "has a mask of its name" in run("evaluate", tmp_path, "--task", "segment").err
    (tmp_path / "areas.csv").write_text("my own notes")
    assert "--force" in run("map", segmenter, tmp_path, "-o", tmp_path).err
    assert (tmp_path / "areas.csv").read_text() == "my own notes"


@pytest.mark.parametrize("name", ["out.png", "out.svg"])
def test_one_picture_gets_an_overlay(run, data, segmenter, tmp_path, name):
    result = run("map", segmenter, data / "images/0.png", "-o", tmp_path / name)
    assert "85 is orange" in result.err
    assert (tmp_path / name).exists()
    assert "need a folder" in run("map", segmenter, data / "images", "-o", tmp_path / name).err


def test_predict_gives_area_fractions(run, data, segmenter):
    records = json.loads(run("predict", segmenter, data / "images", "--json").out)
    truth = np.bincount(scenes.textured(2)[1].ravel()) / (128 * 160)
    assert list(records[2]["fractions"].values()) == pytest.approx(truth, abs=0.05)
    assert run("predict", segmenter, data / "images", "--csv").out.startswith("path,fraction_0,")
    assert "no descriptor" in run("embed", segmenter, data / "images", "-o", data / "v.npz").err


def test_the_report_shows_four_panels_for_each_picture_and_escapes_names(run, tmp_path):
    rows = ["path,label,x,y,width,height"]
    for seed in range(2):
        picture = scenes.plain(seed, (48, 64))[0]
        picture[10:30, 20:40] = 255
        scenes.save(picture, tmp_path / f"{seed}.png")
        rows.append(f"{seed}.png,=<b>x,20,10,20,20")
    (tmp_path / "all.csv").write_text("\n".join(rows))
    outputs = "--report", tmp_path / "r.html", "--results", tmp_path / "r.csv"
    assert "The labels are boxes" in run("evaluate", tmp_path / "all.csv", *outputs).out
    page = (tmp_path / "r.html").read_text("utf-8")
    assert (page.count("<img"), "<b>x" in page, "&lt;b&gt;x" in page) == (8, False, True)
    assert [row["label"] for row in rows_of(tmp_path / "r.csv")] == ["background", "'=<b>x"] * 2


def test_a_manifest_with_boxes_can_still_train_a_classifier(run, folder, tmp_path):
    rows = [f"{path},{path.parent.name},1,1,9,9" for path in sorted(folder.glob("*/*.png"))]
    (tmp_path / "all.csv").write_text("\n".join(["path,label,x,y,width,height", *rows]))
    for options in ("--task", "classify"), ("--recipe", "tsai"):
        assert (
            "of 3 classes" in run("train", tmp_path / "all.csv", "-o", tmp_path / "m", *options).out
        )
