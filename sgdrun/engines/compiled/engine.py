"""What the compiled loops share: laying a problem out for a kernel, and reading the parameters back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sgdrun.data.room import allocate
from sgdrun.data.rows import LINE_BYTES, Array, aligned_zeros
from sgdrun.engines.compiled.arguments import Residuals, Settings, Visits
from sgdrun.engines.compiled.machine_code import Kernel
from sgdrun.engines.compiled.plan import (
    TOGETHER,
    all_visits,
    counting,
    flat_examples,
    native_lanes,
    plan_training,
    round_up,
    visits_in,
)
from sgdrun.engines.tracing import trace_slope
from sgdrun.methods.optimizer import State
from sgdrun.methods.problem import Problem, weights_and_bias
from sgdrun.methods.samplers import Order

NOTHING = np.zeros(0)


class CompiledEngine:
    """A subclass makes `arrays` and `kernel`, and runs a stretch of updates in `run`."""

    arrays: Any
    kernel: Kernel
    saved: tuple[str, ...]  # which of the arrays a resumed run needs

    def __init__(self, problem: Problem) -> None:
        self.problem, self.dtype, self.gradients = problem, np.dtype(problem.config.dtype), 0
        self.lanes = native_lanes(self.dtype)
        self.together = TOGETHER if problem.batch_size >= TOGETHER else 1
        self.plan = plan = plan_training(problem.examples, problem.outputs, self.together)
        features = round_up(problem.features, self.lanes)
        is_long = plan.layout == "long"
        self.shape = (
            (round_up(problem.outputs, plan.columns), features) if is_long else (features, plan.width)
        )
        self.bias_at = self.shape[0] * self.shape[1]
        self.size = self.bias_at + round_up(plan.width, self.lanes)
        self.stored_order = self.visits = all_visits(problem.examples, problem.weights, self._targets)
        self.order: Order | None = None
        self.room: Visits | None = None

    def _targets(self, y: Array) -> Array:
        """With one output, those that the loss's formula takes. With more, class numbers."""
        return self.problem.loss.targets(np.zeros(1, self.dtype), y) if self.problem.outputs == 1 else y

    def zeros(self, size: int | None = None) -> Array:
        """Laid out like the weights, by default. An array that is never touched takes no memory."""
        return aligned_zeros(self.size if size is None else size, self.dtype)

    def sheet(self, examples: int, count: int = 1) -> Array:
        """Room for the scores and residuals of so many examples."""
        size = round_up(round_up(examples, self.together) * self.plan.width, LINE_BYTES) + 16 * LINE_BYTES
        return self.zeros(count * size)

    def store_residuals(self) -> Array:
        self.stored_order = self.stored_order._replace(rows=counting(len(self.problem.examples)))
        return allocate(len(self.problem.examples) * self.plan.width, self.dtype)

    def residuals(self) -> Array:
        return self.arrays.stored.reshape(-1, self.plan.width)[:, : self.problem.outputs]

    def build(
        self, builder: str, form: tuple[Any, ...], fixed: tuple[Any, ...], example: tuple[Any, ...]
    ) -> None:
        """Every kernel takes (examples, settings, arrays, *fixed, visits, *example)."""
        problem, loss = self.problem, self.problem.loss
        slope = None if loss.couples_outputs else trace_slope(loss)
        residuals = Residuals(
            slope=slope.source if slope else "",
            against_rest=problem.outputs > 1,
            weighted=problem.weights is not None,
            together=self.together,
            native_lanes=self.lanes,
        )
        settings = Settings(
            problem.batch_size,
            self.gamma(),
            bool(problem.config.bias),
            self.bias_at,
            tuple(slope.numbers) if slope else (0.0,),
        )
        examples = flat_examples(problem.examples.X, problem.outputs, self.plan)
        self.kernel = Kernel(
            builder,
            (self.plan, residuals, *form),
            (examples, settings, self.arrays, *fixed),
            (self.stored_order, *example),
        )

    def gamma(self) -> float:
        return float(self.problem.penalty.gamma)

    def advance(self, order: Order, alphas: Array, done: int) -> Array | None:
        problem, first = self.problem, self.problem.batch_start(done)
        if first == 0:
            self.begin_epoch()
        if order is not self.order:  # a whole epoch at once, while the tables are still in the cache
            self.room = self.room or Visits(*(allocate(len(each), each.dtype) for each in self.stored_order))
            self.order, self.visits = order, visits_in(order, self.stored_order, self.room)
        self.gradients += problem.visits_in(done + len(alphas)) - problem.visits_in(done)
        return self.run(
            Visits(*[each[first:] for each in self.visits]) if first else self.visits, alphas, done
        )

    def begin_epoch(self) -> None:
        pass

    def run(self, visits: Visits, alphas: Array, done: int) -> Array | None:
        raise NotImplementedError

    def parameters(self) -> Array:
        return self.gather(self.arrays.weights)

    def memory(self) -> tuple[Array, State]:
        return self.parameters(), {}

    def state(self) -> dict[str, Array]:
        return {name: getattr(self.arrays, name) for name in self.saved} | {
            "gradients": np.array(self.gradients)
        }

    def restore(self, saved: Mapping[str, Array]) -> None:
        for name in self.saved:
            getattr(self.arrays, name)[...] = saved[name]
        self.gradients = int(saved["gradients"])

    def _views(self, flat: Array) -> tuple[Array, Array]:
        """The weights (outputs, features) and the bias inside one of the arrays."""
        outputs, features = self.problem.outputs, self.problem.features
        stored = flat[: self.bias_at].reshape(self.shape)
        weights = stored if self.plan.layout == "long" else stored.T
        return weights[:outputs, :features], flat[self.bias_at : self.bias_at + outputs]

    def scatter(self, parameters: Array, flat: Array) -> None:
        for stored, given in zip(
            self._views(flat), weights_and_bias(parameters, self.problem.features), strict=True
        ):
            stored[...] = given

    def gather(
        self, flat: Array, weight_factor: float = 1, bias_factor: float = 1, dtype: Any = None
    ) -> Array:
        (weights, bias), dtype = self._views(flat), dtype or self.dtype
        parameters: Array = np.empty(self.problem.parameter_shape, dtype)
        np.multiply(weights, float(weight_factor), out=parameters[:, : weights.shape[1]], dtype=dtype)
        parameters[:, weights.shape[1] :] = bias[:, None].astype(dtype) * float(bias_factor)
        return parameters

    def sum_of_iterates(self, count: float, updates: int) -> Array:
        """Of a stretch: count·weights − lag, as kernels/scaled.py explains. It clears the lag."""
        weights, lag = self.arrays.weights, self.arrays.lag
        total = self.gather(weights, count, updates, np.float64) - self.gather(lag, dtype=np.float64)
        lag[:] = 0
        return total
