"""The whole objective in float64, taken a block of rows at a time, so that the data may lie on disk."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sgdrun.data.room import allocate, fits, mapped
from sgdrun.data.rows import Array, Rows, SparseRows, Split, as_matrix, is_mostly_zeros, value_count
from sgdrun.objectives.loss import Loss
from sgdrun.objectives.penalty import Penalty
from sgdrun.threads import map_in_order, serial_blas

BLOCK_VALUES = 150_000  # a dense block stays in the cache from one product to the next
KEPT_BYTES = 400_000_000  # of converted blocks; more are converted again at each pass
PARTS = 4  # that threads share. Fixed, since it decides the order of the sums


def scores_of(X: Any, parameters: Array) -> Array:
    """Parameters are (outputs, features), with the bias as one more column if there is one."""
    features = X.shape[1]
    scores = (parameters[:, :features] @ X.T).T  # with the examples innermost, sums over the outputs are fast
    return scores if parameters.shape[1] == features else scores + parameters[:, features]


def sum_of_gradients(X: Any, residuals: Array, bias: bool) -> Array:
    """Σ residualᵢ·xᵢᵀ, shaped like the parameters."""
    is_one_dense_row = X.shape[0] == 1 and isinstance(X, np.ndarray)  # for which `@` would not use BLAS
    by_weights = np.dot(residuals.T, X) if is_one_dense_row else residuals.T @ X
    return np.concatenate([by_weights, residuals.sum(axis=0)[:, None]], axis=1) if bias else by_weights


def rows_between(X: Rows, rows: slice) -> Rows:
    """Without a copy."""
    if not isinstance(X, SparseRows):
        return X[rows]
    starts = X.starts[rows.start : rows.stop + 1]
    return SparseRows(starts - starts[0], X.bundles[starts[0] : starts[-1]], X.levels, X.width)


def row_blocks(X: Rows, values: int = BLOCK_VALUES) -> list[slice]:
    """Ranges of rows that hold about so many values each."""
    count = X.shape[0]
    size = max(16, values * count // max(value_count(X), count))
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def relative_weights(examples: Split) -> Array | None:
    """With a mean of 1."""
    weights = examples.weights
    if weights is None:
        return None
    mean = weights.mean() or 1
    return mapped(lambda some: some / mean, weights)


class Block(NamedTuple):
    rows: slice
    X: Any
    y: Array
    weights: Array | float  # a column; over all blocks they add up to 1


class Objective:
    def __init__(self, loss: Loss, penalty: Penalty, examples: Split, bias: bool, threads: int = 1) -> None:
        self.loss, self.penalty, self.examples, self.bias = loss, penalty, examples, bias
        self.threads, self.weights = threads, relative_weights(examples)
        self.passes = 0  # over the features
        X = examples.X
        self.is_sparse = is_mostly_zeros(X)
        # A block's gradient has an entry for each feature, so it needs more values than that to pay.
        self.slices = row_blocks(X, max(BLOCK_VALUES * (4 if self.is_sparse else 1), 4 * X.shape[1]))
        converted = 12 * value_count(X) if self.is_sparse else 8 * X.shape[0] * X.shape[1]
        self.kept: dict[int, Any] | None = {} if converted <= KEPT_BYTES and fits(converted) else None

    def matrix(self, rows: slice) -> Any:
        if self.kept is not None and rows.start in self.kept:
            return self.kept[rows.start]
        part = rows_between(self.examples.X, rows)
        X = part.to_scipy() if isinstance(part, SparseRows) and self.is_sparse else as_matrix(part)
        X = X if self.is_sparse or isinstance(X, np.ndarray) else X.toarray()
        X = X.astype(np.float64, copy=False)
        if self.kept is not None:
            self.kept[rows.start] = X
        return X

    def sum(self, function: Callable[[Block], Any], with_features: bool = True) -> Any:
        """Σ function(block). Without features, a block's X is None."""
        n = len(self.examples)

        def part(slices: list[slice]) -> Any:
            total: Any = 0.0
            with np.errstate(all="ignore"):
                for rows in slices:
                    weights = 1 / n if self.weights is None else self.weights[rows, None] / n
                    X = self.matrix(rows) if with_features else None
                    total += function(Block(rows, X, self.examples.y[rows, None], weights))
            return total

        self.passes += with_features
        size = -(-len(self.slices) // PARTS)
        parts = [self.slices[start : start + size] for start in range(0, len(self.slices), size)]
        with serial_blas:
            return sum(map_in_order(part, parts, self.threads))

    def mean_loss(self, scores_in: Callable[[slice], Array]) -> float:
        def total(block: Block) -> float:
            return float((block.weights * self.loss.value(scores_in(block.rows), block.y)).sum())

        return float(self.sum(total, with_features=False))

    def value(self, parameters: Array) -> float:
        is_zero = not parameters.any()  # then the features need not be read

        def total(block: Block) -> float:
            z = np.zeros((len(block.y), len(parameters))) if is_zero else scores_of(block.X, parameters)
            return float((block.weights * self.loss.value(z, block.y)).sum())

        return float(self.sum(total, with_features=not is_zero)) + self.penalty.value(parameters)

    def scores(self, parameters: Array) -> Array:
        scores = allocate((len(self.examples), len(parameters)), np.float64)

        def fill(block: Block) -> float:
            scores[block.rows] = scores_of(block.X, parameters)
            return 0.0

        self.sum(fill)
        return scores

    def mean_gradient(self, residuals_of: Callable[[Block], Array]) -> Array:
        """The weighted mean of residualᵢ·xᵢᵀ."""
        return self.sum(
            lambda block: sum_of_gradients(block.X, block.weights * residuals_of(block), self.bias)
        )

    def gradient(self, parameters: Array, scores: Array | None = None) -> Array:
        """Of all but the l1 term. The scores are written to `scores`, if that is given."""

        def residuals_of(block: Block) -> Array:
            z = scores_of(block.X, parameters)
            if scores is not None:
                scores[block.rows] = z
            return self.loss.residual(z, block.y)

        return self.mean_gradient(residuals_of) + self.penalty.gradient(parameters)
