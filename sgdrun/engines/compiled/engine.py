"""The compiled engine: lays a problem out for the kernel, and reads the parameters back."""

import functools
import os

import numpy as np

from sgdrun.data.rows import LINE_BYTES, Array, aligned_zeros
from sgdrun.engines.compiled.arguments import Method, Plan, Settings, State, Visits
from sgdrun.engines.compiled.machine_code import Kernel
from sgdrun.engines.compiled.pair import Pair
from sgdrun.engines.compiled.plan import (
    TOGETHER,
    all_visits,
    flat_examples,
    native_lanes,
    plan_training,
    round_up,
    visits_in,
)
from sgdrun.methods.problem import Problem, weights_and_bias
from sgdrun.methods.samplers import Order
from sgdrun.methods.step_rules import STEP_RULES

BLOCK_BYTES = 200_000  # of examples: what stays in the second-level cache between the two products
SHARE_ABOVE = 40_000  # register operations in a batch: some tens of microseconds
NO_SIGNALS = np.zeros(0, np.int64)


def _memory_used(problem: Problem) -> int:
    """How many of m and v the step rule changes, so that the kernel need not store the others."""
    w, g, m, v = np.ones((4, 1))
    _, new_m, new_v = STEP_RULES[problem.config.optimizer].function(w, g, m, v, problem.step(1.0, 1.0))
    return 2 if new_v is not v else int(new_m is not m)


def _choose_method(problem: Problem, plan: Plan, together: int, lanes: int) -> Method:
    """A batch that touches each weight many times can afford a gradient of its own, which loses fewer digits."""
    values, averages = problem.batch_size * problem.values_per_example, problem.config.iterate == "average"
    touches = values / problem.features
    registers = max(problem.outputs, 3) / plan.lanes if plan.layout == "long" else plan.width / plan.lanes
    halves = 2 if touches >= 100 and values * registers + 10 * problem.batch_size >= SHARE_ABOVE else 1
    lazy = problem.config.optimizer == "sgd" and halves == 1 and touches <= (1 if averages else 100)
    return Method(lanes, together, halves, _memory_used(problem), lazy, averages)


def _block_size(problem: Problem, plan: Plan, method: Method) -> int:
    if method.lazy:
        return problem.batch_size
    row_bytes = (problem.values_per_example + plan.width) * problem.examples.X.dtype.itemsize
    return round_up(int(np.clip(BLOCK_BYTES / row_bytes, 16, 64)), TOGETHER)


class CompiledEngine:
    def __init__(self, problem: Problem, start: Array, threads: int) -> None:
        config, dtype, lanes = problem.config, start.dtype, native_lanes(start.dtype)
        together = TOGETHER if problem.batch_size >= TOGETHER else 1
        self.problem = problem
        self.plan = plan = plan_training(problem.examples, problem.outputs, together)
        self.method = method = _choose_method(problem, plan, together, lanes)

        features = round_up(problem.features, lanes)
        is_long = plan.layout == "long"
        self.stored_shape = (
            (round_up(problem.outputs, plan.columns), features) if is_long else (features, plan.width)
        )
        self.bias_at = self.stored_shape[0] * self.stored_shape[1]
        size, block = self.bias_at + round_up(plan.width, lanes), _block_size(problem, plan, method)
        sheet = round_up(round_up(block, together) * plan.width, LINE_BYTES) + 16 * LINE_BYTES
        # Arrays that a run does not use are never touched, and so take no memory.
        sizes = (size, method.halves * size, size, size, size, 2 * sheet)
        weights, gradients, m, v, lag, sheets = (aligned_zeros(each, dtype) for each in sizes)
        self.arrays = State(weights, gradients, m, v, lag, sheets, np.array([1.0, 0.0]))
        if start.any():
            for stored, given in zip(
                self._views(weights), weights_and_bias(start, problem.features), strict=True
            ):
                stored[...] = given

        options = (plan, method, problem.model, STEP_RULES[config.optimizer].function)
        settings = Settings(
            problem.batch_size,
            block,
            float(config.gamma),
            bool(config.bias),
            self.bias_at,
            problem.step(0.0, 0.0),
        )
        fixed = (flat_examples(problem.examples.X, problem.outputs, plan), self.arrays, settings)
        self.stored_order = self.visits = all_visits(problem.examples)
        self.room = Visits(*map(np.empty_like, self.stored_order))
        self.order: Order | None = None
        example = (self.stored_order, np.zeros(0), 0, 0, 0, NO_SIGNALS)
        self.kernel = Kernel("advance.build_advance", options, fixed, example)
        self.pair = Pair() if method.halves == 2 and threads > 1 and hasattr(os, "sched_yield") else None

    def advance(self, order: Order, alphas: Array, done: int) -> Array | None:
        if order is not self.order:  # a whole epoch at once, while the tables are still in the cache
            self.order, self.visits = order, visits_in(order, self.stored_order, self.room)
        first = self.problem.batch_start(done)
        work = functools.partial(self.kernel, Visits(*(each[first:] for each in self.visits)), alphas, done)
        if self.pair:
            self.pair.run(work)
        else:
            work(0, 1, NO_SIGNALS)
        if not self.method.averages:
            return None
        weights, lag, count = self.arrays.weights, self.arrays.lag, self.arrays.scale_and_count[1]
        total = self._gather(weights, count, len(alphas), np.float64) - self._gather(lag, 1, 1, np.float64)
        lag[:] = self.arrays.scale_and_count[1] = 0
        return total

    def parameters(self) -> Array:
        return self._gather(
            self.arrays.weights, self.arrays.scale_and_count[0], 1, self.arrays.weights.dtype.type
        )

    def state(self) -> dict[str, Array]:
        names = ("weights", "scale_and_count", "m", "v")[: 2 + self.method.memory]
        return {name: getattr(self.arrays, name) for name in names}

    def _views(self, flat: Array) -> tuple[Array, Array]:
        """The weights (outputs, features) and the bias inside one of the state's arrays."""
        outputs, features = self.problem.outputs, self.problem.features
        stored = flat[: self.stored_shape[0] * self.stored_shape[1]].reshape(self.stored_shape)
        weights = stored if self.plan.layout == "long" else stored.T
        return weights[:outputs, :features], flat[self.bias_at : self.bias_at + outputs]

    def _gather(self, flat: Array, weight_factor: float, bias_factor: float, dtype: type) -> Array:
        weights, bias = self._views(flat)
        parameters: Array = np.empty(self.problem.parameter_shape, dtype)
        np.multiply(weights, float(weight_factor), out=parameters[:, : weights.shape[1]], dtype=dtype)
        parameters[:, weights.shape[1] :] = bias[:, None].astype(dtype) * bias_factor
        return parameters
