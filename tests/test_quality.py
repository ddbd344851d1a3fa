"""What the summary and `show` say of a model, against scikit-learn's metrics."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from commands import invoke, invoke_json
from helpers import write
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file

import sgdrun
from sgdrun.data import room
from sgdrun.files import cache_folder
from sgdrun.objectives.metrics import METRICS
from sgdrun.runner import confusion

TWO_FILES = ("data=train.csv", "test_data=test.csv", "target=y", "engine=numpy")


def table(name, X, y):
    names = [f"x{number}" for number in range(X.shape[1])]
    rows = [[*names, "y"], *([*row, target] for row, target in zip(X, y, strict=True))]
    write(name, "".join(",".join(map(str, row)) + "\n" for row in rows))


def classes(count, rows=240):
    """Few distinct rows, so that scores tie."""
    generator = np.random.default_rng(count)
    y = generator.choice(count, rows, p=np.arange(1, count + 1) / sum(range(count + 1)))
    X = np.round(generator.normal(size=(rows, 2)) + np.column_stack([y, y % 2]))
    return X, np.array([f"c{each}" for each in y])


def shown(*arguments):
    (run,) = invoke_json("train", *arguments)
    return sgdrun.load_run(run["dir"]), invoke_json("show", run["dir"])[0]


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(confusion, "BLOCK_VALUES", 20)
    monkeypatch.setattr(confusion, "RANKED_AT_ONCE", 7)
    monkeypatch.setattr(room, "SPAN", 7)


@pytest.mark.parametrize(
    ("count", "model"), [(2, "logistic"), (2, "softmax"), (4, "softmax"), (3, "squared-hinge")]
)
def test_classes_are_judged_as_scikit_learn_does(count, model, tiny_blocks):
    X, y = classes(count)
    table("train.csv", X[:150], y[:150]), table("test.csv", X[150:], y[150:])
    run, found = shown(*TWO_FILES, f"model={model}")
    true, predicted, report = y[150:], run.predict("test.csv"), found["classification"]
    assert (report["split"], report["classes"]) == ("test", sorted(set(y)))
    assert report["confusion_matrix"] == metrics.confusion_matrix(true, predicted).tolist()
    for name, peer in (("recall", metrics.recall_score), ("precision", metrics.precision_score)):
        expected = peer(true, predicted, average=None, zero_division=np.nan)
        np.testing.assert_allclose(np.array(report[name], float), expected)
    auc = metrics.roc_auc_score(true, run.predict_proba("test.csv")[:, 1]) if count == 2 else None
    assert report["auc"] == pytest.approx(auc)
    commonest = max(set(y), key=list(y[:150]).count)
    assert found["trivial_rule"]["answer"] == commonest
    assert found["trivial_rule"]["errors"]["test"] == np.mean(true != commonest)
    assert (found["beats_trivial_rule"], found["warnings"]) == (True, [])
    text = invoke("show", run.dir).stdout
    assert "on the 90 test rows" in text
    assert ["c1", *map(str, report["confusion_matrix"][1])] in [line.split() for line in text.splitlines()]


def test_sparse_training_rows_are_judged_where_there_are_no_test_rows():
    generator = np.random.default_rng(0)
    X, y = generator.random((80, 200)) * (generator.random((80, 200)) < 0.03), np.arange(80) % 2
    dump_svmlight_file(X, y, "rows.svm")
    run, found = shown("data=rows.svm", "test_fraction=0", "engine=numpy")
    assert found["classification"]["split"] == "train"
    scores = run.predict_proba("rows.svm")[:, 1]
    assert found["classification"]["auc"] == pytest.approx(metrics.roc_auc_score(y, scores))
    assert "80 training rows (there are no test rows)" in invoke("show", run.dir).stdout


def test_a_class_that_training_never_saw_lowers_the_precision():
    X, y = classes(2)
    y[-9:] = "zz"
    table("train.csv", X[:150], y[:150]), table("test.csv", X[150:], y[150:])
    run, found = shown(*TWO_FILES)
    expected = metrics.precision_score(y[150:], run.predict("test.csv"), labels=["c0", "c1"], average=None)
    assert found["classification"]["precision"] == pytest.approx(expected)
    assert found["classification"]["unknown_rows"] == 9


@pytest.mark.parametrize(("count", "has_matrix"), [(30, True), (1200, False)])
def test_many_classes_give_a_short_report(count, has_matrix):
    np.savez("many.npz", X=np.random.default_rng(0).normal(size=(count, 2)), y=np.arange(count))
    run, found = shown("data=many.npz", "model=softmax", "epochs=1", "checkpoint_every=99", "engine=numpy")
    assert (found["classification"]["confusion_matrix"] is not None) == has_matrix
    assert np.mean(found["classification"]["recall"]) == pytest.approx(1 - run.train_error)
    text = invoke("show", run.dir).stdout
    assert len(text) < 5000
    assert ("Commonest mistakes" in text) == has_matrix


@pytest.mark.parametrize(("model", "offset"), [("least-squares", 1e8), ("huber", 0), ("poisson", 0)])
def test_amounts_get_rmse_and_r2(model, offset, tiny_blocks):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(90, 2))
    y = np.exp(X[:, 0] / 2) + generator.random(90) + offset
    table("train.csv", X[:60], y[:60]), table("test.csv", X[60:], y[60:])
    run, found = shown(*TWO_FILES, f"model={model}")
    true, predicted = y[60:], run.predict("test.csv")
    rmse, r2 = metrics.root_mean_squared_error(true, predicted), metrics.r2_score(true, predicted)
    assert found["amounts"]["test"] == pytest.approx({"rmse": rmse, "r2": r2})
    assert found["trivial_rule"]["answer"] == pytest.approx(y[:60].mean(), rel=1e-12)
    assert found["trivial_rule"]["errors"]["test"] == pytest.approx(np.mean((true - y[:60].mean()) ** 2))
    assert f"test RMSE {rmse:.4g}, R² {r2:.4g}" in invoke("show", run.dir).stdout


def test_targets_that_do_not_vary_have_no_r2():
    table("train.csv", np.arange(9.0)[:, None], np.arange(9) / 7), table("test.csv", np.eye(3, 1), [0.1] * 3)
    assert shown(*TWO_FILES)[1]["amounts"]["test"]["r2"] is None


def test_a_model_that_only_knows_the_commonest_class_is_called_so(caplog):
    table("rare.csv", np.random.default_rng(0).normal(size=(400, 1)), (np.arange(400) % 40 == 0) * 1)
    text = invoke("train", "data=rare.csv", "target=y").stdout
    assert "does not beat the trivial rule (always the commonest class, 0), whose test error is 2.50%" in text
    assert "(1/n, " in text
    sgdrun.train(data="rare.csv", target="y")
    assert "does not beat the trivial rule" in caplog.text


@pytest.fixture
def correlated():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(100, 1)) + 0.2 * generator.normal(size=(100, 2))
    table("my table.csv", X, 3 * X[:, 0] - X[:, 1])
    return "data=my table.csv", "target=y", "engine=numpy"


def test_show_gives_a_command_that_turns_a_fixed_run_into_the_fit(correlated):
    run, found = shown(*correlated, "optimizer=momentum", "schedule=inverse", "epochs=1", "test_fraction=0.1")
    assert found["coefficients"]["x1"][0] > 0
    assert "after a fixed 1 epoch" in found["coefficients_caveat"]
    _, *command = shlex.split(invoke("show", run.dir).stdout.splitlines()[-1])
    fit, found = shown(*command[1:])
    assert fit.record.data_fingerprint == run.record.data_fingerprint
    assert found["coefficients"]["x1"] == pytest.approx([-1])
    assert found["coefficients_caveat"] is None


def test_a_run_that_ends_no_better_than_it_began_says_so(correlated, caplog):
    text = invoke("train", *correlated, "alpha=0.6", "batch_size=all", "epochs=3").stdout
    assert "no better than it began" in text
    assert "try alpha=0.06" in text
    assert "try a larger alpha" in invoke("train", *correlated, "alpha=1e-12").stdout
    assert "no better" not in invoke("train", *correlated, "alpha=0.01").stdout
    assert "no better" in repr(sgdrun.train(data="my table.csv", target="y", alpha=1e-12))
    assert "no better than it began" in caplog.text


def test_an_unconverged_fit_never_looks_finished(caplog):
    table("apart.csv", np.arange(20.0)[:, None], np.arange(20) // 10)
    assert "NOT converged" in invoke("train", "data=apart.csv", "target=y", "gamma=0", status=1).stdout
    assert "coefficients of an unconverged run" in invoke("show", "apart").stdout
    assert "unconverged" in repr(sgdrun.train(data="apart.csv", target="y", gamma=0))
    assert "did not converge" in caplog.text


def test_dependent_columns_and_zeros_are_named():
    X = np.random.default_rng(0).integers(9, size=(40, 4)) / 2
    X[:, 2] = X[:, 0] + X[:, 1]
    table("sum.csv", X, X[:, 2])
    assert "dependent columns: x0, x1, x2\n" in invoke("train", "data=sum.csv", "target=y").stdout
    assert "3 of 4 weights at exactly 0" in invoke("train", "data=sum.csv", "target=y", "l1=0.1").stdout


def test_a_run_of_format_1_is_judged_from_its_data_and_shows_without_it():
    table("old.csv", *classes(2))
    run, before = shown("data=old.csv", "target=y", "epochs=2", "engine=numpy")
    record = json.loads((run.dir / "run.json").read_text()) | {"format": 1, "config": run.config}
    newer = (
        "trivial_rule",
        "first_loss",
        "task",
        "other_results",
        "convergence",
        "dependent",
        "other_places",
    )
    write(run.dir / "run.json", json.dumps({key: record[key] for key in record if key not in newer}))
    (after,) = invoke_json("show", run.dir)
    assert all(after[key] == before[key] for key in ("trivial_rule", "classification", "warnings"))
    Path("old.csv").unlink()
    done = invoke("show", run.dir)
    assert "Coefficients" in done.stdout
    assert "No confusion matrix" in done.stderr


def test_show_does_not_prepare_the_data_a_second_time(monkeypatch):
    monkeypatch.setenv("SGDRUN_CACHE_DIR", "cache")
    table("once.csv", *classes(2))
    assert shown("data=once.csv", "target=y")[1]["classification"]
    assert len(list(cache_folder("data").iterdir())) == 1


def test_every_metric_is_listed_filtered_and_sorted(correlated):
    tracked = (*correlated, "track=gradient_norm,distance")
    runs = [invoke_json("train", *tracked, f"alpha={alpha}")[0] for alpha in (0.01, 0.1)]
    assert all(METRICS.keys() <= run.keys() for run in runs)
    assert [run["config"]["alpha"] for run in invoke_json("list", "--sort", "distance")] == [0.1, 0.01]
    middle = np.mean([run["test_loss"] for run in runs])
    assert [run["config"]["alpha"] for run in invoke_json("list", f"test_loss>{middle}")] == [0.01]
    assert {"gradient_norm", "distance", "test_loss"} <= set(invoke("list").stdout.split())


@pytest.mark.parametrize("engine", ["numpy", "compiled"])
def test_errors_follow_the_weights(engine):
    X, y = classes(2)
    y[-5:] = "new"
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    X = np.column_stack([X, weights])
    table("train.csv", X[:150], y[:150]), table("test.csv", X[150:], y[150:])
    run, found = shown(*TWO_FILES[:3], "weight=x2", "epochs=20", f"engine={engine}")
    true, weights = y[150:], weights[150:]
    accuracy = metrics.accuracy_score(true, run.predict("test.csv"), sample_weight=weights)
    assert run.result("test_error") == pytest.approx(1 - accuracy)
    loss = metrics.log_loss(true[:-5], run.predict_proba("test.csv")[:-5], sample_weight=weights[:-5])
    assert run.result("test_loss") == pytest.approx(loss)
    assert found["trivial_rule"]["errors"]["test"] == pytest.approx(np.average(true != "c1", weights=weights))


def test_tuning_ignores_rows_without_weight_and_leaves_the_name_to_the_users_run():
    x, is_junk = np.random.default_rng(0).normal(size=90), np.arange(90) % 3 == 0
    table("t.csv", np.column_stack([x, ~is_junk]), np.where(is_junk, -20 * x, 2 * x))
    settings = ("data=t.csv", "target=y", "weight=x1", "optimizer=auto", "engine=numpy")
    (run,) = invoke_json("train", *settings)
    invoke("tune", *settings, "--search", "gamma", "--trials", "5", "-o", "best.yaml")
    assert sgdrun.train("best.yaml").coefficients()["x0"] == pytest.approx([2], abs=0.01)
    assert invoke_json("show", "t")[0]["dir"] == run["dir"]


def test_huber_reaches_targets_that_are_many_deltas_away():
    X = np.random.default_rng(0).normal(size=(600, 2))
    table("t.csv", X, X @ [1e5, -3e4])
    _, found = shown("data=t.csv", "target=y", "model=huber", "epochs=20", "engine=numpy")
    assert found["amounts"]["test"]["r2"] > 0.99


def test_the_zeros_of_l1_are_shown_as_zeros():
    kinds = np.array(list("abcd") * 30)
    table("t.csv", kinds[:, None], 5.5 * (kinds == "a"))
    run, _ = shown("data=t.csv", "target=y", "model=least-squares", "l1=0.1", "engine=numpy")
    assert [name for name, (value,) in run.coefficients().items() if value] == ["(intercept)", "x0=a"]
    assert "End the name in .csv" in invoke("predict", "t", "t.csv", "-o", "out.xlsx", status=2).stderr
