"""Asking for the fit, held to `lstsq` and to scikit-learn's solvers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import invoke, invoke_json
from helpers import as_sparse, make_problem
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse, special
from sklearn import linear_model, svm

import sgdrun
from sgdrun.data.rows import as_rows
from sgdrun.methods import hessian, newton, problem
from sgdrun.training.trainer import Trainer

GENERATOR = np.random.RandomState(0)
N = 120
X = GENERATOR.randn(N, 6) @ (np.eye(6) + 0.3 * GENERATOR.randn(6, 6))
SCORES = X[:, :3] + GENERATOR.randn(N, 3)
WEIGHTS = GENERATOR.randint(0, 4, N) * 0.7
TARGETS = {
    "softmax": SCORES.argmax(axis=1),
    "logistic": (SCORES[:, 0] > 0.5).astype(int),
    "squared-hinge": SCORES.argmax(axis=1),
    "least-squares": SCORES[:, 0] + 2,
    "huber": SCORES[:, 0] ** 3 / 5,
    "poisson": GENERATOR.poisson(np.exp(X[:, 0] / 3)).astype(float),
}


def fit(X, y, outputs=1, **settings):
    trainer = Trainer(make_problem(X, y, outputs, **{"optimizer": "auto", "epochs": "auto"} | settings))
    parameters = trainer.fit()
    assert trainer.convergence.converged, trainer.convergence
    return parameters


def peer(model, gamma, l1, weights, bias):
    """scikit-learn's parameters for the same objective; for Huber's loss, whose scale it also fits, SciPy's."""
    y, total = TARGETS[model], N if weights is None else weights.sum()
    common = {"fit_intercept": bias, "tol": 1e-13, "max_iter": 100_000}
    if model == "huber":
        design = np.column_stack([X, np.ones((N, int(bias)))])

        def objective(w):
            return np.average(special.huber(0.7, design @ w - y), weights=weights) + gamma / 2 * w[:6] @ w[:6]

        return optimize.minimize(objective, np.zeros(6 + bias), jac="3-point", tol=1e-11).x[None]
    if model == "least-squares":
        estimator = linear_model.ElasticNet((gamma + l1) / 2, l1_ratio=l1 / (gamma + l1), **common)
    elif model == "poisson":
        estimator = linear_model.PoissonRegressor(alpha=gamma, solver="newton-cholesky", **common)
    elif model == "squared-hinge":
        estimator = svm.LinearSVC(C=1 / (total * gamma), dual=False, **common)
    else:
        penalty = {"C": 1 / (total * (gamma + l1)), "l1_ratio": l1 / (gamma + l1), "random_state": 0}
        estimator = linear_model.LogisticRegression(solver="saga" if l1 else "newton-cg", **penalty, **common)
    estimator.fit(X, y, sample_weight=weights)
    W = np.atleast_2d(estimator.coef_)
    return np.column_stack([W, np.ravel(estimator.intercept_)]) if bias else W


OBJECTIVES = [  # LinearSVC penalises its bias, so it is compared without one
    ("softmax", 0.02, 0, True),
    ("softmax", 0.01, 0.03, True),
    ("logistic", 0.02, 0, False),
    ("logistic", 0, 0.03, True),
    ("squared-hinge", 0.05, 0, False),
    ("least-squares", 0.1, 0.3, True),
    ("least-squares", 0, 0.3, False),
    ("huber", 0.02, 0, True),
    ("poisson", 0.1, 0, True),
]


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(("model", "gamma", "l1", "bias"), OBJECTIVES)
def test_each_solver_finds_the_optimum_of_each_objective(model, gamma, l1, bias, weights):
    expected = peer(model, gamma, l1, weights, bias)
    settings = {
        "model": model,
        "gamma": gamma,
        "l1": l1,
        "bias": bias,
        "weights": weights,
        "tolerance": 1e-11,
    }
    settings |= {"delta": 0.7} if model == "huber" else {}
    others = [{"optimizer": "saga", "B": 4}] if weights is None else [{"optimizer": "svrg", "B": 2}]
    others += [{"optimizer": "miso"}] if model != "poisson" else []
    for solver in [{}, *others]:
        found = fit(X, TARGETS[model], len(expected), **settings | solver)
        np.testing.assert_allclose(found, expected, atol=2e-5, err_msg=str(solver))
        assert ((found == 0) == (expected == 0)).all()
    assert (expected == 0).any() == bool(l1)


@pytest.mark.parametrize("model", ["softmax", "least-squares", "poisson"])
@pytest.mark.parametrize("l1", [0, 0.03])
def test_newton_without_its_matrix_and_on_sparse_rows(model, l1, monkeypatch):
    spread_out = np.zeros((N, 100))
    spread_out[:, ::17] = X
    settings = {"model": model, "gamma": 0.01, "l1": l1, "bias": True, "tolerance": 1e-12}
    outputs = 3 if model == "softmax" else 1
    expected = fit(spread_out, TARGETS[model], outputs, **settings)
    np.testing.assert_allclose(
        fit(as_sparse(spread_out), TARGETS[model], outputs, **settings), expected, atol=1e-6
    )
    monkeypatch.setattr(newton, "MATRIX_UP_TO", 0)
    np.testing.assert_allclose(
        fit(as_sparse(spread_out), TARGETS[model], outputs, **settings), expected, atol=1e-6
    )


@pytest.mark.parametrize("optimizer", ["svrg", "saga", "miso"])
def test_variance_reduction_converges_linearly_at_its_automatic_step(optimizer):
    settings = {"model": "logistic", "gamma": 0.05}
    y, n = TARGETS["logistic"], N

    def objective(W):
        return np.logaddexp(0, (1 - 2 * y) * (X @ W[0])).mean() + 0.05 / 2 * np.sum(W * W)

    least = objective(peer("logistic", 0.05, 0, None, False))
    trainer = Trainer(make_problem(X, y, optimizer=optimizer, epochs=60, checkpoint_every=10 * n, **settings))
    gaps = np.array([objective(W) - least for W in trainer.checkpoints()])
    assert gaps[-1] < 1e-12
    assert (gaps[1:] < np.maximum(gaps[:-1] / 20, 1e-14)).all()
    assert trainer.passes == (120 if optimizer == "svrg" else 60)


@settings(max_examples=40)
@given(
    st.integers(0, 9999), st.sampled_from(["saga", "svrg", "miso", "newton"]), st.booleans(), st.booleans()
)
def test_a_run_that_says_it_has_converged_has(seed, optimizer, bias, sparse_penalty):
    generator = np.random.RandomState(seed)
    X = generator.randn(20, 3) * generator.uniform(0.3, 2, 3) + generator.randn(3)
    y = X @ generator.randn(3) + generator.randn(20) + 3
    gamma, l1 = 10 ** generator.uniform(-2, 0) * (not sparse_penalty or seed % 2), 0.1 * sparse_penalty
    best = linear_model.ElasticNet(
        (gamma + l1) / 2, l1_ratio=l1 / (gamma + l1), fit_intercept=bias, tol=1e-14
    )
    best = best.set_params(max_iter=10**6) if l1 else linear_model.Ridge(10 * gamma, fit_intercept=bias)

    def objective(w, b):
        return np.mean((X @ w + b - y) ** 2) + gamma / 2 * w @ w + l1 * np.abs(w).sum()

    (found,) = fit(X, y, optimizer=optimizer, gamma=gamma, l1=l1, bias=bias, tolerance=1e-4)
    assert objective(found[:3], found[3:].sum()) <= objective(best.fit(X, y).coef_, best.intercept_) * (
        1 + 1e-4
    )


@settings(max_examples=60)
@given(st.integers(0, 9999), st.sampled_from([4, 9, 200]), st.sampled_from([0, 1e-8, 1e-4, 1]))
def test_least_squares_is_exact_whatever_the_scales_and_the_correlation(seed, n, independence):
    generator = np.random.RandomState(seed)
    plain = generator.randn(n, 6)
    plain[:, 5] = plain[:, 0] - plain[:, 1] + independence * plain[:, 5]
    y = plain @ generator.randn(6) + generator.randn(n)
    design = np.column_stack([plain, np.ones(n)])
    X = (plain + 100 * generator.randn(6)) * 10 ** generator.uniform(-8, 8, 6)
    (found,) = fit(X, y, bias=True)
    exact = design @ np.linalg.lstsq(design, y, rcond=1e-12)[0]
    np.testing.assert_allclose(X @ found[:6] + found[6], exact, atol=1e-3 * y.std())


@pytest.mark.parametrize("gamma", [0, 1e-5])
def test_first_steps_on_a_sample_do_not_change_the_fit(gamma):
    generator = np.random.RandomState(0)
    X = np.column_stack([generator.randn(60_000, 3), np.arange(60_000) < 30])  # the sample may miss the last
    y = 1 * (X @ [1, -2, 0, 1] + generator.logistic(size=60_000) > 1)
    C = 1 / (60_000 * gamma) if gamma else np.inf
    expected = linear_model.LogisticRegression(C=C, solver="newton-cholesky", tol=1e-12).fit(X, y)
    (found,) = fit(X, y, model="logistic", bias=True, gamma=gamma)
    np.testing.assert_allclose(found, [*expected.coef_[0], *expected.intercept_], atol=1e-4)


def test_nearly_separable_classes_on_a_huge_scale_and_features_too_large_to_square():
    (found,) = fit(1e6 * X, 1 * (X[:, 0] > 0), model="logistic", bias=True)
    assert ((1e6 * X @ found[:6] + found[6] > 0) == (X[:, 0] > 0)).all()
    with pytest.raises(sgdrun.InputError, match="too large"):
        fit(1e200 * X, TARGETS["huber"])


@pytest.mark.parametrize("n", [5, 40])
def test_dependent_columns_get_the_least_norm(n, monkeypatch):
    wide = np.column_stack([X, X[:, 0] + 30 * X[:, 1], np.zeros(N)])[:n]
    y = TARGETS["least-squares"][:n]
    expected = linear_model.LinearRegression(tol=1e-10).fit(wide, y)
    np.testing.assert_allclose(fit(wide, y, bias=True)[0], [*expected.coef_, expected.intercept_], atol=1e-8)
    if n < 8:
        monkeypatch.setattr(newton, "MATRIX_UP_TO", 0)
        np.testing.assert_allclose(fit(wide, y)[0], np.linalg.lstsq(wide, y)[0], atol=1e-6)


def test_the_command_gives_the_true_fit_and_names_dependent_columns():
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 0] + X[:, 1] / 20, "c": X[:, 2], "shop": [*"xyz"] * 40})
    frame = frame.assign(total=frame.a + frame.c, y=3 * frame.a - frame.b + 10 * (frame.shop == "x"))
    frame.to_csv("t.csv", index=False)
    (run,) = invoke_json("train", "data=t.csv", "target=y")
    assert (run["config"]["optimizer"], run["config"]["epochs"], run["status"]) == (
        "newton",
        "auto",
        "finished",
    )
    (shown,) = invoke_json("show", "t")
    assert shown["dependent"] == ["a", "c", "total"]
    assert shown["coefficients"]["b"] == pytest.approx([-1])
    assert shown["convergence"]["converged"]
    assert invoke_json("train", Path(run["dir"], "config.yaml"))[0]["cached"]
    result = sgdrun.load_run("t")
    assert len(result.checkpoints) == len(result.curve["epoch"]) < 5


def test_classes_get_scikit_learns_default_penalty_and_a_named_key_keeps_sgd():
    run = sgdrun.train(X * 1000, TARGETS["softmax"], model="softmax", test_fraction=0, standardize=False)
    expected = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(
        X * 1000, TARGETS["softmax"]
    )
    np.testing.assert_allclose(run.predict_proba(X * 1000), expected.predict_proba(X * 1000), atol=1e-5)
    config = sgdrun.train(X, TARGETS["logistic"], alpha="auto").config
    assert (config["optimizer"], config["epochs"], config["gamma"]) == ("sgd", 10, 0)


def test_a_fit_that_cannot_converge_never_looks_finished(monkeypatch):
    pd.DataFrame({"x": X[:, 0], "noise": X[:, 1], "y": X[:, 0] > 0}).to_csv("t.csv", index=False)
    said = invoke("train", "data=t.csv", "target=y", "gamma=0", status=1).stdout
    assert "unconverged" in said and "no minimum" in said
    monkeypatch.setattr(problem, "MOST_EPOCHS", 3)
    (run,) = invoke_json(
        "train", "data=t.csv", "target=y", "optimizer=saga", "epochs=auto", "gamma=1e-4", status=1
    )
    assert run["status"] == "unconverged"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epochs": "auto"}, "optimizer 'sgd' cannot show.*newton"),
        ({"optimizer": "newton", "alpha": 1}, "alpha does not apply"),
        ({"optimizer": "newton", "B": 5}, "all rows"),
        ({"optimizer": "miso", "B": 5}, "one example"),
        ({"optimizer": "miso", "model": "poisson"}, "'miso'.*'poisson'"),
        ({"optimizer": "saga", "epochs": "auto"}, "gamma or l1"),
        ({"optimizer": "saga", "iterate": "average"}, "last iterate"),
        ({"optimizer": "adam", "l1": 0.1}, "l1 does not work with optimizer 'adam'"),
        ({"engine": "compiled"}, "'newton' runs only on NumPy"),
        ({"epochs": 3, "tolerance": 0.1}, "only to epochs: auto"),
        ({"delta": 2}, "delta does not apply.*huber"),
        ({"track": "speed"}, "unknown metric"),
    ],
)
def test_what_cannot_work_is_refused_by_name(settings, message):
    with pytest.raises(sgdrun.InputError, match=message):
        sgdrun.train(X, TARGETS["poisson"], **{"model": "least-squares"} | settings)


def test_the_solver_follows_the_sizes(monkeypatch):
    monkeypatch.setattr("sgdrun.training.resolve.choose_engine", lambda *_: "numpy")

    def solver(X, gamma):
        settings = {"model": "logistic", "optimizer": "auto", "engine": None, "gamma": gamma}
        return make_problem(X, np.arange(X.shape[0]) % 2, **settings).config.optimizer

    words = as_rows(sparse.random_array((20_000, 5000), density=2e-3, format="csr", rng=0), "float64")
    assert [solver(words, 1e-4), solver(words, 0), solver(words, 1e-12)] == ["miso", "newton", "newton"]
    assert [solver(np.ones((20_000, d)), 1e-2) for d in (20, 300)] == ["newton", "miso"]


def test_a_step_whose_equations_are_not_solved_proves_nothing(monkeypatch):
    monkeypatch.setattr(hessian, "CG_STEPS", 0)
    trainer = Trainer(make_problem(X, TARGETS["softmax"], 3, model="softmax", optimizer="auto"))
    trainer.fit()
    assert not trainer.convergence.converged


def test_the_curve_tracks_test_loss_passes_the_gradient_and_the_distance():
    y, settings = TARGETS["least-squares"], {"standardize": False, "bias": False, "gamma": 0.2, "epochs": 2}
    run = sgdrun.train(
        X[:90], y[:90], X_test=X[90:], y_test=y[90:], track=["gradient_norm", "distance"], **settings
    )
    (w,), best = (
        run.weights,
        np.linalg.solve(X[:90].T @ X[:90] / 45 + 0.2 * np.eye(6), X[:90].T @ y[:90] / 45),
    )
    expected = {
        "test_loss": np.mean((X[90:] @ w - y[90:]) ** 2),
        "gradient_norm": np.linalg.norm(X[:90].T @ (X[:90] @ w - y[:90]) / 45 + 0.2 * w),
        "distance": np.linalg.norm(w - best),
        "passes": 2,
    }
    assert {name: run.curve[name][-1] for name in expected} == pytest.approx(expected)
