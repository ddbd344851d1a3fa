"""Large files, many runs, and how time and memory grow."""

import functools
import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from datasets import text_like
from harness import CONFIGS, SGDRUN, header, process, race, row
from interfaces import SCRIPT, contest, start, test_error_in, write_table

import sgdrun
from sgdrun.data.idx import MNIST_FOLDER, read_folder


def _write_libsvm(path, n):
    X, y = text_like(n, 2)
    pairs = pl.DataFrame({"index": X.indices + 1, "value": X.data.round(4)}).select(
        pl.format("{}:{}", "index", "value")
    )
    lines = pairs.to_series().reshape((n, -1)).arr.join(" ")
    pl.DataFrame({"label": 2 * y - 1, "pairs": lines}).write_csv(
        path, include_header=False, separator=" ", quote_style="never"
    )


def files():
    start("Large files, as whole commands")
    write_table("large.csv", 1_000_000, 50)
    _write_libsvm("large.svm", 500_000)
    peaks = []
    for name, arguments, peer_name, script in [
        (
            "1,000,000 × 50 CSV",
            ["data=large.csv", "target=y"],
            "pandas, scikit-learn",
            ["table", "large.csv", 10],
        ),
        ("500,000 × 1,000,000 LIBSVM", ["data=large.svm"], "scikit-learn", ["libsvm", "large.svm"]),
    ]:
        train = (*SGDRUN, "train", *arguments, "--force", "--json")
        peer = functools.cache(process(*SCRIPT, *script))
        once = {"rounds": 1, "warm_up": False, "loss_of": test_error_in, "tolerance": 0.15}
        cache = Path(tempfile.mkdtemp(dir="."))
        ours = process(*train, env=os.environ | {"SGDRUN_CACHE_DIR": str(cache)})
        first = contest(f"{name}, first run ever", ours, peer_name, peer, **once)
        shutil.rmtree(cache / "data")
        contest(f"{name}, a new file", ours, peer_name, peer, **once)
        contest(f"{name}, the same file again", ours, peer_name, peer, **once)
        errors = " against ".join(f"{test_error_in(result):.3g}" for result in first.values())
        peaks.append(f"{name}: at most {first['own'][1]:,.0f} MB; test error {errors}.")
    print("", *peaks, sep="\n")


def _write_ten_mnists(folder):
    folder.mkdir()
    training = read_folder(MNIST_FOLDER)[0]
    for name, array in (
        ("images-idx3", np.tile(training.X, (10, 1)).reshape(-1, 28, 28)),
        ("labels-idx1", np.tile(training.y, 10)),
    ):
        start = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        (folder / f"train-{name}-ubyte").write_bytes(start + array.tobytes())
    for file in MNIST_FOLDER.glob("t10k*"):
        shutil.copy(file, folder)


def growth():
    header("Growth", "Algorithm 4", "checkpoints", "training (s)", "whole command (s)", "peak MB")
    _write_ten_mnists(Path("ten"))
    for name, changes, checkpoints in [
        ("standard", [], 101),
        ("10 × the epochs", ["epochs=100"], 1001),
        ("10 × the rows", ["data=ten", "checkpoint_every=1000"], 101),
    ]:
        times, results = race(
            {"own": process(*SGDRUN, "train", CONFIGS / "alg4.yaml", *changes, "--force", "--json")}, 1
        )
        row(
            name,
            checkpoints,
            json.loads(results["own"][0])["train_seconds"],
            times["own"],
            f"{results['own'][1]:.0f}",
        )

    first = sgdrun.train(CONFIGS / "energy.yaml", epochs=1, runs_dir="many").dir
    for number in range(4999):
        shutil.copytree(first, f"many/energy-{number:012x}")
    times, results = race({"own": process(*SGDRUN, "list", "--runs-dir", "many")}, 3)
    print(
        f"\n`list` over {len(results['own'][0].splitlines()) - 1:,} runs: {times['own']:.2f} s (limit 2 s)."
    )
