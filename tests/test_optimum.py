import numpy as np
import pytest
from commands import invoke, invoke_json
from helpers import CONFIGS, as_sparse, make_problem
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import sgdrun
from sgdrun.training.optimum import find_optimum

GENERATOR = np.random.RandomState(0)
X = GENERATOR.randn(200, 5)


@pytest.mark.parametrize("gamma", [0, 0.01])
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("layout", [np.array, as_sparse])
def test_it_matches_scikit_learn(classes, bias, gamma, layout):
    y = (X[:, :classes] + 2 * np.random.RandomState(1).randn(200, classes)).argmax(axis=1)
    peer = LogisticRegression(
        C=1 / (200 * gamma) if gamma else np.inf, fit_intercept=bias, tol=1e-12, max_iter=9999
    ).fit(X, y)
    model, outputs = ("logistic", 1) if classes == 2 else ("softmax", classes)
    found = find_optimum(make_problem(layout(X), y, outputs, model=model, gamma=gamma, bias=bias))
    assert found.loss == pytest.approx(
        log_loss(y, peer.predict_proba(X)) + gamma / 2 * (peer.coef_**2).sum(), abs=1e-9
    )
    assert found.accuracy < 1e-8


@pytest.mark.parametrize("noise", [0, 1])
def test_least_squares_with_a_redundant_unscaled_feature(noise):
    wide = np.column_stack([X, 1e4 * X[:, 0]])
    y = X[:, 1] + noise * np.sin(np.arange(200))
    exact = np.mean((X @ np.linalg.lstsq(X, y)[0] - y) ** 2)
    assert find_optimum(make_problem(wide, y)).loss == pytest.approx(exact, abs=1e-10)


@settings(max_examples=150)
@given(st.integers(0, 9999), st.integers(4, 25))
def test_a_minimum_exists_exactly_where_a_linear_program_finds_no_separation(seed, n):
    generator = np.random.RandomState(seed)
    X, y = generator.randint(-1, 2, (n, 4)).astype(float), np.arange(n) % 2
    margins = X * (2 * y - 1)[:, None]
    separable = linprog(-margins.sum(axis=0), -margins, np.zeros(n), bounds=(-1, 1)).fun < -1e-9
    assert (find_optimum(make_problem(X, y, model="logistic")).loss is None) == separable


def test_mnist():
    found = sgdrun.train(CONFIGS / "alg4.yaml", epochs=0, dtype="float64").optimum()
    assert found.loss == pytest.approx(0.26721768, abs=1e-8)
    assert found.is_bound and found.accuracy < 1e-12
    assert found.train_error == pytest.approx(0.067317, abs=4e-5)


def test_the_command_caches_it_plots_the_gap_and_says_where_there_is_none(pictures):
    invoke("train", pictures, "gamma=0.01", "epochs=10", "name=ridge")
    assert "Computing" in invoke("plot", "ridge", "--kind", "gap").stderr
    assert "Computing" not in invoke("optimum", "ridge").stderr
    assert invoke_json("optimum", "ridge")[0]["gap"] > 0
    invoke("train", pictures, "validation_fraction=0.9", "epochs=10", "name=separable")
    assert "no minimum" in invoke("optimum", "separable").stdout
    assert "no minimum" in invoke("plot", "separable", "--kind", "gap", status=2).stderr
