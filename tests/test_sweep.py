import csv
import json
import os
import signal
import statistics
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from helpers import CONFIGS, cli, cli_json, command, result_bytes, write_idx_folder

ENERGY = CONFIGS / "energy.yaml"
CRASH_AT_ALPHA = """
from sgdrun.training.trainer import Trainer
advance = Trainer.advance
Trainer.advance = lambda self: 1 / 0 if self.problem.config.alpha == 0.02 else advance(self)
"""


def test_seeds_are_replicates_and_settings_are_ranked_by_their_mean():
    runs = cli_json("sweep", ENERGY, "alpha=9,0.001,0.05", "seed=0,1,2", "epochs=2")
    (summary,) = Path("runs/sweeps").glob("*/summary.csv")
    rows = list(csv.DictReader(summary.read_text().splitlines()))
    assert [(row["alpha"], row["count"], row["diverged"]) for row in rows] == [
        ("0.05", "3", "0"),
        ("0.001", "3", "0"),
        ("9.0", "3", "3"),
    ]
    errors = [run["train_error"] for run in runs if run["config"]["alpha"] == 0.05]
    assert float(rows[0]["train_error_mean"]) == pytest.approx(statistics.mean(errors))
    assert float(rows[0]["train_error_std"]) == pytest.approx(statistics.stdev(errors))


def test_widening_runs_only_what_is_new_and_train_adds_checkpoints():
    assert "2 of them to run" in cli("sweep", ENERGY, "alpha=0.01,0.02", "--dry-run").stdout
    assert not Path("runs").exists()
    cli("sweep", ENERGY, "alpha=0.01,0.02")
    assert "1 new run, 2 reused" in cli("sweep", ENERGY, "alpha=0.01,0.02,0.03").stdout
    assert not list(Path("runs").glob("*/checkpoints.npy"))
    assert Path(cli_json("train", ENERGY, "alpha=0.01")[0]["dir"], "checkpoints.npy").exists()
    assert len(cli_json("list")) == 3


def test_a_crash_is_reported_and_the_others_go_on():
    done = cli("sweep", ENERGY, "alpha=0.01,0.02,0.03", "--json", prelude=CRASH_AT_ALPHA, status=1)
    assert sorted(json.loads(line)["status"] for line in done.stdout.splitlines()) == [
        "failed",
        "finished",
        "finished",
    ]
    assert "α = 0.02" in done.stderr
    assert "ZeroDivisionError" in done.stderr


@pytest.mark.parametrize("settings", [("engine=compiled",), ("engine=numpy", "B=500")])
def test_results_do_not_depend_on_workers_or_threads(settings):
    for folder, cores in (("one", "1"), ("two", "2")):
        threads = os.environ | {"OPENBLAS_NUM_THREADS": cores}
        cli(
            "sweep",
            CONFIGS / "alg3.yaml",
            "epochs=1",
            *settings,
            "seed=0,1",
            "-j",
            cores,
            "--runs-dir",
            folder,
            env=threads,
        )
        cli(
            "train",
            CONFIGS / "alg4.yaml",
            "epochs=1",
            *settings,
            "-j",
            cores,
            "--runs-dir",
            folder,
            env=threads,
        )
    assert result_bytes("one") == result_bytes("two") != {}


def start_long_sweep(*more):
    arguments = (
        "sweep",
        f"data={write_idx_folder('pictures')}",
        "engine=numpy",
        "B=1",
        "epochs=200",
        "checkpoint_every=5000",
        "seed=0,1,2,3,4,5",
        "-j2",
        *more,
    )
    sweep = subprocess.Popen(
        command(*arguments, "--json"), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    assert json.loads(sweep.stdout.readline())["status"] == "finished"
    return sweep, arguments


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_worker_processes_end_with_their_command(how):
    sweep, _ = start_long_sweep()
    workers = psutil.Process(sweep.pid).children(recursive=True)
    sweep.send_signal(how)
    assert (
        "Traceback" not in sweep.communicate(timeout=30)[1]
    )  # returns once every process has let go of the pipes
    assert sweep.returncode == (130 if how == signal.SIGINT else -how)
    assert len(workers) >= 2
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in psutil.wait_procs(workers, timeout=2)[1])


def test_a_killed_worker_process_costs_no_result():
    sweep, _ = start_long_sweep()
    next(
        child for child in psutil.Process(sweep.pid).children() if "LokyProcess" in " ".join(child.cmdline())
    ).kill()
    assert "died" in sweep.communicate(timeout=120)[1]
    assert (sweep.returncode, len(cli_json("list"))) == (0, 6)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers on loopback, each in a folder of its own."""
    processes = []

    def start(name, *arguments):
        (tmp_path / name).mkdir()
        call = [
            sys.executable,
            "-m",
            "dask",
            *arguments,
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        with (tmp_path / name / "log").open("w") as log:
            processes.append(subprocess.Popen(call, cwd=tmp_path / name, stdout=log, stderr=log))

    from distributed import Client

    try:
        start("scheduler", "scheduler", "--port", "0", "--scheduler-file", "../address.json")
        for name in ("first", "second"):
            start(name, "worker", "--scheduler-file", "../address.json", "--nthreads", "1", "--no-nanny")
        with Client(scheduler_file="address.json", timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            address = client.scheduler.address
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_local_result(cluster):
    address, workers = cluster
    sweep, arguments = start_long_sweep("--scheduler", address)
    Path("pictures").rename("hidden")  # the workers must not need the user's disk
    workers[0].kill()
    complaints = sweep.communicate(timeout=200)[1]
    assert sweep.returncode == 0, complaints
    Path("hidden").rename("pictures")
    cli(*arguments[:-2], "--runs-dir", "local")
    assert result_bytes("runs") == result_bytes("local")
    assert len(result_bytes("runs")) == 12
