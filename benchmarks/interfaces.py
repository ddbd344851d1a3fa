"""Each way of calling sgdrun, from its arguments to its result, beside what a user would call instead."""

import json
import os
import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import jax_peer
import numpy as np
import polars as pl
from datasets import gaussian, text_like
from harness import CONFIGS, HERE, SGDRUN, check_same, header, process, race, ratio, row, timed
from sklearn import linear_model
from sklearn.metrics import log_loss
from training import numpy_loop

import sgdrun
from sgdrun import assignment
from sgdrun.sklearn import SGDClassifier, SGDRegressor

SCRIPT = [sys.executable, HERE / "scripts.py"]


def contest(work, ours, peer_name, peer, loss_of=None, tolerance=0.03, target=1, **options):
    times, results = race({"own": ours, "peer": peer}, **{"rounds": 3} | options)
    if loss_of:
        check_same(loss_of(results["own"]), loss_of(results["peer"]), tolerance, work)
    row(work, times["own"], peer_name, times["peer"], ratio(times["peer"], times["own"], target), target)
    return results


def start(title):
    header(title, "work", "sgdrun (s)", "peer", "peer (s)", "ratio", "target")


def _estimators():
    constant = {"learning_rate": "constant", "tol": None, "max_iter": 10, "penalty": None, "random_state": 0}
    for name, (X, y), target in [
        ("200,000 × 50", gaussian(200_000, 50, 1), 2),
        ("500 × 5", gaussian(500, 5, 1), 1),
    ]:
        ours, peer = (
            SGDRegressor(alpha=0.001, batch_size=1),
            linear_model.SGDRegressor(eta0=0.002, **constant),
        )
        fits = [timed(lambda model=model, X=X, y=y: model.fit(X, y)) for model in (ours, peer)]
        contest(
            f"`SGDRegressor`, B = 1, dense {name}",
            fits[0],
            "scikit-learn",
            fits[1],
            lambda m, X=X, y=y: np.mean((m.predict(X) - y) ** 2),
            target=target,
        )
    for name, (X, y) in [
        ("200,000 × 1,000,000", text_like(200_000, 2)),
        ("30,000 × 123", text_like(30_000, 2, features=123, per_row=14)),
    ]:
        ours, peer = (
            SGDClassifier(alpha=0.01, batch_size=1),
            linear_model.SGDClassifier("log_loss", eta0=0.01, **constant),
        )
        ours.bias = peer.fit_intercept = False
        fits = [timed(lambda model=model, X=X, y=y: model.fit(X, y)) for model in (ours, peer)]
        contest(
            f"`SGDClassifier`, B = 1, sparse {name}",
            fits[0],
            "scikit-learn",
            fits[1],
            lambda m, X=X, y=y: log_loss(y, m.predict_proba(X)),
            target=2,
        )


def _minibatch_sgd():
    for n, features, B, epochs in [(500, 5, 20, 20), (300_000, 20, 20, 10)]:
        X, y = gaussian(n, features, 1)

        def by_hand(X=X, y=y, B=B, epochs=epochs):
            design = np.column_stack([X, np.ones(len(X))])
            return np.mean((design @ numpy_loop(design, y, 1, 0.05, 0, B, epochs, "reshuffled")[0] - y) ** 2)

        ours = timed(lambda X=X, y=y, B=B, epochs=epochs: sgdrun.minibatch_sgd(X, y, 0.05, B, epochs, 0)[2])
        contest(f"`minibatch_sgd`, {n:,} × {features}", ours, "NumPy", timed(by_hand), float)


def _with_arrays():
    jax.config.update("jax_enable_x64", True)
    Xs, Ys, _, _ = assignment.load_MNIST_dataset()

    def by_jax(X, y, outputs, B, order, alpha):
        X, y = jnp.asarray(X), jnp.asarray(y)
        steps = jax_peer.draw_steps(len(y), B, 10, order, 100)
        return X, y, jax_peer.train(X, y, steps, alpha, 1e-4, outputs, B, order == "sequential")

    ours = timed(
        lambda: assignment.sgd_minibatch_sequential_scan(Xs, Ys, 1e-4, np.zeros((10, 784)), 0.05, 60, 10, 100)
    )
    peer = timed(lambda: np.asarray(by_jax(Xs.T, Ys.argmax(axis=0), 10, 60, "sequential", 0.05)[2]))
    contest(
        "`assignment`, Algorithm 4",
        ours,
        "JAX",
        peer,
        lambda Ws: assignment.multinomial_logreg_error(Xs, Ys, Ws[-1]),
        1e-3,
    )

    X, y = gaussian(60_000, 200, 26)
    config = {
        "model": "softmax",
        "algorithm": 3,
        "alpha": 0.5,
        "gamma": 1e-4,
        "bias": False,
        "standardize": False,
    }
    ours = timed(lambda: sgdrun.train(X, y, test_fraction=0, force=True, **config).train_loss)
    peer = timed(lambda: float(jax_peer.assess(*by_jax(X, y, 26, 60, "random", 0.5), 1e-4)[1][-1]))
    contest("`sgdrun.train`, 60,000 × 200, 26 classes, with its curve", ours, "JAX", peer, float, 1e-3)


def write_table(path, n, features):
    X, y = gaussian(n, features, 1)
    pl.DataFrame(X).with_columns(y=y).write_csv(path, float_precision=6)


def test_error_in(result):
    found = json.loads(result[0])
    return found["test_error"] if isinstance(found, dict) else found


def cold(*arguments):
    """A command on empty caches."""
    return lambda: process(*arguments, env=os.environ | {"SGDRUN_CACHE_DIR": tempfile.mkdtemp(dir=".")})()


def _commands():
    write_table("small.csv", 500, 5)
    train = (*SGDRUN, "train", "data=small.csv", "target=y", "epochs=50", "--force", "--json")
    peer = process(*SCRIPT, "table", "small.csv", 50)
    contest(
        "`train`, 500 × 5 CSV, warm", process(*train), "pandas, scikit-learn", peer, test_error_in, 0.4
    )  # other hold-outs
    contest("`train`, 500 × 5 CSV, cold", cold(*train), "pandas, scikit-learn", peer, test_error_in, 0.4)

    write_table("medium.csv", 300_000, 20)
    np.savetxt("coefficients", list(sgdrun.train(data="medium.csv", target="y").coefficients().values()))
    ours = process(*SGDRUN, "predict", "medium", "medium.csv", "-o", "own.csv")
    contest(
        "`predict`, 300,000 × 20 CSV",
        ours,
        "pandas",
        process(*SCRIPT, "predict", "medium.csv", "coefficients"),
    )
    np.testing.assert_allclose(pl.read_csv("own.csv"), pl.read_csv("peer.csv"), atol=1e-9)

    runs = [sgdrun.train(CONFIGS / f"alg{number}.yaml").dir for number in (1, 2, 3, 4)]
    curves = [Path(run, "errors.csv") for run in runs]
    contest(
        "`plot`, the two standard figures",
        process(*SGDRUN, "plot", *runs),
        "plain pyplot",
        process(*SCRIPT, "plot", *curves),
    )


def interfaces():
    start("Interfaces, from call to result")
    for part in (_estimators, _minibatch_sgd, _with_arrays, _commands):
        part()
