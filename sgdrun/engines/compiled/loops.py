"""The compiled loops, each the Python side of one kernel, and the choice among them."""

import functools
import os
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from sgdrun.data.rows import Array
from sgdrun.engines.compiled.arguments import PairedState, RuleForm, RuleState, ScaledState, Visits
from sgdrun.engines.compiled.engine import NOTHING, CompiledEngine
from sgdrun.engines.compiled.machine_code import compiling_together
from sgdrun.engines.compiled.pair import Pair
from sgdrun.engines.compiled.plan import TOGETHER, plan_training, round_up
from sgdrun.engines.compiled.scoring import compiled_scorer
from sgdrun.engines.compiled.shuffle import compile_shuffle
from sgdrun.engines.states import packed, unpacked
from sgdrun.engines.tracing import trace_rule
from sgdrun.errors import InputError
from sgdrun.methods.optimizer import State
from sgdrun.methods.optimizers import optimizer_of
from sgdrun.methods.parts import keys_for_step
from sgdrun.methods.problem import Problem
from sgdrun.methods.samplers import SAMPLERS
from sgdrun.methods.step_rules import StepRule
from sgdrun.methods.variance_reduction import Miso, Saga

BLOCK_BYTES = 200_000  # of examples: what stays in the second-level cache between the two products
SHARE_ABOVE = 40_000  # register operations in a batch: some tens of microseconds
EXAMPLE_OVERHEAD = 70  # the same, for fetching an example and finding its residual
PAIRED_BELOW = 0.2  # touches of each weight in a batch: two lazy arrays then beat visiting every weight
NO_SIGNALS = np.zeros(0, np.int64)


class ScaledLoop(CompiledEngine):
    """Plain SGD on small batches."""

    saved: tuple[str, ...] = ("weights", "scalars")

    def __init__(self, problem: Problem, stores: bool = False) -> None:
        super().__init__(problem)
        self.averages = problem.config.iterate == "average"
        stored = self.store_residuals() if stores else self.zeros(0)
        self.arrays = ScaledState(self.zeros(), self.zeros(), stored, np.array([1.0, 0.0, 0.0, 1.0]))
        form = (self.averages, stores, stores and bool(problem.penalty.l1))
        self.build("scaled.build_scaled", form, (self.sheet(problem.batch_size),), (NOTHING,))

    def run(self, visits: Visits, alphas: Array, done: int) -> Array | None:
        if self.problem.last_share < 1:
            alphas = alphas * self.problem.shares(done, len(alphas))
        self.kernel(visits, alphas)
        if not self.averages:
            return None
        count, self.arrays.scalars[1] = self.arrays.scalars[1], 0
        return self.sum_of_iterates(count, len(alphas))

    def parameters(self) -> Array:
        return self.gather(self.arrays.weights, self.arrays.scalars[0])


class MisoLoop(ScaledLoop):
    """Plain SGD without a penalty, on the change of a stored residual."""

    saved = ("weights", "scalars", "stored")

    def __init__(self, problem: Problem, miso: Miso) -> None:
        super().__init__(problem, stores=True)
        self.miso, self.catalyst = miso, State()

    def gamma(self) -> float:
        return 0.0

    def _look_up_rates(self) -> None:
        if not len(self.stored_order.rates):
            self.stored_order = self.stored_order._replace(rates=self.miso.rates(self.problem))

    def begin_epoch(self) -> None:
        self._look_up_rates()
        w = self.miso.begin_epoch(self.problem, self.gather(self.arrays.weights), self.catalyst)
        self.scatter(w, self.arrays.weights)
        self.arrays.scalars[2:] = (
            self.problem.penalty.l1 / self.catalyst["strength"],
            self.catalyst["bias_boost"],
        )

    def run(self, visits: Visits, alphas: Array, done: int) -> None:
        self.kernel(
            visits, np.full(len(alphas), 1 / (self.catalyst["strength"] * len(self.problem.examples)))
        )

    def parameters(self) -> Array:
        return self.miso.point(self.problem, self.gather(self.arrays.weights), self.catalyst)

    def memory(self) -> tuple[Array, State]:
        return self.gather(self.arrays.weights), self.catalyst | {"residuals": self.residuals()}

    def state(self) -> dict[str, Array]:
        return super().state() | packed(self.catalyst)

    def restore(self, saved: Mapping[str, Array]) -> None:
        super().restore(saved)
        self.catalyst = unpacked(saved)
        self._look_up_rates()


class PairedLoop(CompiledEngine):
    """A method that is linear in the weights, one array of memory and the gradient."""

    saved = ("weights", "memory", "mixture", "stored")

    def __init__(self, problem: Problem, stores: bool) -> None:
        super().__init__(problem)
        stored = self.store_residuals() if stores else self.zeros(0)
        self.arrays = PairedState(self.zeros(), self.zeros(), stored, np.array([1.0, 0.0, 0.0, 1.0]))
        self.build("paired.build_paired", (stores,), (self.sheet(problem.batch_size),), (NOTHING, 0.0, False))

    def _unmixed(self, row: int) -> Array:
        """The weights (row 0) or the memory (row 1)."""
        of_weights, of_memory = self.arrays.mixture[2 * row : 2 * row + 2]
        return self.gather(self.arrays.weights, of_weights, 1 - row) + self.gather(
            self.arrays.memory, of_memory, row
        )

    def parameters(self) -> Array:
        return self._unmixed(0)

    def memory(self) -> tuple[Array, State]:
        return self._unmixed(0), {"mean": self._unmixed(1), "residuals": self.residuals()}

    @staticmethod
    def table(count: int, *columns: Any) -> Array:
        """A row for each update: how (w, m) come from m, from the batch's mean gradient, and from γ·w."""
        table = np.empty((count, len(columns)))
        for number, column in enumerate(columns):
            table[:, number] = column
        return table.ravel()


class MomentumLoop(PairedLoop):
    def __init__(self, problem: Problem, rule: StepRule) -> None:
        super().__init__(problem, stores=False)
        self.rule = rule

    def run(self, visits: Visits, alphas: Array, done: int) -> None:
        step = SimpleNamespace(alpha=alphas, **keys_for_step(self.problem.config))
        from_m = self.rule.rule(0.0, 0.0, 1.0, 0.0, step)[:2]
        from_g = self.rule.rule(0.0, self.problem.shares(done, len(alphas)), 0.0, 0.0, step)[:2]
        self.kernel(visits, self.table(len(alphas), *from_m, *from_g, *from_g), 0.0, False)


class SagaLoop(PairedLoop):
    """The memory is the mean of the stored gradients."""

    def __init__(self, problem: Problem, saga: Saga) -> None:
        super().__init__(problem, stores=True)
        self.saga = saga

    def begin_epoch(self) -> None:
        """SVRG stores all residuals afresh, which is an epoch of SAGA that does not move."""
        if not self.saga.refreshes:
            self.scatter(self.parameters(), self.arrays.weights)
            self.arrays.memory[:] = self.arrays.stored[:] = 0
            self.arrays.mixture[:] = 1, 0, 0, 1
            self._run(self.stored_order, np.zeros(self.problem.updates_per_epoch), 0, refreshes=True)
            self.gradients += len(self.problem.examples)

    def run(self, visits: Visits, alphas: Array, done: int) -> None:
        self._run(visits, alphas, done, self.saga.refreshes)

    def _run(self, visits: Visits, alphas: Array, done: int, refreshes: bool) -> None:
        problem, n = self.problem, len(self.problem.examples)
        moves = -alphas * problem.shares(done, len(alphas))
        sizes = np.minimum(
            problem.batch_size, n - problem.batch_start(done) - problem.batch_size * np.arange(len(alphas))
        )
        table = self.table(len(alphas), moves, 1, moves, sizes / n if refreshes else 0, moves, 0)
        self.kernel(visits, table, float(problem.penalty.l1), refreshes)


class RuleLoop(CompiledEngine):
    """Any step rule. It visits every weight at each update."""

    def __init__(self, problem: Problem, rule: StepRule, halves: int, threads: int) -> None:
        super().__init__(problem)
        found = trace_rule(problem, rule, np.ones(1), 0)
        self.rule = rule
        self.form = RuleForm(
            found.source,
            len(found.numbers),
            changes_m=found.changes[0],
            changes_v=found.changes[1],
            guards_padding=bool(rule.function) or (problem.config.epsilon or 1) < 1e-30,
            shrinks=bool(problem.penalty.l1),
            averages=problem.config.iterate == "average",
            halves=halves,
        )
        self.saved = (
            "weights",
            *(name for name, changes in zip("mv", found.changes, strict=True) if changes),
        )
        self.arrays = RuleState(
            self.zeros(), self.zeros(halves * self.size), *(self.zeros() for _ in range(4))
        )
        if self.form.guards_padding:
            self.scatter(np.ones(problem.parameter_shape), self.arrays.is_real)
        row_bytes = (problem.values_per_example + self.plan.width) * self.dtype.itemsize
        block = round_up(int(np.clip(BLOCK_BYTES / row_bytes, 16, 64)), TOGETHER)
        self.build(
            "rule.build_rule", (self.form,), (self.sheet(block, 2), block), (NOTHING, 0, 0, NO_SIGNALS)
        )
        self.pair = Pair() if halves == 2 and threads > 1 and hasattr(os, "sched_yield") else None

    def run(self, visits: Visits, alphas: Array, done: int) -> Array | None:
        problem, found = self.problem, trace_rule(self.problem, self.rule, alphas, done)
        if found.source != self.form.source:
            raise InputError(
                f"optimizer '{self.rule.name}' changed its formula during the run. Set engine=numpy."
            )
        shares = problem.shares(done, len(alphas))
        thresholds = alphas * shares * (problem.penalty.l1 * self.rule.shrinking(problem))
        work = functools.partial(
            self.kernel, visits, PairedLoop.table(len(alphas), shares, thresholds, *found.numbers)
        )
        if self.pair:
            self.pair.run(work)
        else:
            work(0, 1, NO_SIGNALS)
        return self.sum_of_iterates(len(alphas), len(alphas)) if self.form.averages else None


def _loop_for_rule(problem: Problem, rule: StepRule, threads: int) -> CompiledEngine:
    """A batch that touches each weight many times can afford a gradient of its own, which loses fewer digits."""
    plan = plan_training(problem.examples, problem.outputs, TOGETHER if problem.batch_size >= TOGETHER else 1)
    values, averages = problem.batch_size * problem.values_per_example, problem.config.iterate == "average"
    touches = values / problem.features
    registers = max(problem.outputs, 3) / plan.lanes if plan.layout == "long" else plan.width / plan.lanes
    work = values * registers + EXAMPLE_OVERHEAD * problem.batch_size
    halves = 2 if touches >= 50 and work * min(1, touches / 100) >= SHARE_ABOVE else 1
    if rule.is_linear and halves == 1 and not problem.penalty.l1:
        has_memory = bool(rule.defaults)
        if not has_memory and touches <= (1 if averages else 100):
            return ScaledLoop(problem)
        if has_memory and touches <= PAIRED_BELOW and not averages:
            return MomentumLoop(problem, rule)
    return RuleLoop(problem, rule, halves, threads)


def compiled_engine(problem: Problem, start: Array | None, threads: int) -> CompiledEngine:
    optimizer = optimizer_of(problem.config)
    engine: CompiledEngine
    if isinstance(optimizer, Miso):
        engine = MisoLoop(problem, optimizer)
    elif isinstance(optimizer, Saga):
        engine = SagaLoop(problem, optimizer)
    else:
        assert isinstance(optimizer, StepRule)
        engine = _loop_for_rule(problem, optimizer, threads)
    if start is not None and start.any():
        engine.scatter(start, engine.arrays.weights)
    return engine


def prepare_kernels(problem: Problem, stack_size: int) -> None:
    """Get all that a run will need, so that those which are missing can be compiled side by side."""
    with compiling_together():
        compiled_engine(problem, None, threads=1)
        if SAMPLERS[problem.config.algorithm].shuffles:
            compile_shuffle()
        if stack_size:
            compiled_scorer(problem, problem.examples, problem.weights, stack_size)
