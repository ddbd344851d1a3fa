"""The definition of evaluation."""

import functools
from collections.abc import Callable

import numpy as np

from sgdrun.data.room import fits
from sgdrun.data.rows import Array, Split, as_matrix
from sgdrun.engines.engine import Scorer
from sgdrun.methods.problem import Problem, weights_and_bias
from sgdrun.objectives.objective import rows_between


def numpy_scorer(problem: Problem, split: Split, factors: Array | None, stack_size: int) -> Scorer:
    """`factors` multiply the examples' errors and losses. A class that training never saw has no loss."""
    loss = problem.loss
    is_small = fits(int(8 * len(split) * min(problem.features, 10 * problem.values_per_example)))
    block = functools.lru_cache(None if is_small else 0)(
        lambda rows: as_matrix(rows_between(split.X, slice(rows.start, rows.stop)))
    )

    def totals(weights: Array, bias: Array, rows: range) -> Array:
        y = split.y[rows.start : rows.stop, None, None]
        with np.errstate(all="ignore"):
            scores = (weights @ block(rows).T).reshape(*bias.shape, -1) + bias[..., None]
            z = scores.T  # (rows, checkpoints, outputs), with the long axis innermost in memory
            errors, losses = loss.error(z, y), loss.value(z, y)
            if loss.classifies and y.min() < 0:
                losses = np.where(y < 0, 0, losses)
            if factors is not None:
                some = factors[rows.start : rows.stop, None, None]
                errors, losses = errors * some, losses * some
            return np.array([each.sum(axis=(0, 2), dtype=np.float64) for each in (errors, losses)])

    def for_stack(stack: Array, layouts: dict[int, Array]) -> Callable[[range], Array]:
        weights, bias = weights_and_bias(stack.swapaxes(0, 1), problem.features)
        return functools.partial(totals, np.asfortranarray(weights.reshape(-1, problem.features)), bias)

    return for_stack
