import html
import json
import os
import pty
import re
import subprocess
import termios
from pathlib import Path

import numpy as np
import pytest
from commands import invoke, invoke_json
from helpers import CONFIGS, ROOT, cli, command, write

import sgdrun


def test_init_train_and_plot_in_an_empty_folder():
    write("configs/alg1.yaml", "alpha: 1")
    assert "kept" in invoke("init").stdout
    assert Path("configs/alg1.yaml").read_text() == "alpha: 1"
    assert "test error 8.07%" in invoke("train", "configs/alg4.yaml").stdout
    assert invoke("plot").stdout.split() == ["runs/figures/train_error.png", "runs/figures/test_error.png"]
    invoke("plot", "alg4", "--format", "pdf", "--kind", "weights")
    assert Path("runs/figures/weights.pdf").read_bytes().startswith(b"%PDF")


def test_a_finished_run_is_recognised_also_from_its_own_config():
    (first,) = invoke_json(
        "train", CONFIGS / "energy.yaml", "alpha=auto", "optimizer=adam", "schedule=inverse"
    )
    folder = Path(first["dir"])
    assert (first["status"], first["cached"]) == ("finished", False)
    assert (
        (folder / "errors.csv")
        .read_text()
        .startswith("epoch,updates,train_error,test_error,train_loss,test_loss,passes\n")
    )
    assert np.load(folder / "model.npz")["weights"].shape == (1, 2)
    assert invoke_json("train", folder / "config.yaml") == [first | {"cached": True}]
    before, _ = (folder / "errors.csv").read_bytes(), write(folder / "notes.txt", "mine")
    assert not invoke_json("train", folder / "config.yaml", "--force")[0]["cached"]
    assert ((folder / "errors.csv").read_bytes(), (folder / "notes.txt").read_text()) == (before, "mine")


@pytest.mark.parametrize("engine", ["numpy", "compiled"])
@pytest.mark.parametrize("alpha", [1.3, 1e30])
def test_divergence_keeps_the_curve_and_gives_advice(engine, alpha):
    done = invoke("train", CONFIGS / "energy.yaml", f"alpha={alpha}", f"engine={engine}", status=1)
    assert "diverged" in done.stdout
    assert "try alpha=" in done.stdout
    assert "Warning" not in done.stderr
    run = sgdrun.load_run("energy")
    assert (run.curve["train_loss"] <= 1e6 * run.curve["train_loss"][0]).all()
    assert len(run.checkpoints) == len(run.curve["epoch"]) >= (2 if alpha < 2 else 1)


def test_a_bad_config_stops_all_work():
    assert (
        "Did you mean 'epochs'"
        in invoke("train", CONFIGS / "energy.yaml", write("b.yaml", "epoch: 1"), status=2).stderr
    )
    assert not Path("runs").exists()


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    subprocess.run(
        command("train", CONFIGS / "energy.yaml"), stderr=theirs, stdout=subprocess.DEVNULL, check=True
    )
    assert b"% |" in os.read(ours, 10_000)
    os.close(ours), os.close(theirs)


def test_output_survives_a_console_without_unicode():
    console = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert r"f \u2212 f*" in " ".join(cli("optimum", "--help", env=console).stdout.split())
    assert r"\u03b2" in cli("train", "βx=1", env=console, status=2).stderr


def test_list_and_show_take_keys_that_only_stored_runs_have():
    runs = invoke_json("sweep", CONFIGS / "energy.yaml", "seed=0,1,2,3", "epochs=1", "engine=numpy")
    for run, cap in zip(runs, (2.0, -0.5, 1.0), strict=False):
        path = Path(run["dir"], "run.json")
        record = json.loads(path.read_text())
        record["config"] |= {"cap": cap, "optimizer": "polyak"}
        del record["config"]["alpha"]
        write(path, json.dumps(record))

    def caps(*arguments):
        return [run["config"].get("cap") for run in invoke_json("list", *arguments)]

    assert caps("--sort", "cap") == [-0.5, 1, 2, None]
    assert caps("cap=1", "--sort", "cap") == [1]
    assert caps("cap!=1,2", "--sort", "cap") == [-0.5, None]
    assert caps("cap>-0.1", "optimizer=polyak", "--sort", "cap", "--reverse") == [2, 1]
    assert "cap" in invoke("list").stdout.splitlines()[0].split()
    assert "cap: 2" in invoke("show", runs[0]["id"]).stdout
    assert "Did you mean 'cap'" in invoke("list", "capp=1", status=2).stderr


def test_list_filters_sorts_and_shows_what_differs(pictures):
    invoke("sweep", pictures, "alpha=0.01,0.1,1", "B=10,20", "epochs=1")
    assert invoke("list").stdout.split("\n")[0].split()[:4] == ["run", "status", "alpha", "batch_size"]
    found = invoke_json("list", "B=10", "alpha>0.05", "--sort", "alpha", "--reverse")
    assert [run["config"]["alpha"] for run in found] == [1, 0.1]
    assert invoke_json("show", found[0]["id"][:6])[0]["config"]["alpha"] == 1
    assert "matches 6 runs" in invoke("show", "pictures", status=2).stderr


def texts_of(path):
    return [html.unescape(text) for text in re.findall(r">([^<]+)</text>", Path(path).read_text())]


def test_a_sweeps_figures_label_bands_and_divergence():
    invoke("sweep", CONFIGS / "energy.yaml", "alpha=0.01,0.1,5", "B=10,20", "seed=0,1", "epochs=2")
    curves, _, _, heat_map = invoke(
        "plot", "energy-sweep", "--format", "svg", "--x", "seconds"
    ).stdout.split()
    assert {"α = 0.1, B = 20", "α = 5, B = 10 (diverged)", "Training time (s)"} <= set(texts_of(curves))
    assert any("2 seeds; band" in text for text in texts_of(curves))
    assert texts_of(heat_map).count("diverged") == 2


def test_the_start_does_not_flatten_the_curves():
    low, high = sgdrun.train(CONFIGS / "alg4.yaml").plot().axes[0].get_ylim()
    assert 7 < low < 8.1 < high < 16


def test_names_stay_text_and_inside_the_runs_folder():
    names = ["$a^2$", "_b #1", 'c "q" \\x', "温度 Δж"]
    write(
        "t.csv",
        "\t".join([*names, "y"])
        + "\n"
        + "".join(f"{i}\t{i % 2}\t{i % 3}\t{i % 5}\t{i}.5\n" for i in range(20)),
    )
    (run,) = invoke_json("train", "data=t.csv", "target=y", "name=../../up/$x")
    assert Path(run["dir"]).parent == Path("runs")
    invoke("plot", "../../up/$x", "--kind", "weights", "--format", "svg", "--format", "png")
    assert set(names) <= set(texts_of("runs/figures/weights.svg"))
    assert json.loads(Path(run["dir"], "run.json").read_text())["name"] == "../../up/$x"


def test_imports_point_one_way():
    layers = [
        "config",
        "data",
        "objectives",
        "methods",
        "engines",
        "training",
        "store",
        "runner",
        "studies",
        "figures",
        "report",
        "cli",
    ]
    for number, layer in enumerate(layers):
        code = "".join(file.read_text() for file in (ROOT / "sgdrun" / layer).rglob("*.py"))
        assert not set(re.findall(r"(?:from|import) sgdrun\.(\w+)", code)) & set(layers[number + 1 :]), layer
