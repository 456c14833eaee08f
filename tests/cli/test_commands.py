import csv
import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

import covdesc
from covdesc.extraction.catalogue import PRESETS


def test_train_info_predict_and_evaluate(folder, tmp_path, run):
    model = tmp_path / "m.covdesc"
    assert (
        run(
            "train",
            folder,
            "-o",
            model,
            "--recipe",
            "object",
            "--set",
            "ridge=.01",
            "--set",
            "C=auto",
        ).status
        == 0
    )
    about = json.loads(run("info", model, "--json").out)
    assert (about["settings"]["ridge"], about["class_sizes"]) == (0.01, [6, 6, 6])
    assert "ridge=0.01" in run("info", model).out
    answers = json.loads(run("predict", model, folder / "fine", "--json", "--top", 2).out)
    assert [(a["label"], len(a["top"])) for a in answers] == [("fine", 2)] * 6
    table = run("evaluate", folder).out
    assert all(
        words in table
        for words in ("Accuracy", "Balanced accuracy", "Spread over folds", "streaked")
    )
    assert json.loads(run("evaluate", folder, "--json").out)["balanced_accuracy"] == 1


@pytest.mark.parametrize("name", PRESETS)
def test_every_setting_that_recipes_shows_can_be_typed_back(run, name):
    from covdesc.extraction.recipe import make_recipe

    typed = dict(line.split()[0].split("=") for line in run("recipes", name).out.splitlines())
    assert make_recipe(name, typed) == make_recipe(name)
    assert name in run("recipes").out


@pytest.fixture
def damaged(folder, tmp_path):
    shutil.copytree(folder, copy := tmp_path / "damaged")
    (copy / "fine/empty.png").touch()
    (copy / "coarse/=cut\x1b[2J.png").write_bytes((copy / "fine/00.png").read_bytes()[:999])
    return copy


def test_train_lists_all_bad_files_and_stops_unless_told(damaged, tmp_path, run):
    result = run("train", damaged, "-o", tmp_path / "m")
    assert (result.status, (tmp_path / "m").exists()) == (1, False)
    assert all(words in result.err for words in ("empty.png is empty", "cut off", "--skip-bad"))
    assert "\x1b" not in result.err
    assert "on 18 pictures" in run("train", damaged, "-o", tmp_path / "m", "--skip-bad").out


def test_predict_answers_for_the_rest_and_marks_bad_files(damaged, model_file, run, monkeypatch):
    monkeypatch.chdir(damaged / "coarse")
    result = run("predict", model_file, ".", "--csv")
    rows = list(csv.DictReader(result.out.splitlines()))
    assert (result.status, [row["label"] for row in rows]) == (1, ["coarse"] * 6 + [""])
    assert rows[-1]["path"].startswith("'=cut")
    assert "cut off" in json.loads(run("predict", model_file, ".", "--json").out)[-1]["error"]
    assert run("predict", model_file, ".").out.count("ERROR") == 1


def test_embed_writes_for_numpy_and_parquet(folder, damaged, model_file, tmp_path, run):
    assert run("embed", model_file, damaged, "-o", tmp_path / "v.npz").status == 1
    assert run("embed", model_file, folder, "-o", tmp_path / "v.parquet").status == 0
    with np.load(tmp_path / "v.npz") as saved:
        assert_array_equal(saved["vectors"], covdesc.load(model_file).transform(saved["paths"]))
        assert_array_equal(
            parquet.read_table(tmp_path / "v.parquet")["vector"].to_pylist(), saved["vectors"]
        )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["train", "nowhere", "-o", "no/such/m"], "there is no folder"),
        (["train", "nowhere", "-o", "."], "it is a folder"),
        (["train", "nowhere", "-o", "m"], "nowhere does not exist"),
        (["train", "nowhere", "-o", "m", "--set", "ridge"], "KEY=VALUE"),
        (["evaluate", "nowhere", "--report", "no/r.html"], "there is no folder"),
        (["predict", "nothing", "a.png"], "nothing does not exist"),
        (["detect", "a.png", "b.png", "--box", "1,2,x"], "not numbers"),
    ],
)
def test_mistakes_get_a_message(tmp_path, monkeypatch, run, words, message):
    monkeypatch.chdir(tmp_path)
    result = run(*words)
    assert (result.status, message in result.err) == (1, True)


def test_help_imports_nothing_heavy():
    script = (
        "import sys, covdesc.cli; sys.exit(bool({'numpy', 'numba', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_ctrl_c_stops_a_long_run_without_a_traceback(folder, model_file):
    words = [sys.executable, "-m", "covdesc", "predict", model_file, *[folder] * 500]
    restore = "import os, signal, sys; signal.signal(2, signal.SIG_DFL); "
    restore += "os.execv(sys.argv[1], sys.argv[1:])"
    with subprocess.Popen(
        [sys.executable, "-c", restore, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()
    assert (process.returncode, b"Traceback" in err) == (130, False)
    assert out.count(b"\n") < 1000
