"""The functions of the course's two assignments, on sgdrun's trainer.

Examples are columns: Xs is (features, n), the one-hot Ys is (classes, n), and W is (classes, features).
Each training function returns W0, the weights after every `monitor_period` updates, and last the final weights.
Without a `seed`, examples are drawn by NumPy's global generator, which `np.random.seed` sets.
"""

from typing import Any

import numpy as np

from sgdrun.config import Config
from sgdrun.course.arguments import checked
from sgdrun.data.idx import MNIST_FOLDER, read_folder
from sgdrun.data.matrix import number_array, number_matrix
from sgdrun.data.rows import Array, Split, as_rows
from sgdrun.errors import InputError
from sgdrun.methods.samplers import WithReplacement
from sgdrun.methods.step_rules import AdaptiveRule, built_in
from sgdrun.objectives.losses import Softmax
from sgdrun.threads import available_cores
from sgdrun.training.resolve import resolve
from sgdrun.training.trainer import Trainer

CONFIG_KEYS = {"B": "batch_size", "beta": "beta", "rho1": "beta", "rho2": "beta2", "eps": "epsilon"}


def load_MNIST_dataset(shuffle_seed: int | None = None) -> tuple[Array, Array, Array, Array]:
    """`(Xs_tr, Ys_tr, Xs_te, Ys_te)`: C-contiguous float64, with pixels / 255.

    The training examples are in stored order, or in that of `RandomState(shuffle_seed).permutation(n)`.
    """
    training, test = read_folder(MNIST_FOLDER)
    order: Any = slice(None)
    if shuffle_seed is not None:
        order = np.random.RandomState(checked("shuffle_seed", shuffle_seed)).permutation(len(training))
    assert training.y is not None
    return (*_as_columns(training.X[order], training.y[order]), *_as_columns(test.X, test.y))


def multinomial_logreg_grad_i(Xs: Array, Ys: Array, ii: Any, gamma: float, W: Array) -> Array:
    """The gradient of the mean cross-entropy over the examples `ii`, plus gamma·W."""
    Xs, Ys, W = _agreeing(Xs, Ys, W, "W")
    chosen = np.atleast_1d(ii)
    if not chosen.size:
        raise InputError("ii is empty. Give the index of at least one example.")
    try:
        X, y = Xs[:, chosen].T, _classes(Ys[:, chosen])
    except IndexError:
        raise InputError(f"ii must hold indices of examples: whole numbers below {Xs.shape[1]:,}.") from None
    return Softmax().residual(X @ W.T, y[:, None]).T @ X / len(y) + checked("gamma", gamma) * W


def multinomial_logreg_error(Xs: Array, Ys: Array, W: Array) -> float:
    """The fraction of examples that W misclassifies. A tie goes to the lowest class."""
    Xs, Ys, W = _agreeing(Xs, Ys, W, "W")
    return float(np.mean(Softmax().predict((W @ Xs).T)[:, 0] != _classes(Ys)))


def multinomial_logreg_loss(Xs: Array, Ys: Array, gamma: float, W: Array) -> float:
    """The mean cross-entropy, plus (gamma/2)·‖W‖²."""
    Xs, Ys, W = _agreeing(Xs, Ys, W, "W")
    losses = Softmax().value((W @ Xs).T, _classes(Ys)[:, None])
    return float(np.mean(losses) + checked("gamma", gamma) / 2 * np.sum(np.square(W)))


def stochastic_gradient_descent(
    Xs: Array,
    Ys: Array,
    gamma: float,
    W0: Array,
    alpha: float,
    num_epochs: int,
    monitor_period: int,
    *,
    seed: int | None = None,
) -> list[Array]:
    """Algorithm 1: one example per update, drawn with replacement."""
    return _train("sgd", "sgd", Xs, Ys, W0, gamma, alpha, num_epochs, monitor_period, seed=seed)


def sgd_sequential_scan(
    Xs: Array,
    Ys: Array,
    gamma: float,
    W0: Array,
    alpha: float,
    num_epochs: int,
    monitor_period: int,
    *,
    seed: int | None = None,
) -> list[Array]:
    """Algorithm 2: one example per update, in stored order."""
    return _train("sgd-sequential", "sgd", Xs, Ys, W0, gamma, alpha, num_epochs, monitor_period, seed=seed)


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
    seed: int | None = None,
) -> list[Array]:
    """Algorithm 3: B examples per update, drawn with replacement."""
    return _train("minibatch", "sgd", Xs, Ys, W0, gamma, alpha, num_epochs, monitor_period, B=B, seed=seed)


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
    seed: int | None = None,
) -> list[Array]:
    """Algorithm 4: B examples per update, in stored order."""
    return _train(
        "minibatch-sequential", "sgd", Xs, Ys, W0, gamma, alpha, num_epochs, monitor_period, B=B, seed=seed
    )


def gradient_descent(
    Xs: Array, Ys: Array, gamma: float, W0: Array, alpha: float, num_epochs: int, monitor_period: int
) -> list[Array]:
    """One update per epoch, on all examples."""
    return _train("minibatch-sequential", "sgd", Xs, Ys, W0, gamma, alpha, num_epochs, monitor_period)


def gd_nesterov(
    Xs: Array,
    Ys: Array,
    gamma: float,
    W0: Array,
    alpha: float,
    beta: float,
    num_epochs: int,
    monitor_period: int,
) -> list[Array]:
    """V′ ← W − α·∇f(W);  W ← V′ + β·(V′ − V), from V = W0. One update per epoch."""
    return _train(
        "minibatch-sequential", "nesterov", Xs, Ys, W0, gamma, alpha, num_epochs, monitor_period, beta=beta
    )


def sgd_mss_with_momentum(
    Xs: Array,
    Ys: Array,
    gamma: float,
    W0: Array,
    alpha: float,
    beta: float,
    B: int,
    num_epochs: int,
    monitor_period: int,
) -> list[Array]:
    """V ← β·V − α·g;  W ← W + V, on minibatches in stored order."""
    return _train(
        "minibatch-sequential",
        "momentum",
        Xs,
        Ys,
        W0,
        gamma,
        alpha,
        num_epochs,
        monitor_period,
        beta=beta,
        B=B,
    )


def adam(
    Xs: Array,
    Ys: Array,
    gamma: float,
    W0: Array,
    alpha: float,
    rho1: float,
    rho2: float,
    B: int,
    eps: float,
    num_epochs: int,
    monitor_period: int,
) -> list[Array]:
    """The course's Adam, which divides by √(v̂ + eps), on minibatches in stored order."""
    own: dict[str, Any] = {"rho1": rho1, "rho2": rho2, "B": B, "eps": eps}
    return _train(
        "minibatch-sequential", "course-adam", Xs, Ys, W0, gamma, alpha, num_epochs, monitor_period, **own
    )


@built_in(AdaptiveRule, beta=0.9, beta2=0.999, epsilon=1e-5)
def course_adam(w: Any, g: Any, m: Any, v: Any, step: Any) -> tuple[Any, Any, Any]:
    m = step.beta * m + (1 - step.beta) * g
    v = step.beta2 * v + (1 - step.beta2) * g * g
    m_hat = m * (1 / (1 - step.beta**step.t))
    v_hat = v * (1 / (1 - step.beta2**step.t))
    return w - step.alpha * m_hat / np.sqrt(v_hat + step.epsilon), m, v


def _as_columns(images: Array, labels: Any) -> tuple[Array, Array]:
    return np.ascontiguousarray(images.T) / 255, np.ascontiguousarray(np.eye(10)[labels].T)


def _agreeing(Xs: Any, Ys: Any, W: Any, name: str) -> tuple[Array, Array, Array]:
    Xs, Ys, W = number_array(Xs, "Xs"), number_array(Ys, "Ys"), number_array(W, name)
    if (
        not Xs.ndim == Ys.ndim == 2
        or Xs.shape[1] != Ys.shape[1]
        or W.shape != (len(Ys), len(Xs))
        or len(Ys) < 2
    ):
        raise InputError(
            f"Xs is {Xs.shape}, Ys is {Ys.shape} and {name} is {W.shape}. They must be (features, n), (classes, n) "
            "and (classes, features), with at least two classes."
        )
    return Xs, Ys, W


def _classes(Ys: Array) -> Array:
    ones = Ys == 1
    if not (ones.sum(axis=0) == 1).all() or np.count_nonzero(Ys) != Ys.shape[1]:
        raise InputError("Ys must be one-hot. Give each column a single 1, and 0 elsewhere.")
    return ones.argmax(axis=0).astype(np.int32)


def _train(
    algorithm: str,
    optimizer: str,
    Xs: Array,
    Ys: Array,
    W0: Array,
    gamma: float,
    alpha: float,
    num_epochs: int,
    monitor_period: int,
    seed: int | None = None,
    **own: Any,
) -> list[Array]:
    Xs, Ys, W0 = _agreeing(Xs, Ys, W0, "W0")
    config = Config(
        algorithm=algorithm,
        optimizer=optimizer,
        gamma=checked("gamma", gamma),
        alpha=checked("alpha", alpha),
        batch_size="all" if algorithm.startswith("minibatch") else 1,
        last_batch="mean",
        epochs=checked("num_epochs", num_epochs),
        checkpoint_every=checked("monitor_period", monitor_period),
        seed=0 if seed is None else checked("seed", seed),
        dtype="float32" if Xs.dtype == W0.dtype == np.float32 else "float64",
        model="softmax",
        bias=False,
    ).replace(**{CONFIG_KEYS[name]: checked(name, value) for name, value in own.items()})
    examples = Split(as_rows(number_matrix(Xs.T, "Xs"), config.dtype), _classes(Ys))
    problem = resolve(config, examples, len(Ys), evaluates=False)
    trainer = Trainer(problem, W0.astype(config.dtype), available_cores())
    if seed is None and isinstance(trainer.sampler, WithReplacement):
        trainer.sampler.generator = np.random.mtrand._rand  # the one behind np.random.seed
    return list(trainer.checkpoints())
