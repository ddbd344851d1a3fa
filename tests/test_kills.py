"""Commands killed at seeded random moments. Set SGDRUN_TEST_KILLS=100 for the full trial."""

import itertools
import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

import pytest
from commands import invoke
from helpers import ALGORITHMS, command, result_bytes, write

import sgdrun
from sgdrun.config import build_config, from_keywords
from sgdrun.runner import execute, produce
from sgdrun.runner.job import JobMaker

KILLS = int(os.environ.get("SGDRUN_TEST_KILLS", "8"))
SCHEDULES = ["constant", "inverse", "inverse-sqrt", "linear", "cosine", "step"]
OPTIMIZERS = ["sgd", "momentum", "nesterov", "adam"]
ITERATES = ["last", "average", "random"]
# Saving often, and saying when work begins, lets a short test stand for a long run.
PRELUDE = """
import os
from sgdrun.runner import execute
execute.SAVE_EVERY_SECONDS = 0.01
run = execute.Execution.run
execute.Execution.run = lambda *arguments: (os.write(1, b"."), run(*arguments))
"""


def method(number):
    algorithm = ALGORITHMS[number % 6]
    return {
        "algorithm": algorithm,
        "batch_size": 1 if algorithm.startswith("sgd") else 7,
        "schedule": SCHEDULES[(number + number // 6) % 6],
        "optimizer": OPTIMIZERS[number % 4],
        "iterate": ITERATES[number // 4 % 3],
        "gamma": 0.01,
    }


def arguments_for(number, pictures):
    settings = [
        pictures,
        *(f"{key}={value}" for key, value in method(number // 4).items()),
        "checkpoint_every=333",
    ]
    epochs = method(number // 4)["batch_size"] * 12
    engine = (
        ["engine=compiled", f"epochs={20 * epochs}"]
        if number // 4 % 2
        else ["engine=numpy", f"epochs={3 * epochs}"]
    )
    write("c.yaml", "methods: [{warmup: 0}, {warmup: 5}]\nseeds: 2\nsearch_seeds: 1\nfactor: 8")
    return [
        ["train", *settings, *engine],
        [
            "sweep",
            *settings,
            *engine,
            "seed=0,1",
            "keep_checkpoints=true",
            "-j1" if "numpy" in engine[0] else "-j2",
        ],
        ["tune", *settings, f"epochs={epochs // 2}", "--trials", "9"],
        ["compare", "c.yaml", *settings, f"epochs={epochs // 4}", "-j1"],
    ][number % 4]


@pytest.mark.parametrize("number", range(KILLS // 2))
def test_a_command_killed_twice_ends_as_if_it_never_was(number, pictures):
    generator, arguments = random.Random(number), arguments_for(number, pictures)
    invoke(*arguments, "--runs-dir", "whole")
    runs_dir, killed, longest_delay = "runs", 0, 0.4
    while killed < 2:
        how = generator.choice([signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
        with subprocess.Popen(command(*arguments, prelude=PRELUDE), stdout=PIPE, stderr=PIPE) as process:
            process.stdout.read(1)
            time.sleep(generator.uniform(0, longest_delay))
            process.send_signal(how)
            output, complaints = process.communicate()
        assert b"Traceback" not in complaints
        assert result_bytes(runs_dir).items() <= result_bytes("whole").items()
        if output.strip(b".") or result_bytes(runs_dir) == result_bytes("whole"):  # too late to count
            shutil.rmtree(runs_dir)
            longest_delay /= 2
        else:
            assert process.returncode == (-how if how == signal.SIGKILL else 130)
            killed += 1
    invoke(*arguments)
    assert result_bytes(runs_dir) == result_bytes("whole") != {}
    for table in Path("whole").glob("*/*/trials.csv"):
        assert Path(runs_dir, *table.parts[1:]).read_bytes() == table.read_bytes()


CONVERGING = [
    {"optimizer": "saga", "batch_size": 7, "gamma": 0.01, "algorithm": "minibatch"},
    {"optimizer": "svrg", "batch_size": 7, "gamma": 0.01},
    {"optimizer": "miso", "gamma": 0.1, "epochs": "auto", "tolerance": 1e-4, "checkpoint_every": 500},
]
RESUMED = [
    *((method(number), "numpy") for number in range(12)),
    *((method(number) | {"algorithm": 3, "batch_size": 7}, "compiled") for number in (3, 4, 8)),
    *itertools.product(CONVERGING, ["numpy", "compiled"]),
    ({"optimizer": "newton", "gamma": 1e-4, "l1": 1e-3, "epochs": "auto"}, "numpy"),
]


@pytest.mark.parametrize(("settings", "engine"), RESUMED)
def test_every_method_resumes_from_every_point(settings, engine, pictures, monkeypatch):
    settings = {"data": "pictures", "engine": engine, "epochs": 3, "checkpoint_every": 23} | settings
    sgdrun.train(runs_dir="whole", **settings)
    monkeypatch.setattr(execute, "SAVE_EVERY_SECONDS", 0)
    job, fractions = JobMaker()(build_config(from_keywords(settings))), []

    def interrupt(progress):
        if progress.fraction not in fractions:
            fractions.append(progress.fraction)
            raise KeyboardInterrupt

    attempts = 0
    while not result_bytes("runs"):
        attempts += 1
        with suppress(KeyboardInterrupt):
            produce.obtain(job, Path("runs"), observer=interrupt)
    assert attempts > 5
    assert result_bytes("runs") == result_bytes("whole")
