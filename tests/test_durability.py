import errno
import fcntl
import json
import os
import re
import resource
import shutil
import stat
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest
from commands import invoke, invoke_json
from helpers import CONFIGS, ROOT, cli, cli_json, command, result_bytes, write

import sgdrun
from sgdrun.errors import InputError
from sgdrun.files import write_file
from sgdrun.runner import job
from sgdrun.store.outputs import check_output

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


def copy_of_the_package():
    shutil.copytree(ROOT / "sgdrun", "release/sgdrun", ignore=shutil.ignore_patterns("*.gz", "__pycache__"))
    return os.environ | {"PYTHONPATH": "release"}


def test_training_needs_no_writable_home_or_installation(pictures):
    nowhere = str(write("a-file", "").absolute() / "home")  # unwritable even for root
    homeless = {"HOME": nowhere, "XDG_CACHE_HOME": nowhere, "SGDRUN_CACHE_DIR": ""}
    environment = copy_of_the_package() | homeless | {"PYTHONDONTWRITEBYTECODE": "1"}
    installed = set(Path("release").rglob("*"))
    is_the_copy = "import sgdrun; assert 'release' in sgdrun.__file__"
    done = cli("train", pictures, "algorithm=4", "engine=compiled", env=environment, prelude=is_the_copy)
    assert "Compiling" in done.stderr
    assert set(Path("release").rglob("*")) == installed


def test_the_cache_is_private_and_keeps_out_of_the_users_own_folders(monkeypatch):
    table = write("scratch/data/t.csv", "x,y\n1,1.5\n2,2.5\n3,3.5\n")
    modes = {Path("scratch"): 0o755, table.parent: 0o775}
    for folder, mode in modes.items():
        folder.chmod(mode)
    monkeypatch.setenv("SGDRUN_CACHE_DIR", "scratch")
    invoke("train", f"data={table}", "target=y", "epochs=1", "engine=numpy")
    (own,) = set(Path("scratch").iterdir()) - {table.parent}
    assert stat.S_IMODE(own.stat().st_mode) == 0o700
    assert list(own.glob("data/*"))
    assert list(table.parent.iterdir()) == [table]
    assert {folder: stat.S_IMODE(folder.stat().st_mode) for folder in modes} == modes


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_permissions(mode):
    path = write("out.csv", "old")
    path.chmod(mode)
    write_file(path, "new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)


def test_no_link_or_spelling_lets_an_output_reach_an_input():
    inputs = [write("t.csv", ""), write("run/model.npz", "").parent, Path("gone.csv")]
    Path("soft").symlink_to("t.csv")
    Path("hard").hardlink_to("t.csv")
    Path("model").hardlink_to("run/model.npz")
    Path("here").symlink_to(".")
    for spelling in (
        "t.csv",
        "run/../t.csv",
        "soft",
        "hard",
        "here/t.csv",
        "model",
        "run",
        "here/run/a/b.csv",
    ):
        with pytest.raises(InputError, match="input"):
            check_output(Path(spelling), inputs)
    for spelling in ("new.csv", "run.csv", "run/../new.csv", "."):
        check_output(Path(spelling), inputs)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_gets_one_message(code, monkeypatch):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", refuse)
    (message,) = invoke("sweep", ENERGY, "seed=0,1", "engine=numpy", status=2).stderr.splitlines()
    assert "no file locks" in message


def test_edited_data_is_never_served_stale():
    path = write("t.csv", "x,y\n1,1.5\n2,2.5\n3,3.5\n")
    first, stamp = sgdrun.train(data=path, target="y", test_fraction=0), path.stat()
    write(path, "x,y\n1,1.5\n2,2.5\n3,9.5\n")
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    second = sgdrun.train(data=path, target="y", test_fraction=0)
    assert second.curve["train_loss"][0] == pytest.approx((3**2 + 2**2 + 5**2) / 3)
    assert first.dir != second.dir


def test_a_release_with_other_arithmetic_gets_no_old_result():
    arguments, release = ("train", ENERGY, "engine=compiled"), copy_of_the_package()
    (old,) = invoke_json(*arguments)
    for source in Path("release").rglob("*.py"):
        write(source, re.sub(r"return 2 (\* \(z - [ty]\))", r"return 3 \1", source.read_text()))
    (new,) = cli_json(*arguments, env=release)
    assert not new["cached"]
    assert new["train_loss"] != old["train_loss"]


def test_a_failed_write_keeps_the_old_result():
    invoke("train", ENERGY)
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
    assert invoke_json("train", ENERGY)[0]["cached"]


KILL_BEFORE_THE_LAST_MOVE = """
import os, pathlib
move = pathlib.Path.replace
def replace(self, target):
    return os._exit(9) if self.name == "run.json" else move(self, target)
pathlib.Path.replace = replace
"""


def test_kills_while_a_repeat_replaces_a_run_leave_it_sound():
    (first,) = invoke_json("train", ENERGY)
    before = result_bytes("runs")
    for _ in range(2):
        cli("train", ENERGY, "--force", status=9, prelude=KILL_BEFORE_THE_LAST_MOVE)
        assert sgdrun.load_run(first["dir"]).verify().curve["seconds"][-1] > 0
    assert invoke_json("train", ENERGY)[0]["cached"]
    assert result_bytes("runs") == before


def test_an_unwritable_runs_folder():
    assert (
        "a-file/runs" in invoke("train", ENERGY, "--runs-dir", write("a-file", "") / "runs", status=2).stderr
    )


@pytest.mark.parametrize("name", ["run.json", "errors.csv", "model.npz"])
def test_a_damaged_run_is_named_and_breaks_nothing(name):
    sweep = ("sweep", ENERGY, "alpha=0.01,0.02", "epochs=2")
    folder, before = Path(invoke_json(*sweep)[0]["dir"]), result_bytes("runs")
    write(folder / name, (folder / name).read_bytes()[:50])
    for arguments in (["list"], ["plot"], sweep):
        assert folder.name in invoke(*arguments).stderr
    assert result_bytes("runs") == before


def test_a_stored_run_of_format_1_still_lists_plots_and_predicts():
    shutil.copytree(ROOT / "tests/stored", "moved")
    options = ("--runs-dir", "moved")
    assert [run["config"]["name"] for run in invoke_json("list", *options)] == ["fruit"]
    invoke("plot", "fruit", "--kind", "curves", "--kind", "weights", *options)
    new = write("new.csv", "grams,colour\n6,red\n170,green\n,yellow\n")
    assert invoke("predict", "fruit", new, *options).stdout.split() == [
        "prediction",
        "cherry",
        "apple",
        "banana",
    ]
    assert sgdrun.load_run("fruit", "moved").checkpoints.shape == (7, 3, 5)

    (record,) = Path("moved").glob("*/run.json")
    write(record, '{"format": 3}')
    assert "Upgrade sgdrun" in invoke("show", record.parent, status=2).stderr


def test_checkpoints_that_cannot_fit_are_refused():
    write("wide", "1 90000000:1\n-1 1:1\n")
    assert (
        "the disk has"
        in invoke("train", "data=wide", "epochs=1000000", "alpha=1", "--keep-checkpoints", status=2).stderr
    )
    assert "limit" in invoke("train", ENERGY, "epochs=1e8", status=2).stderr


def test_memory_does_not_grow_with_epochs_or_checkpoints(pictures):
    peaks = []
    for epochs in (1, 10, 100):
        tracemalloc.start()
        invoke("train", pictures, f"epochs={epochs}", "B=12", "engine=numpy")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


@pytest.mark.parametrize("epochs", [0, 1, 7, 40])
def test_the_advice_reads_the_same_fall_from_part_of_a_long_curve(epochs, monkeypatch):
    run = sgdrun.train(ENERGY, epochs=epochs, alpha=1e-5, engine="numpy")
    loss, whole = run.curve["train_loss"], run.recent_fall()
    assert whole == pytest.approx(1 - loss[-1] / loss[-min(len(loss), len(loss) // 5 + 1)], rel=0.05)
    monkeypatch.setattr("sgdrun.store.run.RECENT_LOSSES", 20)
    assert run.recent_fall() == pytest.approx(whole, rel=0.1)


def test_large_checkpoints_are_kept_only_on_request():
    write("wide.svm", "1 140000:1\n-1 1:1\n")
    arguments = (
        "train",
        "data=wide.svm",
        "test_fraction=0",
        "alpha=0.1",
        "B=2",
        "epochs=100",
        "engine=numpy",
    )
    assert (
        "--keep-checkpoints also stores the weights at every checkpoint (113 MB)" in invoke(*arguments).stdout
    )
    run = sgdrun.load_run("wide")
    assert (len(run.curve["epoch"]), run.weights.shape[1]) == (101, 140_000)
    assert not (run.dir / "checkpoints.npy").exists()
    assert invoke_json(*arguments)[0]["cached"]


def test_the_option_adds_checkpoints_that_were_left_out(monkeypatch):
    monkeypatch.setattr(job, "KEEP_CHECKPOINTS_BELOW_BYTES", 100)
    invoke("train", ENERGY, "engine=numpy")
    with pytest.raises(InputError, match="--keep-checkpoints"):
        _ = sgdrun.load_run("energy").checkpoints
    assert "--keep-checkpoints" not in invoke("train", ENERGY, "engine=numpy", "--keep-checkpoints").stdout
    run = sgdrun.load_run("energy")
    assert len(run.checkpoints) == len(run.curve["epoch"])


def make(*arguments):
    call = ["make", "-f", ROOT / "Makefile", "VENV=.venv", *arguments]
    outside = {key: value for key, value in os.environ.items() if key not in ("MAKEFLAGS", "PYTHON")}
    return subprocess.run(call, capture_output=True, text=True, env=outside)


def interpreter(name, disguise):
    """This Python, changed by some code, and making its environments without pip."""
    script = f"""#!/bin/sh
if [ "$1" = -c ]; then exec "{sys.executable}" -c "import sys; {disguise}; $2"; fi
exec "{sys.executable}" "$@" --without-pip
"""
    write(name, script).chmod(0o755)
    return f"PYTHON=./{name}"


def test_make_refuses_an_old_python_and_replaces_the_environment_of_another():
    write("pyproject.toml", "")
    old, this = interpreter("old", "sys.version_info = (3, 10, 0)"), interpreter("this", "pass")
    assert "needs Python 3.11" in make(old).stderr
    assert not Path(".venv").exists()
    assert make(this, ".venv/pyvenv.cfg").returncode == 0
    installed = write(".venv/.installed", "")
    for same in ([this], []):
        assert "pip" not in make(*same, installed).stdout
    assert "needs Python 3.11" in make(old).stderr
    assert installed.exists()
    assert make(interpreter("other", "sys.base_prefix = 'other'"), ".venv/pyvenv.cfg").returncode == 0
    assert (installed.exists(), Path(".venv/bin/python").exists()) == (False, True)


def test_make_clean_leaves_runs_alone():
    for name in ("runs/a/errors.csv", "runs/__pycache__/x", ".venv/x", "sgdrun/x", "tests/x", "benchmarks/x"):
        write(name, "")
    assert make("clean").returncode == 0
    assert len(list(Path("runs").glob("*/*"))) == 2
    assert not Path(".venv").exists()
