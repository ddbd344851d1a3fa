"""The definition of training: one gradient and one update per step."""

from typing import Any

import numpy as np

from sgdrun.data.rows import Array, as_matrix
from sgdrun.methods.problem import Problem
from sgdrun.methods.samplers import Order
from sgdrun.methods.step_rules import STEP_RULES
from sgdrun.objectives.loss import Loss


def gradient(model: Loss, X: Any, y: Array, parameters: Array, gamma: float) -> Array:
    """The gradient of  mean loss(W·x + b, y) + (gamma/2)·‖W‖²  over the rows of X."""
    W, b = parameters[:, : X.shape[1]], parameters[:, X.shape[1] :]  # b has one column, or none
    scores = X @ W.T + b.T if b.size else X @ W.T
    residuals = model.residual(scores, y[:, None]).T / len(y)
    by_weights = residuals @ X + gamma * W
    if not b.size:
        return by_weights
    return np.concatenate([by_weights, residuals.sum(axis=1, keepdims=True)], axis=1)


class NumpyEngine:
    def __init__(self, problem: Problem, start: Array) -> None:
        self.problem = problem
        self.X, self.y = as_matrix(problem.examples.X), problem.examples.y
        self.w, self.m, self.v = start.copy(), np.zeros_like(start), np.zeros_like(start)

    def advance(self, order: Order, alphas: Array, done: int) -> Array | None:
        problem, config, B = self.problem, self.problem.config, self.problem.batch_size
        model, rule = problem.loss, STEP_RULES[config.optimizer].function
        total = np.zeros(self.w.shape) if config.iterate == "average" else None
        for t, alpha in enumerate(alphas.tolist(), done):
            first = problem.batch_start(t)
            batch: Any = order[first : first + B]
            if isinstance(batch, range):  # stored order: a slice copies nothing
                batch = slice(batch.start, batch.stop)
            g = gradient(model, self.X[batch], self.y[batch], self.w, config.gamma)
            self.w, self.m, self.v = rule(self.w, g, self.m, self.v, problem.step(alpha, t + 1))
            if total is not None:
                total += self.w
        return total

    def parameters(self) -> Array:
        return self.w.copy()

    def state(self) -> dict[str, Array]:
        return {"w": self.w, "m": self.m, "v": self.v}
