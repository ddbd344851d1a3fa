"""Scoring checkpoints on whole data sets. Several are stacked, so that one pass over the data serves all."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from sgdrun.data.rows import Array, Split, as_matrix, value_count
from sgdrun.methods.problem import Problem, Scorer, weights_and_bias
from sgdrun.threads import map_in_order, serial_blas

DIVERGED_ABOVE = 1e6  # times the loss at the start
STACK_BYTES = 1 << 27
PIECE_PRODUCTS = 50_000_000  # the multiplications in one thread's piece of work


class Metrics(NamedTuple):
    train_error: float
    test_error: float | None
    train_loss: float  # the objective, penalty included
    validation_error: float | None


def has_diverged(loss: float, first_loss: float) -> bool:
    return not (np.isfinite(loss) and loss <= DIVERGED_ABOVE * first_loss)


def numpy_scorer(problem: Problem, split: Split, with_loss: bool) -> Scorer:
    model, X = problem.loss, as_matrix(split.X)

    def totals(weights: Array, bias: Array, rows: range) -> Array:
        part = slice(rows.start, rows.stop)
        y = split.y[part, None, None]
        with np.errstate(all="ignore"):
            scores = (weights @ X[part].T).reshape(*bias.shape, -1) + bias[..., None]
            z = scores.T  # (rows, checkpoints, outputs), with the long axis innermost in memory
            measures = (model.error(z, y), model.value(z, y) if with_loss else z[:0])
            return np.array([measure.sum(axis=(0, 2), dtype=np.float64) for measure in measures])

    def for_stack(stack: Array) -> Callable[[range], Array]:
        weights, bias = weights_and_bias(stack.swapaxes(0, 1), problem.features)
        return functools.partial(totals, np.asfortranarray(weights.reshape(-1, problem.features)), bias)

    return for_stack


class Evaluator:
    def __init__(self, problem: Problem, splits: Mapping[str, Split], checkpoints: int, threads: int) -> None:
        self.problem, self.splits, self.threads = problem, splits, threads
        self.stack_size = 64 // np.dtype(problem.config.dtype).itemsize  # a cache line of each weight
        while self.stack_size > 1 and (
            self.stack_size * problem.parameter_bytes > STACK_BYTES or self.stack_size >= 2 * checkpoints
        ):
            self.stack_size //= 2
        make_scorer: Any = numpy_scorer
        if problem.config.engine == "compiled":
            from sgdrun.engines.compiled.scoring import compiled_scorer

            make_scorer = functools.partial(compiled_scorer, stack_size=self.stack_size)
        self.scorers = {name: make_scorer(problem, split, name == "train") for name, split in splits.items()}

    def assess(self, stack: Array) -> list[Metrics]:
        """The metrics of up to `stack_size` sets of parameters."""
        with np.errstate(all="ignore"), serial_blas:
            means = {name: self._means(name, stack) for name in self.splits}
            objective = means["train"][1]
            if gamma := self.problem.config.gamma:
                weights = stack[..., : self.problem.features]
                objective = objective + gamma / 2 * np.einsum(
                    "ckf,ckf->c", weights, weights, dtype=np.float64
                )
            objective[~np.isfinite(stack).all(axis=(1, 2))] = np.nan
        errors: dict[str, list[Any]] = {
            name: means[name][0].tolist() if name in means else [None] * len(stack)
            for name in ("train", "test", "validation")
        }
        rows = zip(errors["train"], errors["test"], objective.tolist(), errors["validation"], strict=True)
        return [Metrics(*row) for row in rows]

    def _means(self, name: str, stack: Array) -> Array:
        split = self.splits[name]
        per_row = (value_count(split.X) / len(split) + 50) * self.problem.outputs * self.stack_size
        size = max(64, int(PIECE_PRODUCTS / per_row))
        pieces = [range(start, min(start + size, len(split))) for start in range(0, len(split), size)]
        return np.sum(map_in_order(self.scorers[name](stack), pieces, self.threads), axis=0)[
            :, : len(stack)
        ] / len(split)
