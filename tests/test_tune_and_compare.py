import csv
from pathlib import Path

import pytest
from helpers import CONFIGS, cli, cli_json, write
from scipy import stats

import sgdrun
from sgdrun.config.comparison import load_comparison

ENERGY = CONFIGS / "energy.yaml"


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_tune_selects_on_validation_stops_hopeless_trials_and_writes_a_config():
    arguments = ("tune", ENERGY, "alpha=0.002", "epochs=4", "--search", "B")
    (found,) = cli_json(*arguments, "--trials", "25")
    trials = rows_of(Path(found["dir"], "trials.csv"))
    assert "stopped" in {trial["status"] for trial in trials}
    assert found["validation_error"] == min(float(trial["validation_error"] or "inf") for trial in trials)
    assert found["validation_error"] < float(trials[0]["validation_error"]) / 10
    assert cli_json("train", found["config"])[0]["config"].items() >= found["best"].items()

    cli(*arguments, "--trials", "11", "--runs-dir", "other")
    (resumed,) = cli_json(*arguments, "--trials", "25", "--runs-dir", "other")
    assert rows_of(Path(resumed["dir"], "trials.csv")) == trials


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--select-by", "test_error"), "test error"),
        (("--search", "beta"), "does not apply"),
        (("--search", "alpha=1:0.1"), "LOW:HIGH"),
        (("--search", "gamma", "--select-by", "train_loss"), "smallest gamma"),
    ],
)
def test_tune_refuses(arguments, message):
    assert message in cli("tune", ENERGY, *arguments, status=2).stderr


def test_compare_widens_its_grid_pairs_fresh_seeds_and_admits_a_tie():
    methods = (
        "[{name: a, alpha: 1e-5}, {name: '=b', alpha: 1e-5, engine: numpy}, {name: slow, B: all, epochs: 1,"
        " alpha: 500, iterate: average, optimizer: adam}]"
    )
    write("c.yaml", f"base: {ENERGY}\nepochs: 3\nfactor: 4\nreach: 0.1\nmethods: {methods}")
    first, twin, slow = cli_json("compare", "c.yaml")
    assert (first["verdict"], twin["verdict"]) == ("baseline", "no clear difference")
    assert (slow["verdict"], slow["reached"], slow["epochs_to_target"], first["reached"]) == (
        "worse",
        0,
        None,
        5,
    )

    search = [row for row in rows_of(Path(first["dir"], "search.csv")) if row["method"] == "a"]
    losses = [float(row["train_loss"] or "inf") for row in search]
    assert 0 < losses.index(min(losses)) < len(losses) - 1
    assert float(search[losses.index(min(losses))]["alpha"]) == first["alpha"] > 1e-3

    runs = [sgdrun.train(ENERGY, epochs=3, alpha=first["alpha"], seed=seed) for seed in range(2, 7)]
    finals = [run.train_loss for run in runs]
    interval = stats.ttest_1samp(finals, 0).confidence_interval()
    assert (first["mean"] - first["margin"], first["mean"] + first["margin"]) == pytest.approx(
        tuple(interval)
    )
    assert slow["difference"] == pytest.approx(slow["mean"] - first["mean"])
    assert rows_of(Path(first["dir"], "summary.csv"))[1]["method"] == "'=b"
    assert "no clear difference" in cli("compare", "c.yaml").stdout
    assert Path(first["dir"], "comparison.png").exists()


def test_compare_by_speed_judges_updates_to_the_target():
    write(
        "c.yaml",
        f"base: {ENERGY}\nepochs: 2\nreach: 0.5\nselect_by: reach\ncheckpoint_every: 1\nmethods: [{{B: 2}},"
        " {B: 200}]",
    )
    small, large = cli_json("compare", "c.yaml")
    assert (large["verdict"], large["alpha"] > small["alpha"]) == ("fewer updates", True)
    assert Path(small["dir"], "scaling.png").exists()


@pytest.mark.parametrize("name", ["sampling", "optimizers", "batch-size"])
def test_shipped_studies_use_fresh_seeds(name):
    spec = load_comparison(CONFIGS / f"{name}.yaml", {})
    assert len(spec.methods) >= 4
    assert not set(spec.seeds) & set(spec.search_seeds)
