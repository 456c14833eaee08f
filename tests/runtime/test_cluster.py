import os
import pickle
import signal
import socket
import subprocess
import sys

import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone

import covdesc
from covdesc._runtime import cluster as runtime
from tests.runtime.test_runtime import SMALL_EVLAD, trained


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_a_cluster_gives_identical_results_though_a_worker_is_killed(
    folder, model_file, tmp_path, monkeypatch
):
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster,
        Client(cluster) as client,
    ):
        remote = trained(folder, tmp_path / "a", scheduler=cluster.scheduler_address, **SMALL_EVLAD)
        assert remote == trained(folder, tmp_path / "b", **SMALL_EVLAD)
        estimator = covdesc.Classifier(scheduler=client)
        assert clone(estimator).scheduler is client
        assert pickle.loads(pickle.dumps(estimator)).scheduler == cluster.scheduler_address
        monkeypatch.chdir(folder)
        paths = sorted(path.relative_to(folder) for path in folder.rglob("*.png")) * 8
        answers = covdesc.load(model_file).set_params(scheduler=client).iter_predict(paths)
        found = [next(answers)]
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        assert [*found, *answers] == list(covdesc.load(model_file).iter_predict(paths))


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_an_absent_scheduler_gets_a_clear_error(folder, model_file, run):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        assert (
            f"no Dask scheduler answers at {address}"
            in run("predict", model_file, folder, "--scheduler", address).err
        )


@pytest.mark.parametrize(("victim", "message"), [(0, "was lost"), (1, "lost all its workers")])
def test_a_cluster_that_dies_ends_the_run_with_one_line(folder, model_file, victim, message):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = str(unused.getsockname()[1])
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    impatient = f"import {runtime.__name__} as c; c._WORKERS_SECONDS = 2"
    impatient += "; from covdesc.cli import run; run()"
    commands = ["scheduler", "--port", port], ["worker", address, "--no-nanny", "--nthreads", "1"]
    servers = [subprocess.Popen([*dask, *c, *local], stderr=subprocess.DEVNULL) for c in commands]
    try:
        with Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=60)
        words = ["predict", model_file, *[folder] * 500, "--scheduler", address]
        with subprocess.Popen(
            [sys.executable, "-c", impatient, *words],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            process.stdout.readline()
            servers[victim].kill()
            _, err = process.communicate(timeout=90)
        assert (process.returncode, len(err.splitlines()), message in err) == (1, 1, True), err
    finally:
        for server in servers:
            server.kill()
            server.wait()
