import csv
import json
import os
import signal
import statistics
import subprocess
from pathlib import Path

import psutil
import pytest
from commands import invoke, invoke_json
from helpers import CONFIGS, cli, command, result_bytes, write_idx_folder

from sgdrun.training.trainer import Trainer

ENERGY = CONFIGS / "energy.yaml"
IN_PROCESSES = "from sgdrun.runner import pool; pool.PROCESSES_ABOVE_SECONDS = 0"


def test_seeds_are_replicates_and_settings_are_ranked_by_their_mean():
    runs = invoke_json("sweep", ENERGY, "alpha=9,0.001,0.05", "seed=0,1,2", "epochs=2")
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
    assert "2 of them to run" in invoke("sweep", ENERGY, "alpha=0.01,0.02", "--dry-run").stdout
    assert not Path("runs").exists()
    invoke("sweep", ENERGY, "alpha=0.01,0.02")
    assert "1 new run, 2 reused" in invoke("sweep", ENERGY, "alpha=0.01,0.02,0.03").stdout
    assert not list(Path("runs").glob("*/checkpoints.npy"))
    assert Path(invoke_json("train", ENERGY, "alpha=0.01")[0]["dir"], "checkpoints.npy").exists()
    assert len(invoke_json("list")) == 3


def test_a_crash_is_reported_and_the_others_go_on(monkeypatch):
    advance = Trainer.advance
    monkeypatch.setattr(
        Trainer, "advance", lambda self: 1 / 0 if self.problem.config.alpha == 0.02 else advance(self)
    )
    done = invoke("sweep", ENERGY, "alpha=0.01,0.02,0.03", "--json", status=1)
    assert sorted(json.loads(line)["status"] for line in done.stdout.splitlines()) == [
        "failed",
        "finished",
        "finished",
    ]
    assert "α = 0.02" in done.stderr
    assert "ZeroDivisionError" in done.stderr


@pytest.mark.parametrize("settings", [("engine=compiled",), ("engine=numpy", "B=500")])
def test_results_do_not_depend_on_workers_or_threads(settings):
    arguments = ("sweep", CONFIGS / "alg3.yaml", "epochs=1", *settings)
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    cli(*arguments, "seed=0,1,2", "-j1", "--runs-dir", "one", env=one_thread)
    for seeds in ("seed=0,1", "seed=2"):  # two runs with a core each, then one run with both
        invoke(*arguments, seeds, "-j2", "--runs-dir", "two")
    assert result_bytes("one") == result_bytes("two") != {}


def start_long_sweep():
    arguments = (
        "sweep",
        f"data={write_idx_folder('pictures')}",
        "engine=numpy",
        "B=1",
        "epochs=60",
        "checkpoint_every=5000",
        "seed=0,1,2,3,4,5",
        "-j2",
    )
    sweep = subprocess.Popen(
        command(*arguments, "--json", prelude=IN_PROCESSES),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    assert json.loads(sweep.stdout.readline())["status"] == "finished"
    return sweep


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_worker_processes_end_with_their_command(how):
    sweep = start_long_sweep()
    workers = psutil.Process(sweep.pid).children(recursive=True)
    sweep.send_signal(how)
    assert (
        "Traceback" not in sweep.communicate(timeout=30)[1]
    )  # returns once every process has let go of the pipes
    assert sweep.returncode == (130 if how == signal.SIGINT else -how)
    assert len(workers) >= 2
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in psutil.wait_procs(workers, timeout=2)[1])


def test_a_killed_worker_process_costs_no_result():
    sweep = start_long_sweep()
    next(
        child for child in psutil.Process(sweep.pid).children() if "LokyProcess" in " ".join(child.cmdline())
    ).kill()
    assert "died" in sweep.communicate(timeout=120)[1]
    assert (sweep.returncode, len(invoke_json("list"))) == (0, 6)
