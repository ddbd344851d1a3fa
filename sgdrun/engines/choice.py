"""Rough running times, from sizes alone. They choose the engine and bound a stretch; nothing is timed."""

from sgdrun.data.rows import is_mostly_zeros
from sgdrun.methods.problem import Problem

LOADING_SECONDS = 0.04  # of the compiled engine, once its kernels are cached


def seconds_per_update(problem: Problem, engine: str) -> float:
    weights = problem.features * problem.outputs
    per_example = problem.values_per_example * (problem.outputs + 8)
    if engine == "numpy":
        overhead = 1e-4 if is_mostly_zeros(problem.examples.X) else 1.5e-5
        return overhead + 2e-9 * weights + problem.batch_size * (2e-8 * problem.outputs + 1e-10 * per_example)
    every_weight = 0 if problem.config.optimizer == "sgd" else 5e-10 * weights
    return every_weight + problem.batch_size * (3e-8 + 5e-11 * per_example)


def choose_engine(problem: Problem, evaluations: int, patience: float) -> str:
    """`compiled`, unless NumPy would finish within `patience` seconds."""
    per_example = 1e-8 * problem.outputs + 3e-11 * problem.values_per_example * problem.outputs
    evaluating = evaluations * len(problem.examples) * per_example
    training = problem.total_updates * seconds_per_update(problem, "numpy")
    return "compiled" if training + evaluating > patience else "numpy"
