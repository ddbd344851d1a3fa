"""The definition of training: for each batch, the optimizer makes one update. It runs every method."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from sgdrun.data.room import fits
from sgdrun.data.rows import Array, SparseRows, as_matrix, value_count
from sgdrun.engines.states import packed, unpacked
from sgdrun.methods.optimizer import State
from sgdrun.methods.optimizers import optimizer_of
from sgdrun.methods.parts import keys_for_step
from sgdrun.methods.problem import Problem
from sgdrun.methods.samplers import Order
from sgdrun.objectives.loss import Loss
from sgdrun.objectives.objective import Objective, scores_of, sum_of_gradients


def gradient(loss: Loss, X: Any, y: Array, parameters: Array, gamma: float, weights: Any = None) -> Array:
    """The gradient of  mean loss(W·x + b, y) + (gamma/2)·‖W‖²  over the rows of X."""
    features = X.shape[1]
    residuals = loss.residual(scores_of(X, parameters), y[:, None]) / len(y)
    if weights is not None:
        residuals *= weights
    g = sum_of_gradients(X, residuals, bias=parameters.shape[1] > features)
    if gamma:
        g[:, :features] += gamma * parameters[:, :features]
    return g


class NumpyEngine:
    def __init__(self, problem: Problem, start: Array, threads: int = 1) -> None:
        self.problem, self.optimizer = problem, optimizer_of(problem.config)
        self.w, self.method_state = start.copy(), State()
        self.step = Step(problem, threads)

    def advance(self, order: Order, alphas: Array, done: int) -> Array | None:
        problem, step, w, state = self.problem, self.step, self.w, self.method_state
        shrinking = self.optimizer.shrinking(problem) if problem.penalty.l1 else 0
        total = np.zeros(w.shape) if problem.config.iterate == "average" else None
        first, B = problem.batch_start(done), problem.batch_size
        for step.alpha, step.share in zip(
            alphas.tolist(), problem.shares(done, len(alphas)).tolist(), strict=True
        ):
            done += 1
            step.t, step.starts_epoch, step.batch = done, first == 0, order[first : first + B]
            w = self.optimizer.update(w, state, step).astype(w.dtype, copy=False)
            if shrinking:
                w = problem.penalty.prox(w, shrinking * step.alpha * step.share)
            if total is not None:
                total += self.optimizer.point(problem, w, state)
            first += B
        self.w = w
        if self.optimizer.function:  # arrays that are one here would be two in a resumed run
            self.restore(self.state())
        return total

    @property
    def gradients(self) -> int:
        return self.step.gradients_so_far()

    def parameters(self) -> Array:
        return self.optimizer.point(self.problem, self.w, self.method_state).astype(self.w.dtype)

    def memory(self) -> tuple[Array, State]:
        return self.w, self.method_state

    def state(self) -> dict[str, Array]:
        return packed(self.method_state) | {"w": self.w, "gradients": np.array(self.gradients)}

    def restore(self, saved: Mapping[str, Array]) -> None:
        self.w, self.method_state = saved["w"].copy(), unpacked(saved)
        self.step.counted += int(saved["gradients"]) - self.gradients


class Step:
    """What a method sees of one update. It also has the method's keys as attributes."""

    alpha: float
    t: int  # from 1
    starts_epoch: bool
    batch: Order
    share: float  # below 1 for a short last batch, so that every example counts alike

    def __init__(self, problem: Problem, threads: int) -> None:
        self.problem, self._threads, self.counted = problem, threads, 0
        vars(self).update(keys_for_step(problem.config))

    @property
    def rows(self) -> Array:
        return np.arange(self.batch.start, self.batch.stop) if isinstance(self.batch, range) else self.batch

    def gradient(self, w: Array) -> Array:
        X, y, weights = self._examples(self.batch)
        self.counted += len(y)
        g = gradient(self.problem.loss, X, y, w, self.problem.penalty.gamma, weights)
        return g if self.share == 1 else self.share * g

    def loss(self, w: Array) -> float:
        X, y, weights = self._examples(self.batch)
        losses = self.problem.loss.value(scores_of(X, w), y[:, None])
        mean = float(np.mean(losses if weights is None else weights * losses))
        return self.share * (mean + self.problem.penalty.value(w))

    def full_gradient(self, w: Array) -> Array:
        X, y, weights = self._examples(range(len(self.problem.examples)))
        self.counted += len(y)
        return gradient(self.problem.loss, X, y, w, self.problem.penalty.gamma, weights)

    def residuals(self, w: Array, rows: Order) -> Array:
        """Each example's gradient by its scores, times its weight."""
        X, y, weights = self._examples(rows)
        self.counted += len(y)
        residuals = self.problem.loss.residual(scores_of(X, w), y[:, None]).astype(w.dtype, copy=False)
        return residuals if weights is None else weights * residuals

    def sum_of_gradients(self, residuals: Array, rows: Order) -> Array:
        return sum_of_gradients(self._examples(rows)[0], residuals, bool(self.problem.config.bias))

    @cached_property
    def objective(self) -> Objective:
        return self.problem.objective(self._threads)

    def gradients_so_far(self) -> int:
        passes = self.objective.passes if "objective" in vars(self) else 0
        return self.counted + passes * len(self.problem.examples)

    @cached_property
    def _columns(self) -> tuple[Any, Array, Array | None]:
        examples, weights = self.problem.examples, self.problem.weights
        weights = None if weights is None else weights[:, None].astype(self.problem.config.dtype)
        is_too_large = not fits(12 * value_count(examples.X))  # to copy: each batch is then converted
        return examples.X if is_too_large else as_matrix(examples.X), examples.y, weights

    def _examples(self, rows: Order) -> tuple[Any, Array, Array | None]:
        X, y, weights = self._columns
        at = slice(rows.start, rows.stop) if isinstance(rows, range) else rows  # a slice copies nothing
        batch = as_matrix(X.take(np.asarray(rows))) if isinstance(X, SparseRows) else X[at]
        return batch, y[at], None if weights is None else weights[at]
