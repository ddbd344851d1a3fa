"""Between the two products: from a batch's scores on the sheet to its residuals."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sgdrun.data.rows import LINE_BYTES, Array
from sgdrun.engines.compiled.arguments import Examples, Residuals, Settings
from sgdrun.engines.compiled.kernels.compiler import from_source, inline
from sgdrun.engines.compiled.kernels.elementary import exp_of_negative
from sgdrun.engines.compiled.kernels.layouts import AHEAD, Batch
from sgdrun.engines.compiled.kernels.tiles import (
    lane_numbers,
    load,
    max_lanes,
    pick,
    prefetch,
    row_numbers,
    shape,
    store,
    sum_lanes,
)


@inline
def softmax_residual(sheet: Array, at: Any, width: int, outputs: int, y: Any, group: Any) -> None:
    """Turn the `width` scores at each index into softmax(scores) − one-hot(y)."""
    lanes, lane = shape(group)[2], lane_numbers(group)
    highest = group - np.inf
    for k in range(0, width, lanes):
        z = np.where(lane < outputs - k, load(sheet, at + k, group), -np.inf)
        store(sheet, at + k, z)
        highest = np.maximum(z, highest)
    top, total = max_lanes(highest), -group
    for k in range(0, width, lanes):
        power = exp_of_negative(load(sheet, at + k, group) - top)
        store(sheet, at + k, power)
        total += power
    share = 1 / sum_lanes(total)
    for k in range(0, width, lanes):
        store(sheet, at + k, load(sheet, at + k, group) * share - (lane + k == y))


def build_residuals(form: Residuals) -> Callable[..., None]:
    is_softmax, against_rest, weighted = not form.slope, form.against_rest, form.weighted
    slope = from_source(form.slope) if form.slope else None

    @inline
    def find_residuals(
        examples: Examples, settings: Settings, batch: Batch, scale: float, bias: Array, group: Any
    ) -> None:
        """The scores are scale·sheet + bias. A group of examples is taken at a time."""
        visits, first, last, sheet, width, _, _ = batch
        (together, _, lanes), down = shape(group), row_numbers(group)
        for position in range(first, last, together):
            places = np.minimum(position + down, last - 1)
            y, at = pick(visits.targets, places), (position - first + down) * width
            for k in range(0, width, lanes):
                z = scale * load(sheet, at + k, group) + load(bias, k, group)
                if is_softmax:
                    store(sheet, at + k, z)
                elif against_rest:
                    output = lane_numbers(group) + k
                    residual = slope(z, 2 * (output == y) - 1, settings.loss_numbers)  # type: ignore[misc]
                    store(sheet, at + k, np.where(output < examples.outputs, residual, group))
                else:
                    store(sheet, at + k, slope(z, y, settings.loss_numbers))  # type: ignore[misc]
            if is_softmax:
                softmax_residual(sheet, at, width, examples.outputs, y, group)
            if weighted:
                for k in range(0, width, lanes):
                    store(sheet, at + k, pick(visits.weights, places) * load(sheet, at + k, group))
            if position + together > last:
                for k in range(0, width, lanes):
                    store(sheet, at + k, np.where(position + down < last, load(sheet, at + k, group), 0))

    return find_residuals


@inline
def subtract_stored(batch: Batch, stored: Array, refreshes: bool, like: Any) -> None:
    """Leave on the sheet how far each stored residual moves: all the way to the new one, or by its rate."""
    visits, first, last, sheet, width, _, _ = batch
    for position in range(first, last):
        coming = visits.rows[np.uint64(min(position + AHEAD, len(visits.rows) - 1))] * width
        for k in range(0, width, LINE_BYTES // stored.itemsize):
            prefetch(stored, coming + k)
        at, row = (position - first) * width, visits.rows[np.uint64(position)] * width
        rate = visits.rates[np.uint64(position)] if len(visits.rates) else 1.0
        for k in range(0, width, shape(like)[2]):
            old = load(stored, row + k, like)
            change = rate * (load(sheet, at + k, like) - old)
            store(sheet, at + k, change)
            if refreshes:
                store(stored, row + k, old + change)


@inline
def add_to_bias(batch: Batch, bias: Array, factor: float, group: Any) -> None:
    for k in range(0, batch.width, shape(group)[2]):
        total = load(batch.sheet, k, group)
        for slot in range(1, batch.last - batch.first):
            total += load(batch.sheet, slot * batch.width + k, group)
        store(bias, k, load(bias, k, group) + factor * total)
