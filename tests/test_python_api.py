import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import sgdrun
from sgdrun import assignment
from sgdrun.sklearn import SGDClassifier, SGDRegressor

LINE = [[1], [2], [3], [4], [5]], [3, 5, 7, 9, 11]


@pytest.mark.parametrize(
    ("batch_size", "epochs", "expected"),
    [(2, 1, (1.937, 0.6955, 0.25148025)), (5, 3, (2.122, 0.61, 0.030344)), (2, 0, (0, 0, 57))],
)
def test_minibatch_sgd(batch_size, epochs, expected):
    w, b, loss = sgdrun.minibatch_sgd(*LINE, 0.05, batch_size, epochs, 0)
    assert (type(w), type(b), type(loss)) == (list, float, float)
    assert (*w, b, loss) == pytest.approx(expected, abs=1e-12)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([], []),
        ([[1], [2, 3]], [1, 2]),
        ([[1]], [1, 2]),
        ([[np.nan]], [1]),
        ([[1]], [np.nan]),
        ([["a"]], [1]),
    ],
)
def test_minibatch_sgd_refuses_bad_data(X, y):
    with pytest.raises(ValueError, match=r"^[Xy]"):
        sgdrun.minibatch_sgd(X, y, 0.1, 1, 1, 0)


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        (
            "import sgdrun; sgdrun.minibatch_sgd(*sgdrun.meter_readings(200, 0), 0.1, 8, 20, 0)",
            {"numba", "scipy", "matplotlib"},
        ),
        (
            "from sgdrun.cli import cli; cli(['--help'], standalone_mode=False)",
            {"numpy", "matplotlib", "numba", "yaml"},
        ),
    ],
)
def test_light_calls_import_little(program, unwanted):
    modules = subprocess.check_output(
        [sys.executable, "-c", f"{program}\nimport sys; print(*sys.modules)"], text=True
    ).split()
    assert "sgdrun" in modules
    assert not unwanted & set(modules)


@pytest.mark.parametrize("batch_size", [1, 32])
def test_meter_readings_repeat_and_are_stable_at_the_largest_step(batch_size):
    X, y = sgdrun.meter_readings(300, 4)
    assert (X, y) == sgdrun.meter_readings(300, 4) != sgdrun.meter_readings(300, 5)
    w, b, loss = sgdrun.minibatch_sgd(X, y, 0.2, batch_size, 40, 0)
    assert [*w, b] == pytest.approx([2, 3, 5], abs=0.5)
    assert loss < 0.3


@pytest.mark.parametrize(
    ("name", "batch", "at_random"),
    [
        ("stochastic_gradient_descent", (), True),
        ("sgd_sequential_scan", (), False),
        ("sgd_minibatch", (4,), True),
        ("sgd_minibatch_sequential_scan", (4,), False),
    ],
)
def test_assignment_trainers_match_a_students_loop(name, batch, at_random):
    generator = np.random.RandomState(0)
    Xs, Ys, W0 = generator.rand(5, 20), np.eye(3)[generator.randint(0, 3, 20)].T, generator.randn(3, 5)
    W, expected, B, stream = W0.copy(), [W0.copy()], (batch or (1,))[0], np.random.RandomState(3)
    for t in range(2 * 20 // B):
        ii = stream.randint(0, 20, B) if at_random else (t * B + np.arange(B)) % 20
        powers = np.exp(W @ Xs[:, ii])
        gradient = (powers / powers.sum(axis=0) - Ys[:, ii]) @ Xs[:, ii].T / B + 0.01 * W
        np.testing.assert_allclose(
            assignment.multinomial_logreg_grad_i(Xs, Ys, ii, 0.01, W), gradient, atol=1e-14
        )
        W = W - 0.1 * gradient
        expected += [W] * ((t + 1) % 3 == 0)
    np.testing.assert_allclose(
        getattr(assignment, name)(Xs, Ys, 0.01, W0, 0.1, *batch, 2, 3, seed=3), expected, atol=1e-13
    )
    assert (expected[0] == W0).all()


def test_assignment_on_mnist():
    Xs, Ys, Xs_te, Ys_te = assignment.load_MNIST_dataset()
    models = assignment.sgd_minibatch_sequential_scan(Xs, Ys, 1e-4, np.zeros((10, 784)), 0.05, 60, 10, 100)
    assert len(models) == 101
    assert assignment.multinomial_logreg_error(Xs_te, Ys_te, models[-1]) == 0.0807
    with pytest.raises(ValueError, match=r"\(classes, features\)"):
        assignment.sgd_sequential_scan(Xs, Ys, 0, np.zeros((784, 10)), 0.1, 1, 1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [SGDClassifier(), SGDRegressor()])
def test_check_estimator(estimator):
    assert {result["status"] for result in check_estimator(estimator)} <= {"passed", "skipped"}


def test_the_classifier_is_multinomial_and_works_in_a_pipeline():
    X, y = load_iris(return_X_y=True)
    own = SGDClassifier(gamma=0.1, batch_size="all", epochs=1500, alpha=0.5)
    peer = LogisticRegression(C=1 / (150 * 0.1), tol=1e-12)
    own, peer = (make_pipeline(StandardScaler(), each).fit(X, y).predict_proba(X) for each in (own, peer))
    np.testing.assert_allclose(own, peer, atol=1e-6)
    with pytest.raises(ValueError, match="diverged"):
        SGDRegressor(alpha=1).fit(X, y)


@pytest.mark.parametrize("form", [np.array, sparse.coo_matrix, pd.DataFrame, np.ndarray.tolist])
def test_train_predict_plot_and_load(form):
    X, numbers = load_iris(return_X_y=True)
    y = np.array(["a", "b", "c"])[numbers]
    run = sgdrun.train(form(X), y, epochs=60, test_fraction=0, alpha=0.1)
    assert np.mean(run.predict(form(X)) != y) == pytest.approx(run.train_error)
    assert run.train_error < 0.15
    assert run.predict_proba(form(X)).shape == (150, len(run.classes))
    assert len(run.checkpoints) == len(run.curve["epoch"])
    assert run.plot()._repr_png_().startswith(b"\x89PNG")
    assert (sgdrun.load_run(run.record.id[:6]).weights == run.weights).all()
    assert sgdrun.train(data=(form(X), y), epochs=60, test_fraction=0, alpha=0.1).cached


def test_sweep_in_memory():
    result = sgdrun.sweep(*sgdrun.meter_readings(100, 0), alpha=np.array([1e-4, 0.1, 50]), seed=range(2))
    assert [(row["alpha"], row["count"], row["diverged"]) for row in result.summary] == [
        (0.1, 2, 0),
        (1e-4, 2, 0),
        (50, 2, 2),
    ]
    assert result.best.config["alpha"] == 0.1
    result.plot(kind="alpha", path="alpha.svg")
    assert "diverged" in Path("alpha.svg").read_text()
