"""Install a wheel, an sdist and a git URL into clean environments outside the checkout, and use
each: python -m tests.install_check [PYTHON...]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests import samples

ROOT = Path(__file__).parents[1]


def check(python, source, place):
    def run(*words):
        return subprocess.run(
            words, cwd=place, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    run(python, "-m", "venv", "--clear", "env")
    run("env/bin/pip", "install", "--quiet", source)
    run("env/bin/covdesc", "train", "pictures", "-o", "m.covdesc")
    run("env/bin/covdesc", "evaluate", "new", "--model", "m.covdesc", "--report", "r.html")
    assert run("env/bin/covdesc", "predict", "m.covdesc", "new/fine").split()[0] == "fine"
    print("ok:", run(python, "--version").strip(), source, flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        samples.write_surfaces(Path(folder, "pictures"))
        samples.write_surfaces(Path(folder, "new"), 2, start=20)
        subprocess.run(
            [sys.executable, "-m", "build", "--outdir", folder, ROOT],
            check=True,
            capture_output=True,
        )
        for python in sys.argv[1:] or [sys.executable]:
            for source in *Path(folder).glob("covdesc-*"), f"git+{ROOT.as_uri()}":
                check(python, source, folder)
