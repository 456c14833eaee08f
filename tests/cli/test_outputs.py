"""No output destroys a file, on any system."""

import json
import ntpath
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer.core
from numpy.testing import assert_array_equal
from PIL import Image

import covdesc
from covdesc import cli


@pytest.fixture
def files(folder, model_file, tmp_path, monkeypatch):
    """A working folder with a data set, a model, a manifest and a user's own files."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder, "set")
    shutil.copy(model_file, "m.covdesc")
    rows = [f"{p.as_posix()}\t{p.parent.name}" for p in Path("set").rglob("*.png")]
    Path("list.tsv").write_text("\n".join(["path\tlabel", *rows]))
    for name in "notes", "notes.csv", "notes.html", "notes.png", "notes.parquet":
        Path(name).write_text("mine")
    np.savez("notes.npz", labels=[1])
    Path("link.png").symlink_to("set/fine/00.png")
    return lambda: {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


MAP, DETECT = "map m.covdesc set/fine/00.png", "detect set/fine/00.png set/fine/01.png --top 1"
WRITERS = [
    ("train set -o", ""),
    ("evaluate set --results", ".csv"),
    ("evaluate set --report", ".html"),
    (f"{MAP} -o", ".png"),
    (f"{MAP} -o overlay.png --labels", ".png"),
    (f"{MAP} -o overlay.png --labels", ".npz"),
    (f"{DETECT} --draw", ".png"),
    ("embed m.covdesc set/fine -o", ".npz"),
    ("embed m.covdesc set/fine -o", ".parquet"),
]


@pytest.mark.parametrize(("command", "suffix"), WRITERS)
def test_only_an_earlier_output_is_replaced_unasked(files, run, command, suffix):
    words, before = [*command.split(), f"notes{suffix}"], files()
    assert "--force" in run(*words).err
    assert files() == before
    assert [run(*words, "--force").status, run(*words).status] == [0, 0]
    assert Path(words[-1]).read_bytes() != before[Path(words[-1]).absolute()]


@pytest.mark.parametrize("suffix", [".jpg", ".svg", ".pdf"])
def test_a_drawing_replaces_only_its_own_kind(files, run, suffix):
    assert [run(*MAP.split(), "-o", f"a{suffix}").status for _ in range(2)] == [0, 0]
    assert "--force" in run(*DETECT.split(), "--draw", f"a{suffix}").err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train list.tsv -o list.tsv", "one of the inputs"),
        ("train set -o set/fine/00.png", "not a .png file"),
        ("evaluate list.tsv --results list.tsv", "one of the inputs"),
        ("evaluate set --results set/fine/00.png", "must end in .csv"),
        ("evaluate set --report m.covdesc", "must end in .html"),
        ("evaluate set --report out --results OUT", "another output"),
        (f"{MAP} -o link.png", "one of the inputs"),
        (f"{MAP} -o a.png --labels ./a.png", "another output"),
        (f"{MAP} -o a.png --labels a.jpg", "must end in .npz"),
        ("detect set/fine/00.png set/fine --draw set/fine/01.png", "one of the inputs"),
        ("manifest set {label}/* -o list.xlsx", "must end in .csv"),
    ],
)
def test_not_even_force_replaces_an_input_or_mislabels_a_format(files, run, command, message):
    before = files()
    assert message in run(*command.split(), "--force").err
    assert files() == before


def test_the_library_guards_files_too(files):
    model, before = covdesc.load("m.covdesc"), files()
    with pytest.raises(covdesc.OutputError, match="force=True"):
        model.save("notes")
    assert files() == before
    model.save("notes", force=True)
    assert len(covdesc.load("notes").classes_) == 3


def test_a_files_format_follows_its_suffix(files, run):
    for name in "l.npz", "l.png", "l.tif":
        run(*MAP.split(), "-o", "a.png", "--labels", name)
    for name, file_format in ("l.png", "PNG"), ("l.tif", "TIFF"):
        with Image.open(name) as image, np.load("l.npz") as saved:
            assert image.format == file_format
            assert_array_equal(image, saved["labels"])
    run("evaluate", "set", "--results", "r.tsv")
    assert Path("r.tsv").read_text("utf-8-sig").startswith("path\tlabel\t")


def test_on_windows_a_quoted_wildcard_stays_a_pattern(files, run, monkeypatch):
    class Windows:
        name, path, environ, getenv = "nt", os.path, os.environ, staticmethod(os.getenv)

    for module in typer.core, cli:
        monkeypatch.setattr(module, "os", Windows)
    monkeypatch.chdir("set/fine")
    model = "../../m.covdesc"
    assert len(json.loads(run("predict", model, ".", "--exclude", "0[01]*", "--json").out)) == 4
    assert len(json.loads(run("predict", model, "*.png", "--json").out)) == 6


def test_redirected_output_is_utf8_whatever_the_code_page(files):
    shutil.copy("set/fine/00.png", "größe-木.png")
    words = [sys.executable, "-m", "covdesc", "predict", "m.covdesc", "größe-木.png", "--csv"]
    done = subprocess.run(
        words, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True
    )
    assert "größe-木.png,fine" in done.stdout.decode()


def test_files_on_another_drive_get_whole_paths(files, run, monkeypatch):
    monkeypatch.setattr(os.path, "relpath", lambda *_: ntpath.relpath("D:/set", "C:/"))
    assert run("manifest", "set", "{label}/*", "-o", "all.csv").status == 0
    data = covdesc.read_dataset("all.csv", exclude=["fine"])
    assert [path.is_absolute() and path.exists() for path in data.paths()] == [True] * 12


def test_a_file_that_excel_has_locked_loses_nothing(files, run, monkeypatch):
    run("evaluate", "set", "--results", "r.csv")
    replace = os.replace

    def unless_locked(source, target):
        if Path(target).name == "r.csv":
            raise PermissionError(13, "The process cannot access the file")
        replace(source, target)

    monkeypatch.setattr(os, "replace", unless_locked)
    result = run("evaluate", "set", "--results", "r.csv", "--report", "r.html")
    (spare,) = Path().glob("r-*.csv")
    assert (result.status, "Accuracy" in result.out, spare.name in result.err) == (1, True, True)
    assert (spare.read_bytes(), Path("r.html").exists()) == (Path("r.csv").read_bytes(), True)
