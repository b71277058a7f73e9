"""Runs on a Dask cluster of our own, on loopback."""

import json
import socket
import subprocess
import sys

import pytest
from batches import SLOW, batch, recorded, scores, start, wait_for
from distributed import Client
from tables import PENGUINS, write, write_mixed


class Cluster:
    """A scheduler and its workers, in a folder that has none of the data."""

    def __init__(self, home):
        self.home, self.processes = home, []

    def launch(self, role, *more):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *more]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command += ["--scheduler-file", "scheduler.json"]
        quiet = subprocess.DEVNULL
        self.processes.append(subprocess.Popen(command, cwd=self.home, stdout=quiet, stderr=quiet))
        return self.processes[-1]

    def add_workers(self, count, threads=1):
        options = ("--nthreads", str(threads), "--no-nanny")
        workers = [self.launch("worker", *options) for _ in range(count)]
        wait_for(lambda: len(self.client.nthreads()) == count)
        return workers


@pytest.fixture
def cluster(tmp_path):
    made = Cluster(tmp_path / "elsewhere")
    made.home.mkdir()
    try:
        made.launch("scheduler", "--port", "0")
        file = made.home / "scheduler.json"
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        made.address = json.loads(file.read_text())["address"]
        with Client(made.address, set_as_default=False) as made.client:
            yield made
    finally:
        for one in made.processes:
            one.kill()
            one.wait()


def test_a_cluster_gives_the_local_results_and_outlives_a_worker(process, cluster):
    address, workers = cluster.address, cluster.add_workers(2)
    data = (write_mixed("pair"), "-t", "pair", "-a", "knn", "-a", "naive-bayes", "--json")
    for command, key, more in (("compare", "results", []), ("tune", "trials", ["--trials", 9])):
        local, remote = (
            process(command, *data, *more, *flags).json for flags in ([], ["--scheduler", address])
        )
        assert [r.get("metrics", r.get("score")) for r in remote[key]] == [
            r.get("metrics", r.get("score")) for r in local[key]
        ]
    local = batch(process, SLOW, "--runs-dir", "local").json
    before = len(recorded())
    running = start("batch", "grid.yaml", "--scheduler", address, "--json")
    wait_for(lambda: len(recorded()) >= before + 3)
    workers[0].kill()
    assert len(recorded()) < before + 16
    assert scores(json.loads(running.communicate(timeout=120)[0])) == scores(local)
    assert len(recorded()) == before + 16
    assert process("evaluate").status == 0


def test_an_unreachable_scheduler_is_a_clear_error(process):
    # A port of our own that nothing listens on.
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{taken.getsockname()[1]}"
        process("compare", PENGUINS, "-t", "species", "--scheduler", address).refused(
            "Cannot reach", address
        )


def test_a_batch_outlives_a_restart_of_its_only_worker_but_not_the_scheduler(cluster):
    write_mixed("pair")
    (worker,) = cluster.add_workers(1)
    grid = write(SLOW.split("grid:")[0] + "grid: {seed: [0]}", "grid.yaml")
    running = start("batch", grid, "--scheduler", cluster.address, "--json")
    # The worker then has the only copy of the data, as after Dask's memory manager has run.
    wait_for(lambda: any("perform" in str(keys) for keys in cluster.client.processing().values()))
    worker.kill()
    worker.wait()
    wait_for(lambda: not cluster.client.nthreads())
    cluster.add_workers(1)
    out, errors = running.communicate(timeout=120)
    assert (running.returncode, errors) == (0, "")
    assert json.loads(out)["ran"] == 1
    running = start("batch", write(SLOW, "grid.yaml"), "--scheduler", cluster.address)
    wait_for(lambda: len(recorded()) > 1)
    cluster.processes[0].kill()
    errors = running.communicate(timeout=120)[1]
    assert (running.returncode, errors.startswith("error: Lost the scheduler")) == (1, True), errors


def test_a_worker_with_threads_keeps_runs_apart_and_needs_our_version(mlcli, cluster):
    cluster.add_workers(1, threads=3)
    write_mixed("pair")
    for grid in (
        "env: Blackjack-v1\nalgorithm: q-learning\nparams: {episodes: 500}",
        "data: data.csv\ntarget: pair\nalgorithm: naive-bayes",
    ):
        grid += "\ngrid: {seed: [0, 1, 2]}"
        local = batch(mlcli, grid, "--runs-dir", "local", "--threads", 1).json
        assert scores(batch(mlcli, grid, "--scheduler", cluster.address).json) == scores(local)
    cluster.client.run(exec, "import mlcli; mlcli.__version__ = '0.0.9'", {})
    batch(mlcli, grid, "--scheduler", cluster.address, "--runs-dir", "new").refused(
        "mlcli version", "0.0.9"
    )
