"""A run has one folder, keeps its names, and follows its data."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import invoke, invoke_json
from helpers import ROOT, write

import sgdrun
from sgdrun.config import build_config, from_keywords
from sgdrun.runner import produce
from sgdrun.runner.job import JobMaker
from sgdrun.runner.pool import Pool

SETTINGS = {"target": "y", "epochs": 2, "engine": "numpy", "test_fraction": 0}
WORDS = [f"{key}={value}" for key, value in SETTINGS.items()]


def table(name, seed=0):
    """Writes a table, and returns the least mean squared error on it."""
    rows = np.random.RandomState(seed).rand(30, 2).round(3)
    write(name, "x,y\n" + "".join(f"{x},{y}\n" for x, y in rows))
    return pytest.approx(np.polyfit(*rows.T, 1, full=True)[1][0] / 30)


def optimum(*arguments):
    return invoke_json("optimum", *arguments)[0]["loss"]


def stored_bytes(folder):
    return b"".join(file.read_bytes() for file in Path(folder).rglob("*") if file.is_file())


def test_a_reused_run_points_at_its_renamed_data():
    best = table("a.csv")
    (first,) = invoke_json("train", "data=a.csv", *WORDS)
    Path("a.csv").rename("jan.csv")
    table("a.csv", seed=1)
    assert "has changed" in invoke("optimum", "a", status=2).stderr
    (again,) = invoke_json("train", "data=jan.csv", *WORDS)
    assert (again["cached"], again["config"]["data"]) == (True, str(Path("jan.csv").absolute()))
    assert optimum("jan") == best
    assert [run["id"] for run in invoke_json("list", "data=jan.csv")] == [first["id"]]
    assert invoke_json("list", "data=a.csv") == []
    assert invoke_json("train", Path(first["dir"], "config.yaml")) == [again]


def test_a_run_outlives_a_passing_copy_of_its_data():
    best, _ = table("a.csv"), table("copy.csv")
    for name in ("a.csv", "copy.csv"):
        invoke("train", f"data={name}", *WORDS)
    Path("copy.csv").unlink()
    assert optimum("a") == best


def test_lost_data_can_be_named_again_as_the_message_says():
    best = table("a.csv")
    invoke("train", "data=a.csv", *WORDS)
    Path("a.csv").rename("b.csv")
    advice = invoke("optimum", "a", status=2).stderr.split("with: sgdrun ")[1]
    invoke(*advice.replace("FILE", "b.csv").split())
    assert optimum("a") == best


@pytest.mark.parametrize(
    ("working", "runs_dir", "data"),
    [(".", "runs", "data/a.csv"), (".", "out/1/runs", "mnist.csv"), ("notebooks", "runs", "../data/a.csv")],
)
def test_a_project_handed_to_a_colleague_works_whole(working, runs_dir, data, tmp_path, monkeypatch):
    def enter(home, project):
        monkeypatch.setenv("HOME", str(tmp_path / home))
        (tmp_path / home / project / working).mkdir(parents=True, exist_ok=True)
        os.chdir(tmp_path / home / project / working)

    enter("author", "project")
    best, _ = table(data), table("test.csv", seed=1)
    words = [word for word in WORDS if "fraction" not in word]
    (first,) = invoke_json("train", f"data={data}", "test_data=test.csv", *words, "--runs-dir", runs_dir)
    assert str(tmp_path).encode() not in stored_bytes(runs_dir)
    shutil.move(tmp_path / "author/project", tmp_path / "colleague/deeper/theirs")
    enter("colleague", "deeper/theirs")
    assert invoke_json("train", Path(first["dir"], "config.yaml"), "--runs-dir", runs_dir)[0]["cached"]
    folder = Path(first["dir"]).absolute()
    os.chdir(tmp_path)
    assert optimum(folder) == best
    assert all(path.exists() for path in sgdrun.load_run(folder).inputs())


@pytest.mark.parametrize("data", ["home/tables/a.csv", "home/work/tables/a.csv", "shared/a.csv"])
def test_data_outside_the_project_is_found_after_the_project_moves(data, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    best = table(data)
    os.chdir(write("home/work/project/notes", "").parent)
    invoke("train", f"data={tmp_path / data}", *WORDS)
    assert str(tmp_path / "home").encode() not in stored_bytes("runs")
    os.chdir(shutil.move(Path.cwd(), tmp_path / "moved"))
    assert sgdrun.load_run("a").config["data"] == str(tmp_path / data)
    assert optimum("a") == best


def test_a_runs_folder_that_left_its_project_still_finds_the_data_from_there():
    best = table("a.csv")
    invoke("train", "data=a.csv", *WORDS)
    shutil.move("runs", "archive/2026")
    assert optimum("a", "--runs-dir", "archive/2026") == best


def test_a_run_of_format_1_finds_its_data_in_a_moved_project():
    best = table("data/a.csv")
    path = Path(invoke_json("train", "data=data/a.csv", *WORDS)[0]["dir"], "run.json")
    record = json.loads(path.read_text())
    record["config"]["data"] = "/home/author/project/data/a.csv"
    del record["other_places"]
    write(path, json.dumps(record | {"format": 1}))
    assert optimum("a") == best


def test_a_result_survives_a_change_of_directory():
    best = table("a.csv")
    result = sgdrun.train(data="a.csv", **SETTINGS)
    os.chdir(write("elsewhere/a.csv", "").parent)
    assert result.optimum().loss == best
    assert len(result.checkpoints) == len(result.curve["epoch"])
    assert (result.dir / "model.npz").exists()
    assert list(Path().iterdir()) == [Path("a.csv")]


@pytest.mark.parametrize("force", [False, True])
def test_overlapping_commands_with_two_names_make_one_run(force):
    table("a.csv")
    job = JobMaker()(build_config(from_keywords(SETTINGS | {"data": "a.csv", "name": "second"})))
    (planned,) = Pool().look_up([job])
    (first,) = invoke_json("train", "data=a.csv", "name=first", *WORDS)  # while the other waits for its turn
    run = produce.train(job, planned.folder, force, threads=1)
    assert (str(run.dir), run.cached) == (first["dir"], not force)
    assert len(invoke_json("list")) == 1
    for reference in ("first", "second", job.id):
        assert invoke_json("show", reference)[0]["dir"] == first["dir"]


def test_a_repeat_keeps_the_names_the_checkpoints_and_the_permissions():
    table("a.csv")
    for name in ("first", "second"):
        invoke("train", "data=a.csv", f"name={name}", *WORDS)
    model = sgdrun.load_run("first").dir / "model.npz"
    model.chmod(0o600)
    (repeat,) = invoke_json("sweep", "data=a.csv", "name=third", *WORDS, "--force")
    assert not repeat["cached"]
    for name in ("first", "second", "third"):
        run = sgdrun.load_run(name).verify()
        assert len(run.checkpoints) == len(run.curve["epoch"])
    assert model.stat().st_mode & 0o777 == 0o600


def test_a_project_with_runs_of_both_formats_works_whole():
    """The first release read the dates as categories and kept the id, which that run still needs."""
    shutil.copytree(ROOT / "tests/stored_project", "handed_on")
    os.chdir("handed_on")
    runs = [sgdrun.load_run(name) for name in ("days", "fit")]
    assert [run.record.format for run in runs] == [1, 2]
    assert runs[0].optimum().loss == pytest.approx(0, abs=1e-20)
    assert runs[1].optimum().loss == pytest.approx(runs[1].train_loss)
    assert [len(run.predict("days.csv")) for run in runs] == [12, 12]


def test_the_same_examples_with_another_decimal_mark_predict_by_their_own_mark():
    rows = "x;y\n" + "".join(f"{i}.5;{i}.5\n" for i in range(10))
    point, comma = (
        sgdrun.train(data=write(name, text), target="y")
        for name, text in (("point.csv", rows), ("comma.csv", rows.replace(".", ",")))
    )
    new = write("new.csv", "x\n2.000\n")
    assert [*point.predict(new), *comma.predict(new)] == pytest.approx([2, 2000])
