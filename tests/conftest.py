import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import covdesc
from covdesc.cli import main
from tests import samples

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("COVDESC_DATA")):
        pytest.skip("COVDESC_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Three classes of six pictures. Tests must not change it."""
    return samples.write_surfaces(tmp_path_factory.mktemp("surfaces"))


@pytest.fixture(scope="session")
def model_file(folder, tmp_path_factory):
    data, path = covdesc.read_dataset(folder), tmp_path_factory.mktemp("model") / "m.covdesc"
    covdesc.Classifier().fit(data.items, data.labels).save(path)
    return path


@pytest.fixture
def run(monkeypatch, capsys):
    """Run the command line in this process; gives its status, output and messages."""

    def run_(*words):
        monkeypatch.setattr(sys, "argv", ["covdesc", *map(str, words)])
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capsys.readouterr()
        code = ending.value.code
        return SimpleNamespace(
            status=int(bool(code)), out=out, err=err + (code if isinstance(code, str) else "")
        )

    return run_
