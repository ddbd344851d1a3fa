"""Contestants that train on the same problem: sgdrun, JAX, NumPy on BLAS and scikit-learn."""

import jax
import jax.numpy as jnp
import jax_peer
import numpy as np
from harness import timed
from scipy.special import logsumexp
from sklearn.linear_model import SGDRegressor

from sgdrun.data.rows import as_matrix, is_mostly_zeros
from sgdrun.threads import available_cores
from sgdrun.training.trainer import Trainer


def order_of(problem):
    algorithm = problem.config.algorithm
    return (
        "sequential" if "sequential" in algorithm else "reshuffled" if algorithm == "reshuffle" else "random"
    )


def objective(problem, W):
    z, y = as_matrix(problem.examples.X) @ np.asarray(W).T, problem.examples.y
    losses = (z[:, 0] - y) ** 2 if len(W) == 1 else logsumexp(z, axis=1) - z[np.arange(len(y)), y]
    return float(losses.mean(dtype=float) + problem.config.gamma / 2 * np.sum(np.square(W), dtype=float))


def own(problem):
    def contestant():
        trainer = Trainer(problem, threads=available_cores())
        weights = trainer.fit()
        return trainer.seconds, weights

    return contestant


def with_jax(problem, stretches=1, optimizer=None):
    """Like `train_seconds`, the time covers drawing the indices, but not compiling or moving the data."""
    config, n, B, order = problem.config, len(problem.examples), problem.batch_size, order_of(problem)
    jax.config.update("jax_enable_x64", config.dtype == "float64")
    y = jnp.asarray(problem.examples.y)
    if is_mostly_zeros(problem.examples.X):
        rows = problem.examples.X.to_scipy()
        columns, values = (
            jnp.asarray(rows.indices.reshape(n, -1), jnp.int32),
            jnp.asarray(rows.data.reshape(n, -1)),
        )

        def train_sparse():
            steps = jax_peer.draw_steps(n, 1, config.epochs, order, 1).reshape(-1, B)
            shape = (problem.features, problem.outputs)
            return np.asarray(jax_peer.train_sparse(columns, values, y, steps, config.alpha, shape)).T

        return timed(train_sparse)
    X = jnp.asarray(as_matrix(problem.examples.X))

    def train():
        steps = jax_peer.draw_steps(n, B, config.epochs, order, stretches)
        settings = (config.alpha, config.gamma, problem.outputs, B, order == "sequential", optimizer)
        return np.asarray(jax_peer.train(X, y, steps, *settings))[-1]

    return timed(train)


def numpy_loop(X, y, outputs, alpha, gamma, B, epochs, order):
    """Row-major, in place, on all of BLAS's threads. X may be a SciPy matrix."""
    W, generator, n = np.zeros((X.shape[1], outputs), X.dtype), np.random.RandomState(0), len(y)
    for _ in range(epochs):
        indices = {
            "sequential": lambda: None,
            "random": lambda: generator.randint(0, n, n),
            "reshuffled": lambda: generator.permutation(n),
        }[order]()
        for start in range(0, n, B):
            rows = slice(start, start + B) if indices is None else indices[start : start + B]
            x = X[rows]
            z = x @ W
            if outputs == 1:
                z = 2 * (z - y[rows, None])
            else:
                z -= z.max(axis=1, keepdims=True)
                np.exp(z, out=z)
                z /= z.sum(axis=1, keepdims=True)
                z[np.arange(len(z)), y[rows]] -= 1
            z *= alpha / len(z)
            if gamma:
                W *= 1 - alpha * gamma
            W -= x.T @ z
    return W.T


def with_numpy(problem):
    config, X = problem.config, as_matrix(problem.examples.X)
    settings = (config.alpha, config.gamma, problem.batch_size, config.epochs, order_of(problem))
    return timed(lambda: numpy_loop(X, problem.examples.y, problem.outputs, *settings))


def with_scikit_learn(problem):
    """Only least squares at B = 1. Its squared loss has a factor of ½, and its alpha is our gamma."""
    config, X = problem.config, as_matrix(problem.examples.X)
    peer = SGDRegressor(
        eta0=2 * config.alpha,
        alpha=config.gamma / 2,
        learning_rate="constant",
        max_iter=config.epochs,
        tol=None,
        fit_intercept=False,
        shuffle=order_of(problem) != "sequential",
        random_state=0,
    )
    return timed(lambda: peer.fit(X, problem.examples.y).coef_[None])
