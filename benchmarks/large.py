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
from sgdrun.files import cache_folder

PAST_MEMORY_GB = float(os.environ.get("PAST_MEMORY_GB", 5))
MEMORY_CAP_KB = 1_000_000


def _sparse_lines(n, before_items=""):
    X, y = text_like(n, 2)
    pairs = pl.DataFrame({"index": X.indices + 1, "value": X.data.round(4)}).select(
        pl.format("{}:{}", "index", "value")
    )
    items = before_items + pairs.to_series().reshape((n, -1)).arr.join(" ")
    return pl.DataFrame({"label": 2 * y - 1, "items": items})


def _write_lines(frame, path):
    frame.write_csv(path, include_header=False, separator=" ", quote_style="never")


def _against_vowpal_wabbit(n):
    """It gets a file in its own format with only as many rows as sgdrun trains on, and evaluates nothing."""
    lines, cut = _sparse_lines(n, "| "), n * 4 // 5
    _write_lines(lines[:cut], "train.vw")
    _write_lines(lines[cut:], "test.vw")
    train = process(*SGDRUN, "train", "data=large.svm", "epochs=10", "--force", "--json")

    def on_a_new_file():
        shutil.rmtree(cache_folder("data"))
        return train()

    name = "LIBSVM, a new file, ten epochs"
    results = contest(name, on_a_new_file, "Vowpal Wabbit", process(*SCRIPT, "wabbit", "train.vw"), target=2)
    peer_error = test_error_in(process(*SCRIPT, "wabbit_error", "test.vw")()[1])
    return (
        f"{name}: {results['own'][1]:,.0f} MB against {results['peer'][1]:,.0f}; test error"
        f" {test_error_in(results['own']):.3g} against {peer_error:.3g}."
    )


def files():
    start("Large files, as whole commands")
    write_table("large.csv", 1_000_000, 50)
    _write_lines(_sparse_lines(500_000), "large.svm")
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
        train = (*SGDRUN, "train", *arguments, "epochs=10", "--force", "--json")
        peer = functools.cache(process(*SCRIPT, *script))
        once = {"rounds": 1, "warm_up": False, "loss_of": test_error_in, "tolerance": 0.15}
        cache = Path(tempfile.mkdtemp(dir="."))
        ours = process(*train, env=os.environ | {"SGDRUN_CACHE_DIR": str(cache)})
        first = contest(f"{name}, first run ever", ours, peer_name, peer, **once)
        shutil.rmtree(next(cache.glob("*/data")))
        contest(f"{name}, a new file", ours, peer_name, peer, **once)
        contest(f"{name}, the same file again", ours, peer_name, peer, **once)
        errors = " against ".join(f"{test_error_in(result):.3g}" for result in first.values())
        peaks.append(f"{name}: at most {first['own'][1]:,.0f} MB; test error {errors}.")
    peaks.append(_against_vowpal_wabbit(500_000))
    print("", *peaks, sep="\n")


def _repeat(part, path, size, header_lines):
    """A file of at least `size` bytes, from the rows of another over and over."""
    *head, rows = Path(part).read_bytes().split(b"\n", header_lines)
    with Path(path).open("wb") as file:
        file.writelines(line + b"\n" for line in head)
        while file.tell() < size:
            file.write(rows)


def _capped(*arguments):
    return process("sh", "-c", f'ulimit -d {MEMORY_CAP_KB} && exec "$@"', "sh", *SGDRUN, *arguments)


def past_memory(gigabytes=PAST_MEMORY_GB):
    """Needs seven times as much on disk. Set PAST_MEMORY_GB for another size."""
    title = f"{gigabytes:g} GB of text under `ulimit -d {MEMORY_CAP_KB}`"
    header(title, "file", "work", "whole command (s)", "training (s)", "test error")
    rows = min(500_000, int(gigabytes * 1e6))
    _write_lines(_sparse_lines(rows), "part.svm")
    write_table("part.csv", rows, 50)
    for name, header_lines, settings in [("svm", 0, []), ("csv", 1, ["target=y"])]:
        path = Path(f"past.{name}")
        _repeat(f"part.{name}", path, gigabytes * 1e9, header_lines)
        train = ("train", f"data={path}", *settings, "--force", "--json")
        for work, changes, prepares in [
            ("one epoch in stored order", ["algorithm=4", "epochs=1"], True),
            ("one epoch in shuffled order, prepared already", ["epochs=1"], False),
            ("the default fit, prepared already", [f"name=fit-{name}"], False),
            ("one epoch, stored with `shuffle_seed`", ["algorithm=4", "epochs=1", "shuffle_seed=0"], True),
        ]:
            if prepares:
                shutil.rmtree(cache_folder("data"))
            seconds, (output, _) = _capped(*train, *changes)()
            run = json.loads(output)
            row(path.name, work, seconds, run["train_seconds"], run["test_error"])
        shutil.rmtree(cache_folder("data"))
        row(path.name, "`predict`", _capped("predict", f"fit-{name}", path, "-o", "past.out")()[0], "", "")
        path.unlink()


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
