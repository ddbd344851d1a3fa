"""Which engine runs a problem. Running times are estimated from sizes alone; nothing is timed."""

import logging
import os

import numpy as np

from sgdrun.data.rows import is_mostly_zeros
from sgdrun.engines.tracing import Untraceable, trace_measures, trace_rule, trace_slope
from sgdrun.methods.optimizers import optimizer_of
from sgdrun.methods.problem import Problem
from sgdrun.methods.step_rules import StepRule
from sgdrun.methods.variance_reduction import StoredResiduals

LOADING_SECONDS = 0.04  # of the compiled engine, once its kernels are cached

log = logging.getLogger(__name__)


def seconds_per_update(problem: Problem, engine: str) -> float:
    weights = problem.features * problem.outputs
    per_example = problem.values_per_example * (problem.outputs + 8)
    if engine == "numpy":
        overhead = 1e-4 if is_mostly_zeros(problem.examples.X) else 1.5e-5
        return overhead + 2e-9 * weights + problem.batch_size * (2e-8 * problem.outputs + 1e-10 * per_example)
    optimizer = optimizer_of(problem.config)
    is_lazy = not isinstance(optimizer, StepRule) or optimizer.is_linear
    every_weight = (
        0 if is_lazy and not (problem.penalty.l1 and optimizer.shrinking(problem)) else 5e-10 * weights
    )
    return every_weight + problem.batch_size * (3e-8 + 5e-11 * per_example)


def numpy_seconds(problem: Problem, evaluations: int) -> float:
    per_example = 1e-8 * problem.outputs + 3e-11 * problem.values_per_example * problem.outputs
    evaluating = evaluations * len(problem.examples) * per_example
    return evaluating + problem.total_updates * seconds_per_update(problem, "numpy")


def why_not_compiled(problem: Problem) -> str | None:
    """None if the kernels provably compute what NumPy does."""
    optimizer, loss = optimizer_of(problem.config), problem.loss
    if not isinstance(optimizer, StepRule | StoredResiduals):
        return f"optimizer '{optimizer.name}' runs only on NumPy"
    part = f"optimizer '{optimizer.name}'"
    try:
        if isinstance(optimizer, StepRule) and optimizer.function:
            first, second = (trace_rule(problem, optimizer, np.array([0.5, 0.25]), 0) for _ in range(2))
            if first.source != second.source or not all(map(np.array_equal, first.numbers, second.numbers)):
                raise Untraceable("it gives other numbers at each call")
        part = f"model '{loss.name}'"
        if loss.function:
            trace_slope(loss), trace_measures(loss)
    except Untraceable as cause:
        return f"{part} cannot be compiled: {cause}"
    return None


_trouble: dict[str, str | None] = {}


def _compiler_trouble(problem: Problem, stack_size: int) -> str | None:
    """Found out once in a process, by getting the kernels that the run is about to need."""
    if os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0"):
        return "NUMBA_DISABLE_JIT is set"
    if "found" not in _trouble:
        try:
            from sgdrun.engines.compiled.loops import prepare_kernels

            prepare_kernels(problem, stack_size)
            _trouble["found"] = None
        except MemoryError:
            raise
        except Exception as error:  # a missing or changed Numba can fail in any way
            cause = error.__cause__ or error
            _trouble["found"] = f"{type(cause).__name__}: {str(cause).strip().partition(chr(10))[0][:200]}"
    return _trouble["found"]


def choose_engine(problem: Problem, evaluations: int, stack_size: int, patience: float) -> str:
    """The config's; or `compiled`, unless that cannot run it or NumPy would finish within `patience` seconds."""
    config = problem.config
    if config.engine == "numpy" or (not config.engine and numpy_seconds(problem, evaluations) <= patience):
        return "numpy"
    reason = why_not_compiled(problem)
    if not reason and (trouble := _compiler_trouble(problem, stack_size if evaluations else 0)):
        reason = f"compiling is impossible here ({trouble})"
        if not config.engine and "told" not in _trouble:
            _trouble["told"] = trouble
            log.warning("Compiling is impossible here (%s), so the slower NumPy engine trains.", trouble)
    if reason and config.engine:
        raise config.error("engine", f"{reason}. Set engine to auto or numpy.")
    return "numpy" if reason else "compiled"
