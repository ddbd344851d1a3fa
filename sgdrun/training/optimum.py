"""The minimum f* of an objective, by Newton's method with preconditioned conjugate gradients, in float64."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from sgdrun.data.rows import Array, as_matrix
from sgdrun.errors import StudyFailed
from sgdrun.methods.problem import Problem

TOLERANCE = 1e-10  # on f − f*, relative to f
NEWTON_STEPS = 100
CG_STEPS = 500
FULL_PRECONDITIONER_UP_TO = 2500  # features


class Optimum(NamedTuple):
    loss: float | None  # None: there is no minimum
    train_error: float | None = None
    accuracy: float | None = None  # how far `loss` may lie above f*
    is_bound: bool = False  # whether that is proved by strong convexity, or is Newton's own estimate


class _Objective:
    """The bias is a feature of ones that the penalty leaves out."""

    def __init__(self, problem: Problem) -> None:
        X, ones = (
            as_matrix(problem.examples.X).astype(np.float64, copy=False),
            np.ones((len(problem.examples), 1)),
        )
        if problem.config.bias:
            X = sparse.hstack([X, ones], format="csr") if sparse.issparse(X) else np.hstack([X, ones])
        self.X, self.y, self.n = X, problem.examples.y[:, None], X.shape[0]
        self.name, self.model = problem.model, problem.loss
        self.gammas = problem.config.gamma * (np.arange(X.shape[1]) < problem.features)

    def scores(self, W: Array) -> Array:
        return (W @ self.X.T).T

    def value(self, W: Array, z: Array) -> float:
        return float(self.model.value(z, self.y).mean() + (self.gammas * W * W).sum() / 2)

    def back(self, residuals: Array, W: Array) -> Array:
        return residuals.T @ self.X / self.n + self.gammas * W

    def curvature(self, z: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The loss's Hessian in the scores: its mean diagonal for each example, and its product with a change."""
        if self.name == "least-squares":
            return np.full(self.n, 2.0), lambda change: 2 * change
        p = self.model.probabilities(z)
        if self.name == "logistic":
            variance = p[:, :1] * p[:, 1:]
            return variance[:, 0], lambda change: variance * change
        return (p * (1 - p)).mean(
            axis=1
        ), lambda change: p * (change - (p * change).sum(axis=1, keepdims=True))

    def preconditioner(self, weights: Array) -> Callable[[Array], Array]:
        """The inverse of Xᵀ·diag(weights)·X/n + gamma, or of its diagonal."""
        rooted = self.X * np.sqrt(weights / self.n)[:, None]
        diagonal = (rooted * rooted).sum(axis=0) + self.gammas
        unit = np.divide(1, np.sqrt(diagonal), out=np.zeros_like(diagonal), where=diagonal > 0)
        if len(unit) > FULL_PRECONDITIONER_UP_TO:
            return lambda G: G * unit**2
        values, vectors = np.linalg.eigh((rooted.T @ rooted + np.diag(self.gammas)) * np.outer(unit, unit))
        kept = values > 1e-14 * values[-1]  # the other directions are redundant features
        root = unit[:, None] * vectors[:, kept] / np.sqrt(values[kept])
        return lambda G: G @ root @ root.T

    def newton_step(self, z: Array, gradient: Array, precision: float) -> Array:
        diagonal, times_hessian = self.curvature(z)

        def operator(function: Callable[[Array], Array]) -> Any:
            return LinearOperator(
                (gradient.size,) * 2, lambda v: function(v.reshape(gradient.shape)).ravel(), dtype=float
            )

        hessian = operator(lambda V: self.back(times_hessian(self.scores(V)), V))
        step, _ = cg(
            hessian,
            -gradient.ravel(),
            rtol=precision,
            maxiter=CG_STEPS,
            M=operator(self.preconditioner(diagonal)),
        )
        return np.nan_to_num(step).reshape(gradient.shape)

    def one_feature_separates(self) -> bool:
        """Whether a feature of one sign never occurs with some class: its weight there can fall for ever."""
        classes = np.equal(self.y, np.arange(self.y.max() + 1)).astype(float)
        above, below = classes.T @ (self.X > 0), classes.T @ (self.X < 0)
        return bool(((above.any(axis=0) != below.any(axis=0)) & ~(above + below).all(axis=0)).any())


def find_optimum(problem: Problem) -> Optimum:
    objective, gamma = _Objective(problem), problem.config.gamma
    may_lack_one = not gamma and problem.model != "least-squares"
    if may_lack_one and objective.one_feature_separates():
        return Optimum(None)
    W = np.zeros(problem.parameter_shape)
    z = objective.scores(W)
    start = value = objective.value(W, z)
    precision, is_bound = 0.1, bool(gamma and not problem.config.bias)
    for _ in range(NEWTON_STEPS):
        with np.errstate(all="ignore"):
            gradient = objective.back(objective.model.residual(z, objective.y), W)
            step = objective.newton_step(z, gradient, precision) if gradient.any() else gradient
        decrease, change = -float((gradient * step).sum()), objective.scores(step)
        goal = TOLERANCE * max(value, 1e-12 * start)
        if (abs(decrease) / 2 <= goal and precision < 0.01) or not gradient.any():
            if (
                may_lack_one
                and np.ptp(
                    np.hstack([change, 0 * change[:, :1]]) if problem.outputs == 1 else change, axis=1
                ).max()
                > 0.3
            ):
                return Optimum(
                    None
                )  # the loss has all but stopped falling, yet some scores keep running away
            bound = float((gradient**2).sum()) / (2 * gamma) if is_bound else np.inf
            error = float(objective.model.error(z, objective.y).mean())
            return Optimum(
                value, error, *((bound, True) if bound <= 100 * goal else (abs(decrease) / 2, False))
            )
        length = 1.0
        while (
            length > 1e-9
            and objective.value(W + length * step, z + length * change)
            > value - 1e-4 * length * decrease + goal
        ):
            length /= 2
        W = W + length * step
        z = objective.scores(W)
        value, precision = objective.value(W, z), float(np.clip(np.sqrt(abs(decrease) / start), 1e-3, 0.1))
        if may_lack_one and objective.model.value(z, objective.y).max() < np.log(2):
            return Optimum(None)  # every example is on its right side, so scaling W up lowers the loss
    raise StudyFailed(
        f"the optimum was not reached in {NEWTON_STEPS} Newton steps. Standardise the features, or raise gamma."
    )
