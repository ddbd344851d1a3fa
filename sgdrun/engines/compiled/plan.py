"""Choosing a layout and a tile that fit the problem and the CPU, and arrays in that layout."""

import math
from collections.abc import Callable

import numpy as np

from sgdrun.data.room import allocate, mapped, spans
from sgdrun.data.rows import Array, Rows, SparseRows, Split
from sgdrun.engines.compiled.arguments import PACE_UNIT, Examples, Plan, Visits
from sgdrun.engines.compiled.machine_code import cpu
from sgdrun.methods.samplers import Order

AHEAD_BYTES = 6000  # of dense examples: the shorter they are, the more must be on their way
CACHED_BYTES = 40_000
TOGETHER = 4  # examples in a dense tile, and in a group of residuals


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def native_lanes(dtype: np.dtype) -> int:
    features = cpu()[1]
    return (64 if "+avx512f" in features else 32 if "+avx" in features else 16) // dtype.itemsize


def _accumulators() -> int:
    """How many registers a tile may fill. AVX-512 and Arm have 32, older x86 has 16."""
    return 12 if "+sse2" in cpu()[1] and "+avx512f" not in cpu()[1] else 20


def _even_share(count: int, most: int) -> int:
    """The size of the fewest equal groups of at most `most` that cover `count`."""
    return math.ceil(count / math.ceil(count / most))


def plan_along_outputs(examples: Split, outputs: int, together: int) -> Plan:
    lanes = min(native_lanes(examples.X.dtype), 1 << (outputs - 1).bit_length())
    registers = math.ceil(outputs / lanes)
    if isinstance(examples.X, SparseRows):
        columns = _even_share(registers, _accumulators() // 2)
        layout, rows = "sparse", {1: 8 if lanes > 4 else 4, 2: 4, 3: 2, 4: 2}.get(columns, 1)
        rows = min(rows, examples.X.bundle_size)
    else:
        layout, rows = "wide", together
        columns = _even_share(registers, _accumulators() // max(rows, 2))
    return Plan(layout, lanes, rows, columns, round_up(registers, columns) * lanes)


def plan_training(examples: Split, outputs: int, together: int) -> Plan:
    wide = plan_along_outputs(examples, outputs, together)
    lanes, features = native_lanes(examples.X.dtype), examples.X.shape[1]
    columns = _even_share(outputs, _accumulators() // max(together, 2))
    padded = round_up(outputs, columns)
    # Instructions per example. The long layout pays to sum the lanes of each score.
    long_cost = padded * (math.ceil(features / lanes) + 4)
    wide_cost = features * max(wide.width // wide.lanes, 2)
    if together > 1 and padded * features * examples.X.dtype.itemsize > CACHED_BYTES:
        long_cost = long_cost * 3 // 2  # it reads all weights again for each tile of examples
    if wide.layout == "sparse" or wide_cost < long_cost:
        return wide
    group_lanes = min(lanes, 1 << (padded - 1).bit_length())
    return Plan("long", lanes, together, columns, round_up(padded, group_lanes))


def flat_examples(X: Rows, outputs: int, plan: Plan) -> Examples:
    bundles, values = (X.bundles, X.levels) if isinstance(X, SparseRows) else (np.zeros(0), X.reshape(-1))
    ahead = min(max(AHEAD_BYTES // (X.shape[1] * X.dtype.itemsize), plan.rows, 2), 64)
    passes = 2 * math.ceil(outputs / plan.columns)  # over an example, in the two products together
    return Examples(bundles, values, X.shape[1], outputs, ahead, math.ceil(plan.lanes * PACE_UNIT / passes))


def counting(count: int) -> Array:
    numbers = allocate(count, np.int64)
    for span in spans(count):
        numbers[span] = np.arange(span.start, span.stop)
    return numbers


def all_visits(
    examples: Split, weights: Array | None, as_targets: Callable[[Array], Array] = np.asarray
) -> Visits:
    """To each example, in stored order."""
    X, none, no_rows = examples.X, np.zeros(0, examples.X.dtype), np.zeros(0, np.int64)
    starts, stops = (
        (X.starts[:-1], X.starts[1:]) if isinstance(X, SparseRows) else (counting(len(X)), no_rows)
    )
    targets = mapped(lambda y: as_targets(y).astype(X.dtype, copy=False), examples.y)
    weights = none if weights is None else mapped(lambda some: some.astype(X.dtype, copy=False), weights)
    return Visits(starts, stops, targets, weights, no_rows, none)


def visits_in(order: Order, stored: Visits, room: Visits) -> Visits:
    """Written into `room`: fresh memory would cost more than the looking up, and so would `take`'s default mode."""
    if isinstance(order, range):
        return stored

    def looked_up(name: str) -> Array:
        values = getattr(stored, name)
        if not len(values):
            return values
        if name == "rows" or (name == "starts" and not len(stored.stops)):  # these count from 0
            return order
        return values.take(order, out=getattr(room, name), mode="clip")

    return Visits(*map(looked_up, Visits._fields))
