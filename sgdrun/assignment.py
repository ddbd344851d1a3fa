"""The functions of the classic assignment, on sgdrun's trainer.

Examples are columns: Xs is (features, n), the one-hot Ys is (classes, n), and W is (classes, features).
"""

from typing import Any

import numpy as np

from sgdrun.config import build_config, from_keywords
from sgdrun.data.idx import MNIST_FOLDER, read_folder
from sgdrun.data.matrix import number_array, number_matrix
from sgdrun.data.rows import Array, Split, as_rows
from sgdrun.engines.numpy import gradient
from sgdrun.errors import InputError
from sgdrun.objectives.losses import Softmax
from sgdrun.threads import available_cores
from sgdrun.training.resolve import resolve
from sgdrun.training.trainer import Trainer


def load_MNIST_dataset() -> tuple[Array, Array, Array, Array]:
    """`(Xs_tr, Ys_tr, Xs_te, Ys_te)` in float64, with pixels / 255, in stored order."""
    training, test = read_folder(MNIST_FOLDER)
    one_hot = np.eye(10)
    return (training.X / 255).T, one_hot[training.y].T, (test.X / 255).T, one_hot[test.y].T


def multinomial_logreg_grad_i(Xs: Array, Ys: Array, ii: Any, gamma: float, W: Array) -> Array:
    """The gradient of the mean cross-entropy over the examples `ii`, plus gamma·W."""
    Xs, Ys, W = _agreeing(Xs, Ys, W)
    chosen = np.atleast_1d(ii)
    if not chosen.size:
        raise InputError("ii is empty. Give the index of at least one example.")
    return gradient(Softmax(), Xs[:, chosen].T, _classes(Ys[:, chosen]), W, gamma)


def multinomial_logreg_error(Xs: Array, Ys: Array, W: Array) -> float:
    """The fraction of examples that W misclassifies. A tie goes to the lowest class."""
    Xs, Ys, W = _agreeing(Xs, Ys, W)
    return float(np.mean(Softmax().predict((W @ Xs).T)[:, 0] != _classes(Ys)))


def stochastic_gradient_descent(
    Xs: Array,
    Ys: Array,
    gamma: float,
    W0: Array,
    alpha: float,
    num_epochs: int,
    monitor_period: int,
    *,
    seed: int = 0,
) -> list[Array]:
    """Algorithm 1. Like the others, it returns W0 and then the weights after every `monitor_period` updates."""
    return _train("sgd", Xs, Ys, W0, monitor_period, gamma=gamma, alpha=alpha, epochs=num_epochs, seed=seed)


def sgd_sequential_scan(
    Xs: Array,
    Ys: Array,
    gamma: float,
    W0: Array,
    alpha: float,
    num_epochs: int,
    monitor_period: int,
    *,
    seed: int = 0,
) -> list[Array]:
    """Algorithm 2: one example per update, in stored order."""
    return _train(
        "sgd-sequential", Xs, Ys, W0, monitor_period, gamma=gamma, alpha=alpha, epochs=num_epochs, seed=seed
    )


def sgd_minibatch(
    Xs: Array,
    Ys: Array,
    gamma: float,
    W0: Array,
    alpha: float,
    B: int,
    num_epochs: int,
    monitor_period: int,
    *,
    seed: int = 0,
) -> list[Array]:
    """Algorithm 3: B examples per update, drawn with replacement."""
    return _train(
        "minibatch", Xs, Ys, W0, monitor_period, gamma=gamma, alpha=alpha, B=B, epochs=num_epochs, seed=seed
    )


def sgd_minibatch_sequential_scan(
    Xs: Array,
    Ys: Array,
    gamma: float,
    W0: Array,
    alpha: float,
    B: int,
    num_epochs: int,
    monitor_period: int,
    *,
    seed: int = 0,
) -> list[Array]:
    """Algorithm 4: B examples per update, in stored order."""
    return _train(
        "minibatch-sequential",
        Xs,
        Ys,
        W0,
        monitor_period,
        gamma=gamma,
        alpha=alpha,
        B=B,
        epochs=num_epochs,
        seed=seed,
    )


def _agreeing(Xs: Any, Ys: Any, W: Any) -> tuple[Array, Array, Array]:
    Xs, Ys, W = number_array(Xs, "Xs"), number_array(Ys, "Ys"), number_array(W, "W")
    if (
        not Xs.ndim == Ys.ndim == 2
        or Xs.shape[1] != Ys.shape[1]
        or W.shape != (len(Ys), len(Xs))
        or len(Ys) < 2
    ):
        raise InputError(
            f"Xs is {Xs.shape}, Ys is {Ys.shape} and W is {W.shape}. They must be (features, n), (classes, n) "
            "and (classes, features), with at least two classes."
        )
    return Xs, Ys, W


def _classes(Ys: Array) -> Array:
    ones = Ys == 1
    if not (ones.sum(axis=0) == 1).all() or np.count_nonzero(Ys) != Ys.shape[1]:
        raise InputError("Ys must be one-hot. Give each column a single 1, and 0 elsewhere.")
    return ones.argmax(axis=0).astype(np.int32)


def _train(algorithm: str, Xs: Array, Ys: Array, W0: Array, period: int, **settings: Any) -> list[Array]:
    Xs, Ys, W0 = _agreeing(Xs, Ys, W0)
    dtype = "float32" if Xs.dtype == W0.dtype == np.float32 else "float64"
    fixed = {
        "algorithm": algorithm,
        "checkpoint_every": period,
        "dtype": dtype,
        "model": "softmax",
        "bias": False,
    }
    config = build_config(from_keywords(settings | fixed))
    examples = Split(as_rows(number_matrix(Xs.T, "Xs"), dtype), _classes(Ys))
    trainer = Trainer(
        resolve(config, examples, len(Ys), evaluates=False), W0.astype(dtype), available_cores()
    )
    return [weights for weights in trainer.checkpoints() if trainer.done % period == 0]
