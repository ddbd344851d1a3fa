"""`alpha: auto`: the largest step that is stable and that leaves little noise in the last iterate.

With C the mean of x·xᵀ, the objective curves by at most c·λ, where λ is C's largest eigenvalue and c is the
curvature of the loss in the scores. docs/methods.md has the reasoning behind each bound.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sgdrun.data.rows import Array, Rows, SparseRows
from sgdrun.errors import InputError
from sgdrun.methods.problem import Problem
from sgdrun.methods.samplers import SAMPLERS
from sgdrun.threads import serial_blas

SAMPLE_ROWS = 1000
POWER_STEPS = 8
JOURNEYS = 20  # how often a run should be able to cover the way to a typical target
FORGETTING = 0.3  # alpha·gamma, summed over an epoch


class Shape(NamedTuple):
    curvature: float  # c
    norms: Array  # each example's ‖x‖²
    trace: float  # of C
    eigenvalue: float  # λ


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


def _shape(problem: Problem) -> Shape:
    config, bias = problem.config, float(bool(problem.config.bias))
    curvature = problem.loss.curvature_bound(problem.examples.y)
    if curvature is None:
        raise config.error(
            "model", f"alpha: auto knows nothing of model '{config.model}'. Set alpha to a number."
        )
    with serial_blas, np.errstate(all="ignore"):
        norms, sample = problem.squared_norms, _sample(problem.examples.X)
        trace = float(norms.mean())
        # The sample may hold an outlier that the data hardly has, or miss one: so only its shape is used.
        sample_trace = float((sample * sample).sum()) / sample.shape[0] + bias
        eigenvalue = trace * _largest_eigenvalue(sample, bias) / sample_trace if sample_trace else trace
    if not math.isfinite(eigenvalue * trace):
        raise InputError(f"{config.data}: the features are too large for {config.dtype}. Rescale them.")
    if not eigenvalue * trace:  # all features are 0, so only the penalty limits the step
        return Shape(curvature, norms + 1, 1.0, 1.0)
    return Shape(curvature, norms, trace, eigenvalue)


def _stable_alpha(problem: Problem, shape: Shape) -> float:
    """One over the largest curvature that a batch can be expected to have."""
    curvature, norms, trace, eigenvalue = shape
    n, B = len(norms), problem.batch_size
    if problem.loss.has_bounded_slope:
        # Bounded residuals forgive a long step on one example, but not along the direction that all share.
        at_start = problem.loss.curvature(np.zeros((1, problem.outputs)), np.zeros((1, 1), int))[0].max()
        of_batch = max(min(trace, eigenvalue + trace / B) / 4, eigenvalue * at_start / curvature)
    elif SAMPLERS[problem.config.algorithm].repeats_its_order:  # a bad batch returns every epoch
        heaviest = np.add.reduceat(norms, np.arange(0, n, B)).max() / B
        shortest = n % B if problem.config.last_batch == "mean" else 0
        of_batch = eigenvalue * max(1, heaviest / trace) + norms.max() / (shortest or B)
    else:
        of_batch = eigenvalue + norms.max() / B
    return float(1 / (curvature * min(of_batch, norms.max()) + problem.penalty.gamma))


def _tolerable_noise(problem: Problem, norms: Array) -> float:
    """The share by which the jitter of the last iterate may raise the loss."""
    n = len(norms)
    overfit = min(1, problem.features / n)  # the exact fit is itself this far from the truth
    if problem.loss.classifies:
        # Jitter flips borderline rows. The more rows there are, the better those flips cancel.
        return max(0.4 * overfit, float(np.clip(n / 400_000, 0.003, 0.01 if problem.outputs == 1 else 0.05)))
    # A wild target inflates the loss, so the same share of it would be far more jitter for all other rows.
    y = problem.examples.y.astype(np.float64)
    surprise = (y - np.median(y[:: 1 + n // SAMPLE_ROWS])) ** 2 / np.maximum(norms, norms.mean())
    usual = np.minimum(surprise, np.quantile(surprise[:: 1 + n // SAMPLE_ROWS], 0.99)).mean()
    wildness = float(np.clip(surprise.mean() / usual, 1, 1000)) if usual else 1.0
    return max(0.1 * overfit, 0.002) / math.sqrt(wildness)


def _sorted_order_alpha(problem: Problem, shape: Shape) -> float:
    """Where the stored targets are far from mixed, one stretch of an epoch must not undo the others."""
    y, n = problem.examples.y, len(problem.examples)
    if problem.loss.classifies:
        columns = [y == each for each in np.argsort(-np.bincount(y), kind="stable")[:10]]
    else:
        columns = [y.astype(np.float64)]
    drifts = [np.abs(np.cumsum(each - each.mean())).max() / each.std() for each in columns if each.std()]
    drift = float(max(drifts, default=0))  # in standard deviations; a mixed order stays near √n
    if drift < 2.5 * math.sqrt(n):
        return math.inf
    return 0.25 * problem.batch_size / (shape.curvature * shape.eigenvalue * drift)


def _for_capped_slopes(problem: Problem, shape: Shape, alpha: float) -> float:
    """Huber's slope is at most delta, so steps that suit its curved part may never reach far targets."""
    if not (delta := problem.config.delta):
        return alpha
    y = problem.examples.y
    distance = float(np.median(np.abs(y[:: 1 + len(y) // SAMPLE_ROWS])))
    pace = delta * shape.trace / (problem.features + 1)  # of the scores, in an update with alpha 1
    arriving = JOURNEYS * distance / (pace * max(1, problem.total_updates))
    return max(alpha, min(arriving, alpha * distance / delta))


def for_plain_steps(problem: Problem) -> float:
    shape = _shape(problem)
    return _for_capped_slopes(problem, shape, _least_bound(problem, shape))


def _least_bound(problem: Problem, shape: Shape) -> float:
    sampler = SAMPLERS[problem.config.algorithm]
    c, norms, trace, eigenvalue = shape
    n, B = len(norms), problem.batch_size
    alpha = _stable_alpha(problem, shape)
    if n == B and sampler.visits_each_once:
        return alpha
    noise = _tolerable_noise(problem, norms)
    alpha = min(alpha, 2 * noise * B / (c * trace))
    if n % B and problem.config.last_batch == "mean":  # a short last batch has the last word
        alpha = min(alpha, math.sqrt(4 * noise * (n % B) / (eigenvalue * trace)) / c)
    if gamma := problem.penalty.gamma:  # the penalty must not erase an example before its next visit
        alpha = min(alpha, FORGETTING / (gamma * problem.updates_per_epoch))
    return min(alpha, _sorted_order_alpha(problem, shape)) if sampler.is_stored_order else alpha


def for_unit_steps(problem: Problem) -> float:
    """Adam moves each weight by about alpha, whatever the gradient's size, and so a score by alpha·‖x‖₁."""
    size_of_scores = 1.0
    if problem.loss.task.centres:  # scores are in the targets' units
        size_of_scores = 0.1 * math.sqrt(np.mean(np.square(problem.examples.y, dtype=float))) or 1.0
    length = math.sqrt(_shape(problem).trace * (problem.values_per_example + 1))
    return 0.1 * size_of_scores * math.sqrt(min(problem.batch_size, 600) / 60) / length


def for_reduced_variance(problem: Problem) -> float:
    """The noise vanishes at the optimum, so only stability counts."""
    c, norms, _, eigenvalue = _shape(problem)
    largest = c * min(eigenvalue + norms.max() / problem.batch_size, norms.max()) + problem.penalty.gamma
    alpha = float(1 / (largest if problem.loss.has_bounded_slope else 3 * largest))
    if SAMPLERS[problem.config.algorithm].visits_each_once and problem.penalty.gamma:
        # Stored residuals are then a whole epoch old, so an epoch must not go further than they can guide it.
        alpha = min(alpha, 1 / (problem.penalty.gamma * problem.updates_per_epoch))
    return alpha
