"""Compiled evaluation. Each lane of a register holds another checkpoint, so no lane is padding."""

from collections.abc import Callable

import numpy as np

from sgdrun.data.room import allocate
from sgdrun.data.rows import Array, Rows, SparseRows, Split, aligned_zeros
from sgdrun.engines.compiled.arguments import Measures, Plan, Visits
from sgdrun.engines.compiled.machine_code import Kernel
from sgdrun.engines.compiled.plan import TOGETHER, all_visits, flat_examples, plan_along_outputs
from sgdrun.engines.engine import Scorer
from sgdrun.engines.tracing import trace_measures
from sgdrun.methods.problem import Problem, weights_and_bias

BLOCK = 128  # examples that are scored at a time
PART_BYTES = 72_000  # of weights: their much-used lines stay in the first-level cache while a block passes


def _part_bounds(X: Rows, plan: Plan, visits: Visits) -> Callable[[], Array]:
    """Sparse examples reuse no weight in a register, so a block takes the features a part at a time.

    These are the bundles at which all examples' second parts start, then their third parts, and so on.
    """
    size = max(1, PART_BYTES // (plan.width * X.dtype.itemsize))
    parts, count = -(-X.shape[1] // size), X.shape[0]
    if not isinstance(X, SparseRows) or parts == 1 or len(X.bundles) < parts * count:
        return lambda: visits.starts[:0]
    cut = Kernel("score.build_cut", (), (X.starts, X.bundles), (size, X.starts))

    def find() -> Array:
        if size not in X.derived:
            bounds = allocate(count * (parts - 1), X.starts.dtype)
            cut(size, bounds)
            X.derived[size] = bounds
        return X.derived[size]

    return find


def compiled_scorer(problem: Problem, split: Split, factors: Array | None, stack_size: int) -> Scorer:
    """`factors` multiply the examples' errors and losses."""
    loss = problem.loss
    scored = problem.outputs - loss.couples_outputs  # softmax depends only on the differences between scores
    plan, dtype = plan_along_outputs(split, scored * stack_size, TOGETHER), split.X.dtype
    visits, none = all_visits(split, factors), np.zeros(0, dtype)
    traced = None if loss.couples_outputs else trace_measures(loss)
    form = Measures(traced.source if traced else "", loss.classifies, problem.outputs > 1, stack_size)
    fixed = (
        flat_examples(split.X, problem.outputs, plan),
        visits,
        tuple(traced.numbers) if traced else (0.0,),
    )
    kernel = Kernel("score.build_score", (plan, form), fixed, (visits.starts, 0, 0, none, none, np.zeros(0)))
    find_bounds = _part_bounds(split.X, plan, visits)

    def lay_out(stack: Array) -> Array:
        flat = aligned_zeros((problem.features + 1) * plan.width, dtype)  # the bias is the last row
        used = flat.reshape(-1, plan.width)[:, : scored * stack_size]
        grid = used.reshape(-1, scored, stack_size, copy=False)[..., : len(stack)]
        stack = stack[:, 1:] - stack[:, :1] if loss.couples_outputs else stack
        grid[:-1], grid[-1] = (part.T for part in weights_and_bias(stack, problem.features))
        return flat

    def for_stack(stack: Array, layouts: dict[int, Array]) -> Callable[[range], Array]:
        if plan.width not in layouts:
            layouts[plan.width] = lay_out(stack)
        flat, bounds = layouts[plan.width], find_bounds()

        def totals(rows: range) -> Array:
            sums, sheet = np.zeros(2 * stack_size), aligned_zeros(BLOCK * plan.width, dtype)
            kernel(bounds, rows.start, rows.stop, flat, sheet, sums)
            return sums.reshape(2, -1)

        return totals

    return for_stack
