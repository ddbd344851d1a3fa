"""The kernel that sums errors and losses, with another checkpoint in each lane."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sgdrun.data.rows import Array
from sgdrun.engines.compiled.arguments import Examples, Measures, Plan, Visits
from sgdrun.engines.compiled.kernels.compiler import from_source, inline
from sgdrun.engines.compiled.kernels.elementary import exp_of_negative, log_from_one
from sgdrun.engines.compiled.kernels.layouts import LAYOUTS, Batch
from sgdrun.engines.compiled.kernels.tiles import load, shape, store, zeros


@inline
def softmax_measures(sheet: Array, at: int, outputs: int, y: float, numbers: Any, zero: Any) -> Any:
    """The sheet holds the scores of classes 1 and up, less that of class 0."""
    lanes = shape(zero)[2]
    top, winner, own = zero, zero, zero
    for k in range(1, outputs):
        z = load(sheet, at + (k - 1) * lanes, zero)
        top, winner, own = np.maximum(top, z), np.where(z > top, k, winner), np.where(zero + k == y, z, own)
    total = exp_of_negative(-top)
    for k in range(outputs - 1):
        total += exp_of_negative(load(sheet, at + k * lanes, zero) - top)
    return winner != y, log_from_one(total) + (top - own)


def build_measures(form: Measures) -> Callable[..., Any]:
    """A function from one example's scores to its (error, loss)."""
    if not form.formula:
        return softmax_measures
    formula = from_source(form.formula)

    def of_amount(sheet: Array, at: int, outputs: int, y: float, numbers: Any, zero: Any) -> Any:
        loss, amount = formula(load(sheet, at, zero), zero + y, numbers)
        return (amount - y) * (amount - y), loss

    def of_two_classes(sheet: Array, at: int, outputs: int, y: float, numbers: Any, zero: Any) -> Any:
        z = load(sheet, at, zero)
        return (z > 0) != y, formula(z, 2 * (zero + y == 1) - 1, numbers)[0]

    def against_rest(sheet: Array, at: int, outputs: int, y: float, numbers: Any, zero: Any) -> Any:
        top, winner, loss = zero - np.inf, zero, zero
        for k in range(outputs):
            z = load(sheet, at + k * shape(zero)[2], zero)
            top, winner = np.maximum(top, z), np.where(z > top, k, winner)
            loss += formula(z, 2 * (zero + y == k) - 1, numbers)[0]
        return winner != y, loss

    return inline(against_rest if form.against_rest else of_two_classes if form.classifies else of_amount)


def build_score(plan: Plan, form: Measures) -> Callable[..., None]:
    layout, lanes, rows, columns, width = plan
    find_scores, measure, stack_size = LAYOUTS[layout][0], build_measures(form), form.stack_size
    classifies = form.classifies

    def score(
        examples: Examples,
        visits: Visits,
        numbers: Any,
        bounds: Array,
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
                part = Visits(starts, stops, visits.targets, visits.weights, visits.rows, visits.rates)
                find_scores(examples, Batch(part, first, last, sheet, width, tile, None), weights, True)
                starts = stops
            errors, losses = zero, zero  # in the run's dtype for one block, and in float64 across blocks
            for position in range(first, last):
                at, y = (position - first) * width, visits.targets[position]
                error, loss = measure(sheet, at, examples.outputs, y, numbers, zero)
                weight = zero + visits.weights[position] if len(visits.weights) else zero + 1
                errors += weight * error
                if y >= 0 or not classifies:  # a class that training never saw has no loss
                    losses += weight * loss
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
