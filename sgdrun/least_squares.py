"""Least squares by minibatch SGD as one plain function."""

import operator
import random
from typing import Any

import numpy as np

from sgdrun.config import Config
from sgdrun.config.schema import ONLY_AT_THE_END
from sgdrun.course.arguments import checked
from sgdrun.data.matrix import is_sparse, number_examples
from sgdrun.data.rows import Array, as_matrix
from sgdrun.errors import InputError, quoted
from sgdrun.methods.problem import Problem
from sgdrun.threads import available_cores, serial_blas
from sgdrun.training.resolve import resolve
from sgdrun.training.trainer import Trainer

COMPILE_ABOVE_SECONDS = 1.0  # a small call must never wait for Numba, nor write to its cache
FEW_FEATURES = 10


def minibatch_sgd(
    X: Any, y: Any, lr: float, batch_size: int, epochs: int, seed: int = 0
) -> tuple[list[float], float, float]:
    """Fit y ≈ w·x + b from zero, and return `(w, b, loss)`; `loss` is the final mean squared error over X.

    Each epoch shuffles a fresh `list(range(n))` with the one `random.Random(seed)` and cuts it into batches.
    An update subtracts lr times the batch's mean of 2·(w·x + b − y)·x. Features are not scaled, and no file
    is written. If lr is too large, the numbers grow without bound, to inf or NaN.
    """
    config = Config(
        algorithm="reshuffle",
        alpha=checked("lr", lr),
        batch_size=checked("batch_size", batch_size),
        last_batch="mean",
        epochs=checked("epochs", epochs),
        seed=_whole_seed(seed),
        checkpoint_every=ONLY_AT_THE_END,
        model="least-squares",
        bias=True,
    )
    examples = number_examples(X, y, "float64")
    problem = resolve(config, examples, outputs=1, evaluates=False, patience=COMPILE_ABOVE_SECONDS)
    with np.errstate(all="ignore"), serial_blas:
        if problem.config.engine == "numpy" and problem.features <= FEW_FEATURES:
            parameters = _fit_by_matrices(problem)
        else:
            (parameters,) = Trainer(problem, threads=available_cores()).fit()
        w, b = parameters[:-1], parameters[-1]
        return w.tolist(), float(b), float(np.square(as_matrix(examples.X) @ w + b - examples.y).mean())


def _fit_by_matrices(problem: Problem) -> Array:
    """The trainer's updates with one NumPy call each, where calls cost far more than arithmetic.

    With rows z = (x, 1, y) and v = (w, b, −1), a residual is z·v. So an update multiplies v by
    I − 2·lr·mean(z·zᵀ), except that the −1 stays. An epoch's matrices are all made at once.
    """
    config, X, n, B = problem.config, as_matrix(problem.examples.X), len(problem.examples), problem.batch_size
    updates, width = problem.updates_per_epoch, problem.features + 2
    rows = np.zeros((n + 1, width))  # the last one fills up a short batch
    rows[:n] = np.column_stack([X.toarray() if is_sparse(X) else X, np.ones(n), problem.examples.y])
    sizes = np.minimum(B, n - B * np.arange(updates))
    factors = (-2 * (config.alpha or 0) / sizes)[:, None, None] * (np.arange(width) < width - 1)[:, None]

    v, identity, generator = np.append(np.zeros(width - 1), -1), np.eye(width), random.Random(config.seed)
    for _ in range(problem.epochs):
        order = list(range(n))
        generator.shuffle(order)
        batches = rows.take(np.fromiter(order + [n] * (updates * B - n), np.intp), axis=0).reshape(
            updates, B, width
        )
        for matrix in identity + (factors * batches.mT) @ batches:
            v = matrix.dot(v)
    return v[:-1]


def _whole_seed(seed: Any) -> int:
    """Any integer, as `random.Random` takes: not only those that a config may hold."""
    try:
        return operator.index(seed)
    except TypeError:
        raise InputError(f"argument seed: seed must be an integer, not {quoted(seed)}.") from None
