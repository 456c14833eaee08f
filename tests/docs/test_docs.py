"""Every `sh` and `python` block of the docs runs, in the page's order.

Blocks that install things or start servers are marked `console`. `make docs` runs the gallery.
"""

import importlib
import inspect
import re
import runpy
import shlex
import sys
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

from tests import samples

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """What the docs take as given: the demo's pictures, and a few clips."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example"])
    matplotlib.use("agg")
    runpy.run_path(ROOT / "examples/demo_pictures.py")
    for i, (clip, label) in enumerate(zip(*samples.drifts(2), strict=True)):
        samples.write_clip(tmp_path / "clips" / label / f"{i}.mp4", clip)
    samples.write_clip(tmp_path / "long.mp4", samples.drifting(2, 9, frames=50))
    yield
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run_and_links_lead_somewhere(page, workplace, run):
    text, names = page.read_text("utf-8"), {}
    for language, block in re.findall(r"(?ms)^```(sh|python)\n(.*?)^```", text):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
        for line in block.splitlines() if language == "sh" else ():
            program, *words = shlex.split(line, comments=True)
            assert (program, run(*words).status) == ("covdesc", 0), line
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / link).exists(), link


def test_the_example_learns_from_own_matrices(capsys):
    matplotlib.use("agg")
    runpy.run_path(ROOT / "examples/own_matrices.py")
    pyplot.close("all")
    assert float(capsys.readouterr().out.split()[-1]) > 0.9


def test_the_method_page_names_real_functions():
    names = re.findall(r"`(covdesc\.[\w.]+):(\w+)`", (ROOT / "docs/method.md").read_text("utf-8"))
    assert len(names) > 15
    assert [name for name in names if not hasattr(importlib.import_module(name[0]), name[1])] == []


@pytest.mark.parametrize("name", ["", ".spd", ".stages", ".datasets", ".plot"])
def test_every_public_name_documents_its_parameters(name):
    module = importlib.import_module(f"covdesc{name}")
    for thing in (getattr(module, public) for public in module.__all__):
        if inspect.isfunction(thing) or hasattr(thing, "get_params"):
            documented = re.findall(r"(?m)^\**(\w[\w, ]*?)(?: : .*)?$", inspect.getdoc(thing))
            assert set(inspect.signature(thing).parameters) <= set(
                ", ".join(documented).split(", ")
            ), thing


@pytest.mark.parametrize("name", ["", ".spd", ".stages", ".datasets", ".plot"])
def test_every_public_annotation_resolves(name):
    module = importlib.import_module(f"covdesc{name}")
    for thing in filter(callable, (getattr(module, public) for public in module.__all__)):
        members = inspect.getmembers(thing, callable) if inspect.isclass(thing) else []
        for one in thing, *(member for key, member in members if not key.startswith("_")):
            assert isinstance(inspect.get_annotations(one), dict), one
