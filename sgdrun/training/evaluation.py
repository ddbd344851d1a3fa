"""Measuring checkpoints on whole data sets. Several are stacked, so that one pass over the data serves all."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sgdrun.data.rows import Array, Split, value_count
from sgdrun.engines.numpy_scoring import numpy_scorer
from sgdrun.methods.problem import Problem
from sgdrun.objectives.metrics import METRICS
from sgdrun.objectives.objective import Objective, relative_weights
from sgdrun.threads import map_in_order, serial_blas

DIVERGED_ABOVE = 1e6  # times the loss at the start
STACK_BYTES = 1 << 27
PIECE_PRODUCTS = 50_000_000  # the multiplications in one thread's piece of work

Measures = dict[str, float]  # by the name of the metric


def has_diverged(loss: float, first_loss: float) -> bool:
    return not (np.isfinite(loss) and loss <= DIVERGED_ABOVE * abs(first_loss))


def stack_size_for(problem: Problem, checkpoints: int) -> int:
    if problem.stops_by_itself:  # one kernel then serves the curve and the test for stopping
        return 1
    size = 64 // np.dtype(problem.config.dtype).itemsize  # a cache line of each weight
    while size > 1 and (size * problem.parameter_bytes > STACK_BYTES or size >= 2 * checkpoints):
        size //= 2
    return size


def _share_with_loss(problem: Problem, split: Split) -> float:
    """A class that training never saw has no loss, so its rows are left out of the mean."""
    if not problem.loss.classifies or split.y.min() >= 0:
        return 1.0
    return float(np.average(split.y >= 0, weights=split.weights)) or 1.0


class Evaluator:
    def __init__(
        self,
        problem: Problem,
        splits: Mapping[str, Split],
        checkpoints: int,
        threads: int,
        find_minimiser: Callable[[Problem, int], Array] | None = None,
    ) -> None:
        self.problem, self.splits, self.threads = problem, splits, threads
        self.stack_size, self.find_minimiser = stack_size_for(problem, checkpoints), find_minimiser
        self.metrics = [
            metric
            for metric in METRICS.values()
            if metric.split in splits and (not metric.on_request or metric.name in problem.config.track)
        ]
        make_scorer: Any = numpy_scorer
        if problem.config.engine == "compiled":
            from sgdrun.engines.compiled.scoring import compiled_scorer as make_scorer
        self.scorers = {
            name: make_scorer(problem, split, relative_weights(split), self.stack_size)
            for name, split in splits.items()
        }
        self.divisors = {
            name: len(split) * np.array([[1.0], [_share_with_loss(problem, split)]])
            for name, split in splits.items()
        }

    def assess(self, stack: Array) -> list[Measures]:
        """Of up to `stack_size` sets of parameters."""
        layouts: dict[int, Array] = {}
        means = functools.cache(lambda split: self._means(split, stack, layouts))
        checkpoints = [
            _Checkpoint(self, parameters, number, means) for number, parameters in enumerate(stack)
        ]
        with np.errstate(all="ignore"), serial_blas:
            return [{metric.name: metric.function(each) for metric in self.metrics} for each in checkpoints]

    def objective_value(self, parameters: Array) -> float:
        with np.errstate(all="ignore"), serial_blas:
            return float(self._means("train", parameters[None], {})[1, 0]) + self.problem.penalty.value(
                parameters
            )

    @functools.cached_property
    def objective(self) -> Objective:
        return self.problem.objective(self.threads)

    @functools.cached_property
    def minimiser(self) -> Array:
        assert self.find_minimiser
        return self.find_minimiser(self.problem, self.threads)

    def _means(self, name: str, stack: Array, layouts: dict[int, Array]) -> Array:
        """(2, checkpoints): errors and losses."""
        split = self.splits[name]
        per_row = (value_count(split.X) / len(split) + 50) * self.problem.outputs * max(self.stack_size, 4)
        size = max(64, int(PIECE_PRODUCTS / per_row))
        pieces = [range(start, min(start + size, len(split))) for start in range(0, len(split), size)]
        sums = np.sum(map_in_order(self.scorers[name](stack, layouts), pieces, self.threads), axis=0)
        return sums[:, : len(stack)] / self.divisors[name]


@dataclass(frozen=True)
class _Checkpoint:
    evaluator: Evaluator
    parameters: Array
    number: int  # in its stack
    means: Callable[[str], Array]

    def error(self, split: str) -> float:
        return float(self.means(split)[0, self.number])

    def loss(self, split: str) -> float:
        return float(self.means(split)[1, self.number])

    def penalty(self) -> float:
        is_finite = np.isfinite(self.parameters).all()
        return self.evaluator.problem.penalty.value(self.parameters) if is_finite else np.nan

    def gradient(self) -> Array:
        objective = self.evaluator.objective
        return objective.penalty.shortest_subgradient(self.parameters, objective.gradient(self.parameters))

    def minimiser(self) -> Array:
        return self.evaluator.minimiser
