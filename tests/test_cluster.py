"""Sweeps on a scheduler and workers that these tests start on the loopback address."""

import subprocess
import sys
from pathlib import Path

import pytest
from commands import invoke, invoke_json
from distributed import Client, LocalCluster, versions
from helpers import command, result_bytes

from sgdrun.runner import cluster as runner

ON_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
SWEEP = ("sweep", "data=pictures", "engine=numpy", "epochs=2", "seed=0,1,2,3,4,5")


@pytest.fixture
def start(tmp_path):
    """Starts Dask's commands, each in a folder of its own."""
    processes = []

    def start(*arguments):
        folder = tmp_path / f"machine-{len(processes)}"
        folder.mkdir()
        call = [sys.executable, "-m", "dask", *arguments, *ON_LOOPBACK]
        with (folder / "log").open("w") as log:
            processes.append(subprocess.Popen(call, cwd=folder, stdout=log, stderr=log))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def cluster():
    """A scheduler in this process, without workers."""
    with LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        yield cluster


def after_each_run(monkeypatch, act):
    """Has `act(count)` called while the sweep is under way."""
    count, produce = 0, runner.produce.produce

    def watched(*arguments):
        nonlocal count
        count += 1
        act(count)
        return produce(*arguments)

    monkeypatch.setattr(runner.produce, "produce", watched)


def test_a_sweep_outlives_its_only_worker_and_gives_the_local_result(cluster, start, pictures, monkeypatch):
    invoke(*SWEEP, "--runs-dir", "local")
    first = start("worker", cluster.scheduler_address, "--nthreads", "1", "--no-nanny")

    def replace_the_worker(count):
        if count == 1:
            Path("pictures").rename("hidden")  # the workers must not need the user's disk
            first.kill()
            first.wait()
            cluster.scale(1)

    after_each_run(monkeypatch, replace_the_worker)
    done = invoke(*SWEEP, "--scheduler", cluster.scheduler_address)
    assert "Waiting for a worker" in done.stderr
    assert result_bytes("runs") == result_bytes("local")
    assert len(result_bytes("runs")) == 12
    assert {run["config"]["data"] for run in invoke_json("list")} == {str(Path("pictures").absolute())}


def test_a_worker_that_joins_late_gets_runs(cluster, pictures, monkeypatch):
    def add_a_worker(count):
        if count == 1:
            cluster.scale(2)
            cluster.wait_for_workers(2, timeout=60)

    cluster.scale(1)
    after_each_run(monkeypatch, add_a_worker)
    invoke(*SWEEP, "--scheduler", cluster.scheduler_address)
    assert [worker.state.executed_count > 0 for worker in cluster.workers.values()] == [True, True]


def test_a_dask_of_another_version_gets_one_message(cluster, pictures, monkeypatch):
    async def older(*_, **__):
        found = versions.get_versions()
        return found | {"packages": found["packages"] | {"dask": "2020.1.0"}}

    monkeypatch.setitem(cluster.scheduler.handlers, "versions", older)
    (message,) = invoke(*SWEEP, "--scheduler", cluster.scheduler_address, status=2).stderr.splitlines()
    assert "the scheduler has Dask 2020.1.0" in message


def test_a_lost_scheduler_gets_one_message(start, pictures):
    scheduler = start("scheduler", "--port", "0", "--scheduler-file", "../address.json")
    with Client(scheduler_file="address.json", timeout=60) as client:
        address = client.scheduler.address
    call = command(*SWEEP, "--scheduler", address)
    with subprocess.Popen(call, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as sweep:
        assert "Waiting for a worker" in sweep.stderr.readline()
        scheduler.kill()
        (message,) = sweep.communicate(timeout=60)[1].splitlines()
    assert "connection to the Dask scheduler was lost" in message
    assert sweep.returncode == 1
