import json
import os
import resource
import shutil
import subprocess
import tracemalloc
from pathlib import Path

import pytest
from helpers import CONFIGS, ROOT, cli, cli_json, command, result_bytes, write

import sgdrun

ENERGY = CONFIGS / "energy.yaml"


def with_cache(folder):
    return os.environ | {"SGDRUN_CACHE_DIR": str(folder)}


def test_two_commands_at_once_on_a_cold_cache_and_then_a_damaged_one(pictures):
    arguments, cold = ("train", pictures, "engine=compiled", "algorithm=4", "--json"), with_cache("cache")
    pair = [subprocess.Popen(command(*arguments), env=cold, stdout=subprocess.PIPE) for _ in range(2)]
    results = [json.loads(process.communicate()[0]) for process in pair]
    assert sorted(result["cached"] for result in results) == [False, True]
    assert results[0]["train_loss"] == results[1]["train_loss"]
    assert "Compiling" not in cli(*arguments, "--runs-dir", "warm", env=cold).stderr

    for file in [*Path("cache").glob("*/data/*"), *Path("cache").glob("*/kernels/*")]:
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 0x55
        file.write_bytes(content)
    assert "Compiling" in cli(*arguments, "--runs-dir", "mended", env=cold).stderr
    assert result_bytes("runs") == result_bytes("warm") == result_bytes("mended")


def test_training_needs_no_writable_home_or_installation(pictures):
    nowhere = str(write("a-file", "").absolute() / "home")  # unwritable even for root
    environment = os.environ | {"HOME": nowhere, "XDG_CACHE_HOME": nowhere, "SGDRUN_CACHE_DIR": ""}
    assert "finished" in cli("train", pictures, "engine=compiled", env=environment).stdout
    assert not list((ROOT / "sgdrun").rglob("*.nb?"))


def test_edited_data_is_never_served_stale():
    path = write("t.csv", "x,y\n1,1.5\n2,2.5\n3,3.5\n")
    first, stamp = sgdrun.train(data=path, target="y", test_fraction=0), path.stat()
    write(path, "x,y\n1,1.5\n2,2.5\n3,9.5\n")
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    second = sgdrun.train(data=path, target="y", test_fraction=0)
    assert second.curve["train_loss"][0] == pytest.approx((3**2 + 2**2 + 5**2) / 3)
    assert first.dir != second.dir


def test_a_release_with_other_arithmetic_gets_no_old_result():
    shutil.copytree(ROOT / "sgdrun", "release/sgdrun", ignore=shutil.ignore_patterns("*.gz", "__pycache__"))
    arguments, release = ("train", ENERGY, "engine=compiled"), os.environ | {"PYTHONPATH": "release"}
    (old,) = cli_json(*arguments, env=release)
    models = Path("release/sgdrun/objectives/losses.py")
    write(models, models.read_text().replace("return 2 * (z - t)", "return 3 * (z - t)"))
    (new,) = cli_json(*arguments, env=release)
    assert not new["cached"]
    assert new["train_loss"] != old["train_loss"]


def test_a_failed_write_keeps_the_old_result():
    cli("train", ENERGY)
    before = result_bytes("runs")
    done = cli(
        "train",
        ENERGY,
        "--force",
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)),
    )
    assert "Free some space" in done.stderr
    assert result_bytes("runs") == before
    assert cli_json("train", ENERGY)[0]["cached"]


KILL_BEFORE_THE_LAST_MOVE = """
import os, pathlib
move = pathlib.Path.replace
def replace(self, target):
    return os._exit(9) if self.name == "run.json" else move(self, target)
pathlib.Path.replace = replace
"""


def test_kills_while_a_repeat_replaces_a_run_leave_it_sound():
    (first,) = cli_json("train", ENERGY)
    before = result_bytes("runs")
    for _ in range(2):
        cli("train", ENERGY, "--force", status=9, prelude=KILL_BEFORE_THE_LAST_MOVE)
        assert sgdrun.load_run(first["dir"]).verify().curve["seconds"][-1] > 0
    assert cli_json("train", ENERGY)[0]["cached"]
    assert result_bytes("runs") == before


def test_an_unwritable_runs_folder():
    assert "a-file/runs" in cli("train", ENERGY, "--runs-dir", write("a-file", "") / "runs", status=2).stderr


@pytest.mark.parametrize("name", ["run.json", "errors.csv", "model.npz"])
def test_a_damaged_run_is_named_and_breaks_nothing(name):
    sweep = ("sweep", ENERGY, "alpha=0.01,0.02", "epochs=2")
    folder, before = Path(cli_json(*sweep)[0]["dir"]), result_bytes("runs")
    write(folder / name, (folder / name).read_bytes()[:50])
    for arguments in (["list"], ["plot"], sweep):
        assert folder.name in cli(*arguments).stderr
    assert result_bytes("runs") == before


def test_a_stored_run_of_format_1_still_lists_plots_and_predicts():
    shutil.copytree(ROOT / "tests/stored", "moved")
    options = ("--runs-dir", "moved")
    assert [run["config"]["name"] for run in cli_json("list", *options)] == ["fruit"]
    cli("plot", "fruit", "--kind", "curves", "--kind", "weights", *options)
    new = write("new.csv", "grams,colour\n6,red\n170,green\n,yellow\n")
    assert cli("predict", "fruit", new, *options).stdout.split() == [
        "prediction",
        "cherry",
        "apple",
        "banana",
    ]
    assert sgdrun.load_run("fruit", "moved").checkpoints.shape == (7, 3, 5)

    (record,) = Path("moved").glob("*/run.json")
    write(record, '{"format": 3}')
    assert "Upgrade sgdrun" in cli("show", record.parent, status=2).stderr


def test_checkpoints_that_cannot_fit_are_refused():
    write("wide", "1 90000000:1\n-1 1:1\n")
    assert (
        "the disk has"
        in cli("train", "data=wide", "epochs=1000000", "alpha=1", "--keep-checkpoints", status=2).stderr
    )
    assert "limit" in cli("train", ENERGY, "epochs=1e8", status=2).stderr


def test_memory_does_not_grow_with_epochs_or_checkpoints(pictures):
    peaks = []
    for epochs in (1, 20, 200):
        tracemalloc.start()
        sgdrun.train(data="pictures", epochs=epochs, engine="numpy")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_make_clean_leaves_runs_alone():
    for name in ("runs/a/errors.csv", "runs/__pycache__/x", ".venv/x", "sgdrun/x", "tests/x", "benchmarks/x"):
        write(name, "")
    subprocess.run(["make", "-f", ROOT / "Makefile", "clean", "VENV=.venv"], check=True, capture_output=True)
    assert len(list(Path("runs").glob("*/*"))) == 2
    assert not Path(".venv").exists()
