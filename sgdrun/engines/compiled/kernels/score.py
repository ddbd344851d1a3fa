"""The kernel that sums errors and losses, with another checkpoint in each lane."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sgdrun.data.rows import Array
from sgdrun.engines.compiled.arguments import Examples, Plan, Visits
from sgdrun.engines.compiled.kernels import elementary  # noqa: F401 (defines np.exp on tiles)
from sgdrun.engines.compiled.kernels.compiler import inline
from sgdrun.engines.compiled.kernels.layouts import LAYOUTS, Batch
from sgdrun.engines.compiled.kernels.tiles import load, shape, store, zeros


@inline
def softmax_error_and_loss(sheet: Array, at: int, outputs: int, y: float, with_loss: bool, zero: Any) -> Any:
    """The sheet holds the scores of classes 1 and up, less that of class 0."""
    lanes = shape(zero)[2]
    top, winner, own = zero, zero, zero
    for k in range(1, outputs):
        z = load(sheet, at + (k - 1) * lanes, zero)
        top, winner, own = np.maximum(top, z), np.where(z > top, k, winner), np.where(zero + k == y, z, own)
    if not with_loss:
        return winner != y, zero
    total = np.exp(-top)
    for k in range(outputs - 1):
        total += np.exp(load(sheet, at + k * lanes, zero) - top)
    return winner != y, np.log(total) + (top - own)


def _wrong(z: Any, y: Any) -> Any:
    return (z > 0) != y


def _logistic(z: Any, y: Any) -> Any:
    return np.maximum((1 - 2 * y) * z, 0) + np.log1p(np.exp(0 - np.abs(z)))


def _squared(z: Any, y: Any) -> Any:
    return (z - y) * (z - y)


def build_score(plan: Plan, model: str, stack_size: int) -> Callable[..., None]:
    layout, lanes, rows, columns, width = plan
    find_scores = LAYOUTS[layout][0]
    is_softmax, error_of, loss_of = (
        model == "softmax",
        inline(_wrong if model == "logistic" else _squared),
        inline(_logistic if model == "logistic" else _squared),
    )

    def score(
        examples: Examples,
        visits: Visits,
        bounds: Array,
        with_loss: bool,
        begin: int,
        end: int,
        weights: Array,
        sheet: Array,
        totals: Array,
    ) -> None:
        tile, zero = zeros(weights, lanes, rows, columns), zeros(weights, stack_size, 1, 1)
        block, count = len(sheet) // width, len(visits.targets)
        for first in range(begin, end, block):
            last = min(first + block, end)
            for at in range(0, len(sheet), width):
                for k in range(0, width, lanes):
                    store(sheet, at + k, load(weights, len(weights) - width + k, tile))  # the bias
            starts = visits.starts
            for at in range(0, len(bounds) + 1, count):
                stops = bounds[at : at + count] if at < len(bounds) else visits.stops
                part = Visits(starts, stops, visits.targets)
                find_scores(examples, Batch(part, first, last, sheet, width, tile), weights, True)
                starts = stops
            errors, losses = zero, zero  # in the run's dtype for one block, and in float64 across blocks
            for position in range(first, last):
                at, y = (position - first) * width, visits.targets[position]
                if is_softmax:
                    error, loss = softmax_error_and_loss(sheet, at, examples.outputs, y, with_loss, zero)
                else:
                    error, loss = error_of(load(sheet, at, zero), y), loss_of(load(sheet, at, zero), y)
                errors, losses = errors + error, losses + loss
            store(sheet, 0, errors)
            store(sheet, stack_size, losses)
            for k in range(2 * stack_size):
                totals[k] += sheet[k]

    return score


def build_cut() -> Callable[..., None]:
    def cut(starts: Array, bundles: Array, part_size: int, bounds: Array) -> None:
        """Find the bundle in which each sparse example reaches each multiple of `part_size` features."""
        count = len(starts) - 1
        for example in range(count):
            at = starts[example]
            for part in range(len(bounds) // count):
                while at < starts[example + 1] and bundles[at].columns[-1] < (part + 1) * part_size:
                    at += 1
                bounds[part * count + example] = at

    return cut
