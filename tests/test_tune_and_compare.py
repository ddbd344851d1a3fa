import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from helpers import CONFIGS, write
from scipy import stats

import sgdrun
from sgdrun.cli import cli
from sgdrun.config.comparison import load_comparison

ENERGY = CONFIGS / "energy.yaml"
QUICK = {"engine": "numpy", "epochs": 2, "batch_size": 20, "jobs": 1}


def run(*arguments, status=0):
    done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def run_json(*arguments):
    return [json.loads(line) for line in run(*arguments, "--json").stdout.splitlines()]


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def problem(seed=0, classes=False, n=100):
    generator = np.random.RandomState(seed)
    X = generator.randn(n, 3) @ (np.eye(3) + 0.4 * generator.randn(3, 3))
    y = X @ generator.randn(3) + generator.randn(n)
    return X, np.where(y > 0, "yes", "no") if classes else y


def write_table(name="t.csv"):
    X, y = problem()
    return write(name, "a,b,c,y\n" + "".join(f"{a},{b},{c},{t}\n" for (a, b, c), t in zip(X, y, strict=True)))


def verdicts(result):
    return [row["verdict"] for row in result.summary]


def test_tune_follows_a_ridge_far_from_its_start_resumes_and_writes_a_config():
    arguments = ("tune", ENERGY, "alpha=1e-6", "epochs=1", "engine=numpy", "--search", "B=8:200", "-j1")
    (found,) = run_json(*arguments, "--trials", "24")
    trials = rows_of(Path(found["dir"], "trials.csv"))
    assert (len(trials), trials[0]["alpha"], trials[0]["batch_size"]) == (24, "1e-06", "16")
    assert found["validation_error"] == min(float(trial["validation_error"] or "inf") for trial in trials)
    assert found["validation_error"] < 0.06
    assert run_json("train", found["config"])[0]["config"].items() >= found["best"].items()

    run(*arguments, "--trials", "7", "--runs-dir", "other")
    (resumed,) = run_json("tune", Path(found["dir"], "study.yaml"), "--runs-dir", "other", "-j1")
    assert rows_of(Path(resumed["dir"], "trials.csv")) == trials


def test_tune_does_as_well_as_a_grid_under_a_decaying_schedule():
    data, settings = problem(classes=True), QUICK | {"schedule": "linear", "gamma": 1e-3, "batch_size": 5}
    tuned = sgdrun.tune(*data, select_by="train_loss", trials=14, **settings)
    start = tuned.summary[0]["alpha"]
    alphas = np.geomspace(start / 30, start * 100, 14)
    grid = sgdrun.sweep(*data, alpha=alphas, rank_by="train_loss", **settings)
    assert tuned.runs[0].train_loss <= grid.best.train_loss
    assert [len(run.curve["epoch"]) for run in tuned.runs[:3]] == [
        21,
        2,
        2,
    ]  # a trial is read only at its end
    assert len(tuned.plot(kind="curves", path="winner.svg").axes[0].lines) == 1
    assert sgdrun.train(*data, **tuned.config).train_loss == pytest.approx(
        tuned.runs[0].train_loss, rel=1e-12
    )


def test_a_run_that_blows_up_and_comes_back_does_not_win():
    X, y = [[1.0], [-1.0]], [1.0, -1.0]
    settings = {"schedule": "step", "step_every": 10, "decay": 0.25, "epochs": 11, "test_fraction": 0}
    settings |= {"bias": False, "model": "least-squares", "engine": "numpy"}
    # With alpha 2 each step triples the error, until the first step of 0.5 lands on the minimum.
    assert sgdrun.train(X, y, alpha=2, checkpoint_every=99, **settings).train_loss == 0
    tuned = sgdrun.tune(X, y, alpha=2, search="alpha=0.6:2", trials=4, select_by="train_loss", **settings)
    assert tuned.summary[0]["status"] == "diverged"
    assert sgdrun.train(X, y, **tuned.config).status == "finished"
    methods = [{"search": "alpha=0.6:2"}, {"search": "none"}]
    compared = sgdrun.compare(X, y, methods=methods, alpha=2, factor=4, search_seeds=1, seeds=2, **settings)
    assert [(row["diverged"], row["verdict"]) for row in compared.summary] == [(0, "baseline"), (2, "worse")]


def test_tune_keeps_to_given_bounds_and_says_when_the_best_is_at_one():
    done = run("tune", ENERGY, "epochs=1", "--search", "alpha=1e-5:1e-4", "--trials", "5", "-j1")
    assert "α = 0.0001" in done.stdout
    assert "edge" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--select-by", "test_error"), "test error"),
        (("--search", "beta"), "does not apply"),
        (("--search", "epochs"), "cannot be searched"),
        (("--search", "alpha=1:0.1"), "LOW:HIGH"),
        (("--search", "beta=0.5:2"), "LOW:HIGH"),
        (("--search", "gamma", "--select-by", "train_loss"), "smallest gamma"),
        (("-o", "c.yaml"), "overwrite the input"),
        (("data=t.csv", "target=y", "-o", "t.csv"), "overwrite the input"),
    ],
)
def test_tune_refuses(arguments, message):
    write("c.yaml", ENERGY.read_text())
    write_table()
    assert message in run("tune", "c.yaml", *arguments, status=2).stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("seed", "classes", "settings"),
    [
        (1, False, {}),
        (2, True, {"validation_fraction": 0.2}),  # its errors tie over decades of alpha
        (3, True, {"optimizer": "adam", "dtype": "float32", "gamma": 0.01}),
    ],
)
def test_a_method_is_no_different_from_itself_wherever_its_search_starts(seed, classes, settings):
    methods = [{"alpha": alpha} for alpha in ("auto", 3e-8, 70)]
    result = sgdrun.compare(
        *problem(seed, classes), methods=methods, search_seeds=1, seeds=2, **QUICK | settings
    )
    assert verdicts(result) == ["baseline", "no clear difference", "no clear difference"]
    assert len({row["alpha"] for row in result.summary}) == 1


def test_reshuffling_beats_replacement_by_the_gap_on_fresh_paired_seeds():
    X, y = problem()
    methods = [{"name": "SGD", "algorithm": "minibatch"}, {"name": "=RR", "algorithm": "reshuffle"}]
    settings = QUICK | {"epochs": 8, "schedule": "linear", "test_fraction": 0}
    result = sgdrun.compare(X, y, methods=methods, metric="gap", factor=2, search_seeds=1, **settings)
    first, second = result.summary
    assert verdicts(result) == ["baseline", "better"]

    optimum = np.linalg.lstsq(np.column_stack([X, np.ones(len(X))]), y)[1][0] / len(X)
    del settings["jobs"]
    gaps = [
        np.array(
            [sgdrun.train(X, y, **m, alpha=row["alpha"], seed=s, **settings).train_loss for s in range(1, 6)]
        )
        - optimum
        for m, row in zip(methods, result.summary, strict=True)
    ]
    interval = stats.ttest_1samp(gaps[0], 0).confidence_interval()
    assert (first["mean"] - first["margin"], first["mean"] + first["margin"]) == pytest.approx(
        tuple(interval)
    )
    ratios = np.exp(stats.ttest_rel(np.log(gaps[1]), np.log(gaps[0])).confidence_interval())
    assert (second["ratio_low"], second["ratio_high"]) == pytest.approx(tuple(ratios))

    curves = pd.read_csv(result.dir / "curves.csv")
    ends = curves[curves.epoch == 8].groupby("method").gap.mean()
    assert dict(ends) == pytest.approx({"SGD": gaps[0].mean(), "'=RR": gaps[1].mean()})
    assert set(curves.run) == {run.record.id for run in result.runs}
    assert result.plot(path="gap.svg").axes[0].get_yscale() == "log"


def test_by_speed_fewer_updates_win_and_reaching_the_target_beats_missing_it():
    methods = [
        {"name": "never", "alpha": 1e-6, "search": "none"},
        {"name": "small", "B": 2},
        {"name": "large", "B": 200},
    ]
    settings = {"base": ENERGY, "epochs": 1, "reach": 0.5, "select_by": "reach", "engine": "numpy", "jobs": 1}
    settings |= {"factor": 4, "search_seeds": 1, "seeds": 3}
    result = sgdrun.compare(methods=methods, **settings)
    assert verdicts(result) == ["3 of 3 missed the target", "better", "better"]
    assert (result.summary[0]["alpha"], result.summary[0]["settings_tried"]) == (1e-6, 0)
    assert verdicts(sgdrun.compare(methods=methods[1::-1], **settings)) == ["baseline", "worse"]
    by_size = sgdrun.compare(
        methods=methods[:0:-1], checkpoint_every=1, **settings | {"reach": 0.1, "seeds": 8}
    )
    assert verdicts(by_size) == ["baseline", "more updates"]
    assert any(
        path.endswith("scaling.svg") for path in run("plot", by_size.dir, "--format", "svg").stdout.split()
    )


def test_runs_that_draw_nothing_claim_no_confidence_interval():
    settings = QUICK | {"algorithm": "minibatch-sequential", "search": "none", "seeds": 2}
    shown = repr(sgdrun.compare(*problem(), methods=[{"alpha": 0.1}, {"alpha": 0.01}], **settings))
    assert ("No seed changes" in shown, "confidence" in shown) == (True, False)


def test_a_method_may_search_more_keys():
    methods = [{"name": "SGD"}, {"optimizer": "momentum", "search": {"beta": [0.2, 0.95]}}]
    result = sgdrun.compare(*problem(), methods=methods, factor=4, search_seeds=1, seeds=2, **QUICK)
    tried = pd.read_csv(result.dir / "search.csv").dropna(subset="beta")
    assert (tried.beta.min(), tried.beta.max()) == (0.2, 0.95)
    assert result.summary[1]["beta"] == tried.beta[tried.train_loss.idxmin()]


@pytest.mark.parametrize(
    ("other", "metric", "cause"),
    [
        ({"gamma": 0.1}, None, "gamma, so they minimise different objectives"),
        ({"bias": False}, "gap", "bias, so they minimise different objectives"),
        ({"standardize": False}, None, "standardize, so they minimise different objectives"),
        ({"test_fraction": 0.7}, "train_error", "test_fraction, so they are scored on different rows"),
        ({"search": "gamma"}, None, "changes the objective"),
    ],
)
def test_compare_refuses_what_no_metric_ranks(other, metric, cause):
    with pytest.raises(sgdrun.InputError, match=cause):
        sgdrun.compare(*problem(), methods=[{}, other], metric=metric)


def test_a_sweep_ranks_losses_only_within_an_objective():
    arguments = {"gamma": [0, 0.5], "alpha": [0.001, 0.1], **QUICK}
    result = sgdrun.sweep(*problem(), rank_by="train_loss", **arguments)
    ranks = [(row["gamma"], row["alpha"], row["rank"]) for row in result.summary]
    assert ranks == [(0, 0.1, 1), (0, 0.001, 2), (0.5, 0.1, 1), (0.5, 0.001, 2)]
    with pytest.raises(sgdrun.InputError, match="differ in gamma are not ranked"):
        _ = result.best
    assert [row["rank"] for row in sgdrun.sweep(*problem(), **arguments).summary] == [1, 2, 3, 4]
    by_rows = sgdrun.sweep(*problem(), test_fraction=[0.2, 0.7], **QUICK)
    assert [row["rank"] for row in by_rows.summary] == [None, None]


def test_a_swept_key_is_shown_although_alpha_followed_it():
    result = sgdrun.sweep(*problem(), optimizer="momentum", beta=[0.1, 0.5, 0.9], **QUICK)
    assert sorted(row["beta"] for row in result.summary) == [0.1, 0.5, 0.9]
    (line,) = result.plot(kind="beta", path="beta.svg").axes[0].lines
    assert list(line.get_xdata()) == [0.1, 0.5, 0.9]


def test_the_command_line_overrides_every_method_and_unequal_budgets_are_shown():
    methods = "[{name: short, epochs: 1, search: beta, optimizer: momentum}, {name: long}]"
    write("c.yaml", f"base: {ENERGY}\nepochs: 2\nseeds: 2\nsize: 3x2.5\nmethods: {methods}")
    shown = run("compare", "c.yaml", "search=none", "--format", "svg").stdout
    assert all(text in shown for text in ("1 epoch ", "2 epochs", "budgets are unequal"))
    rows = run_json("compare", "c.yaml", "search=none", "epochs=3", "--format", "svg")
    assert [(row["epochs"], row["alpha"]) for row in rows] == [(3, 0.05), (3, 0.05)]


def test_a_moved_project_repeats_each_study_from_its_folder(monkeypatch):
    write_table("first/data/t.csv")
    write("first/base.yaml", "data: data/t.csv\ntarget: y\nmodel: least-squares\nengine: numpy\nepochs: 1")
    write("first/c.yaml", "base: base.yaml\nsearch: none\nseeds: 2\nmethods: [{B: 5}, {B: 10, name: ten}]")
    write("first/data/u.csv", Path("first/data/t.csv").read_text() + "1,2,3,4\n")
    monkeypatch.chdir("first")
    run("compare", "c.yaml", "metric=gap", "--format", "svg", "--size", "3x2.5")
    run("tune", "base.yaml", "--trials", "3", "-o", "out/tuned.yaml")
    run("sweep", "base.yaml", "data=data/t.csv,data/u.csv", "alpha=0.01:0.1:2")
    monkeypatch.chdir("..")
    written = [file for file in Path("first").rglob("*") if file.is_file()]
    assert [file for file in written if str(Path.cwd()).encode() in file.read_bytes()] == []

    monkeypatch.chdir(Path("first").rename("second"))
    Path("base.yaml").unlink()
    before = sorted(Path("runs").glob("[!.]*/*"))
    for command, kind in (("compare", "comparisons"), ("tune", "tuning"), ("sweep", "sweeps")):
        (asked,) = Path("runs", kind).glob("*/study.yaml")
        run(command, asked, *(["--format", "svg"] if command == "compare" else []))
    assert sorted(Path("runs").glob("[!.]*/*")) == before
    run("train", "out/tuned.yaml")


PLUGIN = """
import numpy as np
import sgdrun

@sgdrun.method("capped", ceiling=1.0)
def capped(w, state, step):
    g = step.gradient(w)
    return w - min(step.ceiling, step.loss(w) / np.sum(g * g)) * g
"""


def test_a_plugins_key_is_swept_searched_and_plotted_and_its_unused_alpha_is_not():
    write_table()
    command = ("--plugin", write("capped.py", PLUGIN))
    settings = ("data=t.csv", "target=y", "optimizer=capped", "epochs=2", "B=20", "-j1")
    swept = run_json(*command, "sweep", *settings, "alpha=1", "ceiling=0.001:0.1:3", "name=ceilings")
    assert sorted(each["config"]["ceiling"] for each in swept) == [0.001, 0.01, 0.1]
    paths = run("plot", "ceilings", "--metric", "train_loss", "--format", "svg").stdout.split()
    assert [Path(path).stem for path in paths] == ["train_loss", "train_loss_ceiling"]
    assert ">ceiling = 0.01<" in Path(paths[0]).read_text()

    options = ("--search", "ceiling", "--trials", "9", "--select-by", "train_loss")
    (tuned,) = run_json(*command, "tune", *settings, *options)
    assert list(tuned["best"]) == ["ceiling"]
    assert run_json(*command, "train", tuned["config"])[0]["train_loss"] <= min(
        s["train_loss"] for s in swept
    )


def test_studies_mean_sgd_unless_they_name_the_fit():
    data = problem(classes=True)
    assert sgdrun.tune(*data, trials=2).config["optimizer"] == "sgd"
    fit = sgdrun.tune(*data, optimizer="auto", search="gamma", trials=4)
    assert (list(fit.best), fit.runs[0].config["epochs"]) == (["gamma"], "auto")

    methods = [{}, {"optimizer": "miso", "epochs": 30}, {"optimizer": "auto"}]
    result = sgdrun.compare(
        *data, methods=methods, gamma=0.1, engine="numpy", search="none", seeds=2, x="passes"
    )
    assert [runs[0].config["optimizer"] for runs in result.winners.values()] == ["sgd", "miso", "newton"]
    assert [row["alpha"] is None for row in result.summary] == [False, True, True]
    assert result.plot(path="fits.svg").axes[0].get_xlabel() == "Passes over the data"


def test_an_unconverged_fit_is_ranked_and_marked():
    X, _ = problem()
    result = sgdrun.sweep(X, np.where(X[:, 0] > 0, "yes", "no"), gamma=[0, 0.1], name="separable")
    assert {row["gamma"]: row["unconverged"] for row in result.summary} == {0: 1, 0.1: 0}
    assert "1 unconverged" in repr(result)
    result.plot(path="curves.svg")
    assert ">γ = 0 (unconverged)<" in Path("curves.svg").read_text()


def test_example_weights_count_as_repeated_rows():
    X, y = problem()
    weights = np.arange(100) % 3 + 1
    expected = np.linalg.lstsq(np.repeat(X, weights, axis=0), np.repeat(y, weights))[0]
    run = sgdrun.train(X, y, weight=weights, bias=False, standardize=False, test_fraction=0)
    assert run.weights[0] == pytest.approx(expected, rel=1e-6)


def test_results_outlive_a_change_of_directory(monkeypatch):
    write_table()
    result = sgdrun.sweep(data="t.csv", target="y", alpha=[0.01, 0.1], **QUICK)
    monkeypatch.chdir(write("elsewhere/file", "").parent)
    assert (result.dir / "summary.csv").is_file()
    assert len(result.plot(kind="gap", path="gap.svg").axes[0].lines) == 2
    assert len(result.best.predict("../t.csv")) == 100


def test_a_result_says_whether_its_features_were_scaled():
    X, y = problem()
    scaled, plain = (
        sgdrun.train(X, y, epochs=1, bias=False, **more) for more in ({}, {"standardize": False})
    )
    assert (scaled.standardized, plain.standardized) == (True, False)
    assert ("standardized" in repr(scaled), "standardized" in repr(plain)) == (True, False)


@pytest.mark.parametrize("name", ["sampling", "optimizers", "batch-size", "variance-reduction", "w8a"])
def test_shipped_studies_use_fresh_seeds(name):
    spec = load_comparison(CONFIGS / f"{name}.yaml", {})
    assert len(spec.methods) >= 4
    assert not set(spec.seeds) & set(spec.search_seeds)
