"""`alpha: auto`: the largest step that is stable and that leaves little noise in the last iterate.

With C the mean of x·xᵀ, the objective curves by at most c·λ, where λ is C's largest eigenvalue and c is the
curvature of the loss in the scores. docs/methods.md has the reasoning behind each bound.
"""

import math
from typing import Any

import numpy as np

from sgdrun.data.rows import Array, Rows, SparseRows
from sgdrun.errors import InputError
from sgdrun.methods.problem import Problem
from sgdrun.threads import serial_blas

CURVATURE = {"least-squares": 2.0, "logistic": 0.25, "softmax": 0.5}
SAMPLE_ROWS = 1000
POWER_STEPS = 8


def _squared_norms(X: Rows) -> Array:
    if not isinstance(X, SparseRows):
        return np.einsum("ij,ij->i", X, X).astype(np.float64)
    sums = np.add.reduceat(np.append(_squared_norms(X.values()), 0), X.starts[:-1])
    return np.where(np.diff(X.starts) > 0, sums, 0)


def _sample(X: Rows) -> Any:
    n = X.shape[0]
    chosen = (
        np.unique(np.random.RandomState(0).randint(0, n, SAMPLE_ROWS)) if n > SAMPLE_ROWS else np.arange(n)
    )
    return (X.take(chosen).to_scipy() if isinstance(X, SparseRows) else X[chosen]).astype(np.float64)


def _largest_eigenvalue(sample: Any, bias: float) -> float:
    """By power iteration on X·Xᵀ, which has the eigenvalues of Xᵀ·X."""
    vector = 1 + 3 * np.sin(np.arange(sample.shape[0]) ** 2.0)
    for _ in range(POWER_STEPS):
        vector /= np.linalg.norm(vector) or 1
        vector = sample @ (sample.T @ vector) + bias * vector.sum()
    return float(np.linalg.norm(vector)) / len(vector)


def _stable_alpha(problem: Problem, norms: Array, eigenvalue: float) -> float:
    """One over the largest curvature that a batch can be expected to have."""
    n, B, trace = len(norms), problem.batch_size, norms.mean()
    if problem.model != "least-squares":
        of_batch = min(trace, eigenvalue + trace / B) / 4  # bounded residuals forgive a long step
    elif problem.config.algorithm in (
        "minibatch-sequential",
        "shuffle-once",
    ):  # a bad batch returns every epoch
        heaviest = np.add.reduceat(norms, np.arange(0, n, B)).max() / B
        of_batch = eigenvalue * max(1, heaviest / trace) + norms.max() / (n % B or B)
    else:
        of_batch = eigenvalue + norms.max() / B
    return float(1 / (CURVATURE[problem.model] * min(of_batch, norms.max()) + problem.config.gamma))


def _tolerable_noise(problem: Problem, norms: Array) -> float:
    """The share by which the jitter of the last iterate may raise the loss."""
    n = len(norms)
    overfit = min(1, problem.features / n)  # the exact fit is itself this far from the truth
    if problem.model != "least-squares":
        # Jitter flips borderline rows. The more rows there are, the better those flips cancel.
        return max(0.4 * overfit, float(np.clip(n / 400_000, 0.003, 0.01 if problem.outputs == 1 else 0.05)))
    # A wild target inflates the loss, so the same share of it would be far more jitter for all other rows.
    y = problem.examples.y.astype(np.float64)
    surprise = (y - np.median(y[:: 1 + n // SAMPLE_ROWS])) ** 2 / np.maximum(norms, norms.mean())
    usual = np.minimum(surprise, np.quantile(surprise[:: 1 + n // SAMPLE_ROWS], 0.99)).mean()
    wildness = float(np.clip(surprise.mean() / usual, 1, 1000)) if usual else 1.0
    return max(0.1 * overfit, 0.002) / math.sqrt(wildness)


def _adam_alpha(problem: Problem, trace: float) -> float:
    """Adam moves each weight by about alpha, whatever the gradient's size, and so a score by alpha·‖x‖₁."""
    size_of_scores = 1.0
    if problem.model == "least-squares":
        size_of_scores = 0.1 * math.sqrt(np.mean(np.square(problem.examples.y, dtype=float))) or 1.0
    length = math.sqrt(trace * (problem.values_per_example + 1))
    return 0.1 * size_of_scores * math.sqrt(min(problem.batch_size, 600) / 60) / length


def automatic_alpha(problem: Problem) -> float:
    config, X, n, B = problem.config, problem.examples.X, len(problem.examples), problem.batch_size
    bias, c = float(bool(config.bias)), CURVATURE[problem.model]
    with serial_blas, np.errstate(all="ignore"):
        norms, sample = _squared_norms(X) + bias, _sample(X)
        trace = float(norms.mean())
        # The sample may hold an outlier that the data hardly has, or miss one: so only its shape is used.
        sample_trace = float((sample * sample).sum()) / sample.shape[0] + bias
        eigenvalue = trace * _largest_eigenvalue(sample, bias) / sample_trace if sample_trace else trace
    if not math.isfinite(eigenvalue * trace):
        raise InputError(f"{config.data}: the features are too large for {config.dtype}. Rescale them.")
    if not eigenvalue * trace:
        return 1 / max(1.0, config.gamma)

    alpha = _stable_alpha(problem, norms, eigenvalue)
    if n > B or config.algorithm in ("sgd", "minibatch"):
        noise = _tolerable_noise(problem, norms)
        alpha = min(alpha, 2 * noise * B / (c * trace))
        if last := n % B:  # a short last batch has the last word
            alpha = min(alpha, math.sqrt(4 * noise * last / (eigenvalue * trace)) / c)
    alpha = _adam_alpha(problem, trace) if config.optimizer == "adam" else alpha * (1 - (config.beta or 0))
    return min(float(f"{alpha:.2g}"), 1e30)
