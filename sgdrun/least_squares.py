"""Least squares by minibatch SGD as one plain function."""

import operator
from typing import Any

import numpy as np

from sgdrun.config import Config
from sgdrun.config.schema import ONLY_AT_THE_END
from sgdrun.course.arguments import checked
from sgdrun.data.matrix import number_examples
from sgdrun.data.rows import as_matrix
from sgdrun.errors import InputError, quoted
from sgdrun.threads import available_cores, serial_blas
from sgdrun.training.resolve import resolve
from sgdrun.training.trainer import Trainer

COMPILE_ABOVE_SECONDS = 1.0  # a small call must never wait for Numba, nor write to its cache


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
        (parameters,) = Trainer(problem, threads=available_cores()).fit()
        w, b = parameters[:-1], parameters[-1]
        return w.tolist(), float(b), float(np.square(as_matrix(examples.X) @ w + b - examples.y).mean())


def _whole_seed(seed: Any) -> int:
    """Any integer, as `random.Random` takes: not only those that a config may hold."""
    try:
        return operator.index(seed)
    except TypeError:
        raise InputError(f"argument seed: seed must be an integer, not {quoted(seed)}.") from None
