"""Compiled evaluation. Each lane of a register holds another checkpoint, so no lane is padding."""

from collections.abc import Callable

import numpy as np

from sgdrun.data.rows import Array, SparseRows, Split, aligned_zeros
from sgdrun.training.compiled.arguments import Examples, Plan
from sgdrun.training.compiled.machine_code import Kernel
from sgdrun.training.compiled.plan import TOGETHER, flat_examples, plan_along_outputs
from sgdrun.training.evaluation import Scorer
from sgdrun.training.problem import Problem, weights_and_bias

BLOCK = 128  # examples that are scored at a time
PART_BYTES = 72_000  # of weights: their much-used lines stay in the first-level cache while a block passes


def _in_parts(examples: Examples, X: SparseRows, plan: Plan) -> Examples:
    """Sparse examples reuse no weight in a register, so a block takes the features a part at a time."""
    size = max(1, PART_BYTES // (plan.width * X.dtype.itemsize))
    parts, count = -(-X.width // size), X.shape[0]
    if parts == 1 or len(X.values) < 8 * parts * count:
        return examples
    if size not in X.derived:
        starts = np.empty(count * parts + 1, np.int64)
        Kernel("score.build_cut", (), (X.starts, X.columns), (size, starts))(size, starts)
        X.derived[size] = starts
    return examples._replace(starts=X.derived[size], step=parts)


def compiled_scorer(problem: Problem, split: Split, with_loss: bool, stack_size: int) -> Scorer:
    scored = max(1, problem.outputs - 1)  # softmax depends only on the differences between scores
    plan, dtype = plan_along_outputs(split, scored * stack_size, TOGETHER), split.X.dtype
    examples = flat_examples(split, problem.outputs)
    if isinstance(split.X, SparseRows):
        examples = _in_parts(examples, split.X, plan)
    none = np.zeros(0, dtype)
    example = (np.zeros(0, np.int64), none, none, np.zeros(0))
    kernel = Kernel("score.build_score", (plan, problem.model, stack_size), (examples, with_loss), example)

    def for_stack(stack: Array) -> Callable[[range], Array]:
        flat = aligned_zeros((problem.features + 1) * plan.width, dtype)  # the bias is the last row
        used = flat.reshape(-1, plan.width)[:, : scored * stack_size]
        grid = used.reshape(-1, scored, stack_size, copy=False)[..., : len(stack)]
        stack = stack[:, 1:] - stack[:, :1] if problem.outputs > 1 else stack
        grid[:-1], grid[-1] = (part.T for part in weights_and_bias(stack, problem.features))

        def totals(rows: range) -> Array:
            sums, sheet = np.zeros(2 * stack_size), aligned_zeros(BLOCK * plan.width, dtype)
            kernel(np.arange(rows.start, rows.stop), flat, sheet, sums)
            return sums.reshape(2, -1)

        return totals

    return for_stack
