"""Time to the optimum: the default fit beside the best of cyanure's and scikit-learn's solvers.

All get their data in memory, in the layout that suits them. sgdrun's time covers choosing the solver and showing
that it has converged. A peer shows nothing: it is given the fewest iterations that reach the same goal.
"""

import os
import statistics
import warnings
from pathlib import Path

import numpy as np
from cyanure.estimators import Classifier
from datasets import FASHION, gaussian, text_like
from harness import header, race, ratio, row, timed
from scipy import sparse
from scipy.special import logsumexp
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression

from sgdrun.config import Config
from sgdrun.data.idx import MNIST_FOLDER, read_folder
from sgdrun.data.rows import Split, as_rows
from sgdrun.threads import available_cores
from sgdrun.training.resolve import resolve
from sgdrun.training.trainer import Trainer

GOAL = 1e-6  # (f − f*)/f*
LIBSVM = Path(os.environ.get("LIBSVM_DATA", "libsvm")).absolute()  # a folder with a9a and w8a
GIVE_UP = 1.2  # a peer that has taken this many times the best peer's time is not followed further


def images(folder):
    training = read_folder(folder)[0]
    return training.X / 255, training.y.astype(np.int32), as_rows(training.X, "float64", 255)


def libsvm(name):
    X, y = load_svmlight_file(LIBSVM / name)
    return sparse.csr_array((X.data, X.indices.astype("int32"), X.indptr.astype("int32"))), (y > 0).astype(
        "int32"
    )


def ill_conditioned():
    """Correlated columns on scales from 1 to 1,000."""
    generator = np.random.default_rng(0)
    X = generator.standard_normal((100_000, 3)) @ generator.standard_normal((3, 40))
    X += 0.1 * generator.standard_normal(X.shape)
    y = X @ generator.standard_normal(40) / 5 + generator.logistic(size=len(X)) > 0
    return X * np.geomspace(1, 1000, 40), y.astype(np.int32)


def problems():
    """Name, target, a maker of (X, y), gamma, l1, and the peers that can do it."""
    softmax = ["catalyst-miso", "qning-miso", "newton-cg", "lbfgs"]
    binary = ["qning-miso", "catalyst-miso", "lbfgs", "liblinear", "liblinear dual", "newton-cg", "sag"]
    yield "MNIST", 5, lambda: images(MNIST_FOLDER), 1e-4, 0, softmax
    if FASHION.is_dir():
        yield "Fashion-MNIST", 1, lambda: images(FASHION), 1e-4, 0, softmax
    for name, n in (("a9a", 32_561), ("w8a", 49_749)):
        if (LIBSVM / name).exists():
            yield name, 1, lambda name=name: libsvm(name), 1 / n, 0, [*binary, "newton-cholesky"]
    yield "text-like, 200,000 × 1,000,000", 1, lambda: text_like(200_000, 2), 1 / 200_000, 0, binary
    yield (
        "dense 1,000,000 × 50",
        1,
        lambda: gaussian(1_000_000, 50, 2),
        1e-6,
        0,
        ["lbfgs", "newton-cholesky", *binary[:2]],
    )
    yield (
        "ill-conditioned 100,000 × 40",
        1,
        ill_conditioned,
        1e-5,
        0,
        ["newton-cholesky", "newton-cg", *binary[:4]],
    )
    with_l1 = ["liblinear", "qning-miso", "catalyst-miso", "saga"]
    yield (
        "L1, text-like 100,000 × 50,000",
        1,
        lambda: text_like(100_000, 2, features=50_000),
        0,
        1e-5,
        with_l1,
    )


def objective(X, y, W, gamma, l1):
    z = X @ W.T
    z = np.hstack([np.zeros_like(z), z]) if len(W) == 1 else z
    losses = logsumexp(z, axis=1) - z[np.arange(len(y)), y]
    return losses.mean() + gamma / 2 * np.sum(W * W) + l1 * np.abs(W).sum()


def own_fit(examples, gamma, l1, tolerance):
    outputs = 1 if examples.y.max() == 1 else int(examples.y.max()) + 1
    config = Config(optimizer="auto", epochs="auto", gamma=gamma, l1=l1, tolerance=tolerance, bias=False)
    config = config.replace(model="softmax" if outputs > 1 else "logistic")
    trainer = Trainer(resolve(config, examples, outputs, evaluates=False), threads=available_cores())
    weights = trainer.fit()
    assert trainer.convergence.converged
    return weights, trainer


def peer_fit(name, X, y, gamma, l1, iterations):
    with warnings.catch_warnings(action="ignore"):
        if "miso" in name:
            options = {"tol": 1e-15, "duality_gap_interval": 10**6, "verbose": False, "safe": False}
            model = Classifier(
                loss="logistic" if y.max() == 1 else "multiclass-logistic",
                penalty="l1" if l1 else "l2",
                lambda_1=l1 or gamma,
                solver=name,
                max_iter=iterations,
                fit_intercept=False,
                n_threads=available_cores(),
                **options,
            )
            model.fit(sparse.csr_matrix(X) if sparse.issparse(X) else X, y)
            return model.coef_.reshape(X.shape[1], -1).T
        solver, _, dual = name.partition(" ")
        model = LogisticRegression(
            C=1 / (len(y) * (l1 or gamma)),
            l1_ratio=float(bool(l1)),
            solver=solver,
            dual=bool(dual),
            max_iter=iterations,
            tol=1e-12,
            fit_intercept=False,
            random_state=0,
        )
        return model.fit(X, y).coef_


def fewest_iterations(fit, is_enough, limit):
    """(seconds, iterations), or None if it cannot do it within `limit` seconds."""
    low, high = 0, 8
    while True:
        seconds, weights = timed(lambda high=high: fit(high))()
        if is_enough(weights):
            break
        if seconds > limit / 1.5 or high > 2000:
            return None
        low, high = high, 2 * high
    while high - low > max(1, high // 16):
        middle = (low + high) // 2
        spent, weights = timed(lambda middle=middle: fit(middle))()
        low, high, seconds = (low, middle, spent) if is_enough(weights) else (middle, high, seconds)
    return seconds, high


def contest(name, target, make, gamma, l1, peers):
    X, y, *rows = make()
    examples = Split(rows[0] if rows else as_rows(X, "float64"), y)
    X = sparse.csr_array(X) if name == "MNIST" else X  # twice as fast for every peer as the dense pixels
    least = objective(X, y, own_fit(examples, gamma, l1, 1e-11)[0], gamma, l1)

    def is_enough(W):
        value = objective(X, y, W, gamma, l1)
        assert value > least * (1 - 1e-9), f"{name}: a peer went below sgdrun's optimum"
        return value <= least * (1 + GOAL)

    found = {}
    for peer in peers:
        limit = GIVE_UP * min(found.values())[0] if found else 60
        if result := fewest_iterations(
            lambda count, peer=peer: peer_fit(peer, X, y, gamma, l1, count), is_enough, limit
        ):
            found[peer] = result
    best = min(found, key=found.get)
    contestants = {
        "own": timed(lambda: own_fit(examples, gamma, l1, GOAL)),
        "peer": timed(lambda: peer_fit(best, X, y, gamma, l1, found[best][1])),
    }
    times, results = race(contestants, 3, warm_up=False)
    weights, trainer = results["own"]
    assert is_enough(weights)
    solver = f"{trainer.problem.config.optimizer}, {trainer.problem.epoch_at(trainer.done):g}"
    peer = f"{'cyanure' if 'miso' in best else 'scikit-learn'} {best}, {found[best][1]}"
    row(name, solver, times["own"], peer, times["peer"], ratio(times["peer"], times["own"], target), target)
    return times["peer"] / times["own"]


def fit():
    columns = (
        "problem",
        "solver, epochs",
        "sgdrun (s)",
        "best peer, iterations",
        "peer (s)",
        "ratio",
        "target",
    )
    header("Time to the optimum", *columns)
    ratios = [contest(*problem) for problem in problems()]
    print(f"\nGeometric mean without MNIST: {statistics.geometric_mean(ratios[1:]):.2f} (target 2).")
