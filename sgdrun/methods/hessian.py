"""The objective's Hessian at one point: products with it, and solving with it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sgdrun.data.room import allocate
from sgdrun.data.rows import Array, is_mostly_zeros, value_count
from sgdrun.errors import InputError
from sgdrun.methods.problem import Problem
from sgdrun.objectives.objective import Block, Objective, scores_of

MATRIX_UP_TO = 2500  # features; beyond, only the diagonal is kept
TOO_LARGE = "the features are too large to square. Rescale them, or set standardize=true."
CG_STEPS = 1000
FLAT = 1e-9  # stands in for the curvature where a loss has none, so that every step is finite
BLURRED_BELOW = 1e-8  # eigenvalues of XᵀX that have lost half their digits


def building_cost(problem: Problem) -> float:
    """Of a `FeatureMatrix`, in multiplications at the speed of dense matrix products."""
    values, d = value_count(problem.examples.X), problem.features
    if is_mostly_zeros(problem.examples.X):
        return values * (30 + 100 * problem.values_per_example) + 3 * d**3
    return len(problem.examples) * d * (30 + d) + 3 * d**3


def product_cost(problem: Problem) -> float:
    if is_mostly_zeros(problem.examples.X):
        return value_count(problem.examples.X) * (40 + 20 * problem.outputs)
    return len(problem.examples) * problem.features * (16 + 4 * problem.outputs)


class FeatureMatrix(NamedTuple):
    """Xᵀ·diag(curvatures)·X + γ, with the bias as a feature of ones. With one output, this is the Hessian."""

    centred: Array  # of the features less their means, which keeps its digits under large offsets
    means: Array
    root: Array  # root·rootᵀ is its inverse, and leads to the least norm where features are dependent
    null: Array  # columns: the combinations of features that change no score

    @classmethod
    def of(cls, objective: Objective, curvatures: Array) -> "FeatureMatrix":
        features, bias = objective.penalty.features, objective.bias
        means = np.zeros(features)
        if bias and not objective.is_sparse:  # any values near the means will do
            first = objective.matrix(objective.slices[0])
            is_offset = np.abs(first.mean(axis=0)) > first.std(axis=0)
            means = np.where(is_offset, first.mean(axis=0), 0)

        def centre(X: Any) -> Any:
            return X - means if means.any() else X

        def gram(block: Block) -> Array:
            roots = np.sqrt(block.weights * curvatures[block.rows, None])
            rooted = centre(block.X) * roots
            total = np.empty((features + 1, features + 1))
            product = rooted.T @ rooted
            total[:-1, :-1] = product.toarray() if objective.is_sparse else product
            total[-1, :-1] = total[:-1, -1] = rooted.T @ roots[:, 0]
            total[-1, -1] = np.vdot(roots, roots)
            return total[: features + bias, : features + bias]

        def gram_along(directions: Array) -> Array:
            def of_block(block: Block) -> Array:
                scores = scores_of(centre(block.X), directions.T)
                return scores.T @ (scores * block.weights * curvatures[block.rows, None])

            return objective.sum(of_block) + objective.penalty.gradient(directions.T) @ directions

        centred = objective.sum(gram)
        if not np.isfinite(centred).all():
            raise InputError(TOO_LARGE)
        centred[np.arange(features), np.arange(features)] += objective.penalty.gamma
        root, null = _inverse_root(centred, gram_along, objective.examples.X.dtype)
        if bias:
            for part in (root, null):
                part[-1] -= means @ part[:-1]
        if null.size:
            null /= np.abs(null[:features]).max(axis=0)
            root -= null @ np.linalg.lstsq(null[:features], root[:features])[0]
        return cls(centred, means, root, null)

    def _with_means(self, parameters: Array, sign: int) -> Array:
        """To the centred features' parameters, or with −1 back."""
        moved = parameters.copy()
        moved[:, len(self.means) :] += sign * (parameters[:, : len(self.means)] @ self.means)[:, None]
        return moved

    def _gradient_with_means(self, gradient: Array, sign: int) -> Array:
        moved = gradient.copy()
        moved[:, : len(self.means)] -= sign * gradient[:, len(self.means) :].sum(axis=1)[:, None] * self.means
        return moved

    def times(self, change: Array) -> Array:
        return self._gradient_with_means(self._with_means(change, 1) @ self.centred, -1)

    def solve_for(self, free: Array, wanted: Array) -> Array:
        """For one output, with the parameters that are not `free` held at 0."""
        part = self.centred[np.ix_(free[0], free[0])]
        unit = 1 / np.sqrt(np.maximum(part.diagonal(), np.finfo(float).tiny))
        scaled = part * unit * unit[:, None] + 1e-13 * np.eye(len(part))  # free features may be dependent
        solution = np.zeros_like(wanted)
        solution[free] = unit * np.linalg.solve(scaled, unit * self._gradient_with_means(wanted, 1)[free])
        return self._with_means(solution, -1)


def _inverse_root(
    matrix: Array, gram_along: Callable[[Array], Array], dtype: np.dtype
) -> tuple[Array, Array]:
    diagonal = matrix.diagonal()
    unit = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))[:, None]
    scaled = matrix * unit * unit.T
    try:
        root = np.linalg.inv(np.linalg.cholesky(scaled)).T
        if np.vdot(root, root) < 1 / BLURRED_BELOW:
            return unit * root, np.zeros((len(root), 0))
    except np.linalg.LinAlgError:
        pass
    values, vectors = np.linalg.eigh(scaled)
    vectors *= unit
    if (blurred := values < BLURRED_BELOW).any():  # measured again on the data, they regain their digits
        values[blurred], turn = np.linalg.eigh(gram_along(vectors[:, blurred]))
        vectors[:, blurred] = vectors[:, blurred] @ turn
    kept = values > max(1e-11, 10 * float(np.finfo(dtype).eps)) ** 2
    return vectors[:, kept] / np.sqrt(values[kept]), vectors[:, ~kept]


class Hessian:
    def __init__(self, objective: Objective, scores: Array) -> None:
        self.objective = objective
        self.diagonal = allocate(scores.shape, np.float64)
        self.coupling = self.diagonal if objective.loss.couples_outputs else None
        self.curvatures = allocate(len(scores), np.float64)  # each example's mean over the outputs
        self.matrix: FeatureMatrix | None = None
        self.is_exact = False  # whether `matrix` is the Hessian itself
        self.products, self.solved = 0, True

        def fill(block: Block) -> float:
            diagonal, p = objective.loss.curvature(scores[block.rows], block.y)
            if objective.loss.has_straight_pieces:
                diagonal = np.maximum(diagonal, FLAT)
            self.diagonal[block.rows] = diagonal
            self.curvatures[block.rows] = (diagonal if p is None else diagonal - p * p).mean(axis=1)
            return 0.0

        objective.sum(fill, with_features=False)

    def times(self, change: Array) -> Array:
        if self.matrix and self.is_exact:
            return self.matrix.times(change)

        def residuals_of(block: Block) -> Array:
            bent = self.diagonal[block.rows] * scores_of(block.X, change)
            if self.coupling is not None:
                bent -= self.coupling[block.rows] * bent.sum(axis=1, keepdims=True)
            return bent

        self.products += 1
        return self.objective.mean_gradient(residuals_of) + self.objective.penalty.gradient(change)

    def _preconditioner(self) -> Callable[[Array], Array]:
        objective, matrix = self.objective, self.matrix
        if matrix:
            return lambda gradient: gradient @ matrix.root @ matrix.root.T
        if objective.penalty.is_zero and objective.penalty.features > len(objective.examples):
            return lambda gradient: gradient  # many fits are exact, and only this leads to the least norm

        def squares(block: Block) -> Array:
            weights = (block.weights * self.curvatures[block.rows, None])[:, 0]
            return np.append(weights @ (block.X * block.X) + 0.0, [weights.sum()] * objective.bias)

        if not hasattr(self, "inverse_diagonal"):
            diagonal = objective.sum(squares)
            diagonal[: objective.penalty.features] += objective.penalty.gamma
            self.inverse_diagonal = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0)
        return lambda gradient: gradient * self.inverse_diagonal

    def solve(self, wanted: Array, precision: float, free: Array | None = None) -> Array:
        """The change whose product is `wanted`. With `free`, only those parameters change, and count."""
        precondition = self._preconditioner()
        if self.matrix and self.is_exact:
            return precondition(wanted) if free is None else self.matrix.solve_for(free, wanted)
        mask = 1 if free is None else free
        change, rest = np.zeros_like(wanted), wanted * mask  # conjugate gradients
        direction = precondition(rest) * mask
        size = first = float(np.vdot(rest, direction))
        for _ in range(CG_STEPS):
            if size <= precision**2 * first:
                return change
            product = self.times(direction) * mask
            bend = float(np.vdot(direction, product))
            if not bend > 1e-15 * size:  # as good as flat: the line search will find how far to go
                return change if change.any() else direction
            change += size / bend * direction
            rest = rest - size / bend * product
            preconditioned = precondition(rest) * mask
            before, size = size, float(np.vdot(rest, preconditioned))
            direction = preconditioned + size / before * direction
        self.solved = False
        return change
