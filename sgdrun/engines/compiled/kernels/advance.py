"""The compiled training loop.

Plain SGD on small batches is *lazy*: it keeps W = scale·V, so that weight decay is one multiplication and an
update touches only the features of its examples. Otherwise the gradient is summed in an array of its own
and the step rule visits every weight.

To average, the sum of the iterates so far is kept as count·V − lag, where `count` sums the scales. Whatever
is added to V is added, times count, to lag.

A batch that is much work comes in two halves, each with a gradient of its own, so that two threads can take
one each. They then share the step rule's work too.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sgdrun.data.rows import Array
from sgdrun.engines.compiled.arguments import Examples, Method, Plan, Settings, State, Visits
from sgdrun.engines.compiled.kernels import elementary  # noqa: F401 (defines np.exp on tiles)
from sgdrun.engines.compiled.kernels.compiler import inline
from sgdrun.engines.compiled.kernels.layouts import LAYOUTS, Batch
from sgdrun.engines.compiled.kernels.meeting import meet
from sgdrun.engines.compiled.kernels.tiles import (
    lane_numbers,
    load,
    max_lanes,
    pick,
    row_numbers,
    shape,
    store,
    sum_lanes,
    zeros,
)
from sgdrun.methods.step_rules import Step, Update
from sgdrun.objectives.loss import LOSSES

SMALLEST_SCALE = 0.05  # below it, count·V − lag would lose digits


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
        power = np.exp(load(sheet, at + k, group) - top)
        store(sheet, at + k, power)
        total += power
    share = 1 / sum_lanes(total)
    for k in range(0, width, lanes):
        store(sheet, at + k, load(sheet, at + k, group) * share - (lane + k == y))


@inline
def add_to_bias(batch: Batch, bias: Array, factor: float, group: Any) -> None:
    for k in range(0, batch.width, shape(group)[2]):
        total = load(batch.sheet, k, group)
        for slot in range(1, batch.last - batch.first):
            total += load(batch.sheet, slot * batch.width + k, group)
        store(bias, k, load(bias, k, group) + factor * total)


def _logistic(z: Any, y: Any) -> Any:
    return 1 / (1 + np.exp(-z)) - y


def _squared(z: Any, y: Any) -> Any:
    return 2 * (z - y)


def build_residuals(model: str) -> Callable[..., None]:
    is_softmax, residual = (
        model == "softmax",
        inline(_logistic if LOSSES[model].task.classifies else _squared),
    )

    @inline
    def find_residuals(examples: Examples, batch: Batch, scale: float, bias: Array, group: Any) -> None:
        """Turn the sheet's scores into residuals, for a group of examples at a time."""
        visits, first, last, sheet, width, _ = batch
        (together, _, lanes), down = shape(group), row_numbers(group)
        for position in range(first, last, together):
            y = pick(visits.targets, np.minimum(position + down, last - 1))
            at = (position - first + down) * width
            for k in range(0, width, lanes):
                z = scale * load(sheet, at + k, group) + load(bias, k, group)
                store(sheet, at + k, z if is_softmax else residual(z, y))
            if is_softmax:
                softmax_residual(sheet, at, width, examples.outputs, y, group)
            if position + together > last:
                for k in range(0, width, lanes):
                    store(sheet, at + k, np.where(position + down < last, load(sheet, at + k, group), 0))

    return find_residuals


def build_step(rule: Update, memory: int, halves: int, averages: bool) -> Callable[..., None]:
    inline(rule)

    @inline
    def take_step(
        state: State, settings: Settings, places: range, step: Step, count: float, zero: Any
    ) -> None:
        """Apply the step rule to the registers at these places, and clear their gradient."""
        weights, gradients, m, v, lag, _, _ = state
        for at in places:
            w = load(weights, at, zero)
            g = (settings.gamma if at < settings.bias_at else 0.0) * w
            for half in range(halves):
                g += load(gradients, half * len(weights) + at, zero)
                store(gradients, half * len(weights) + at, zero)
            new_w, new_m, new_v = rule(w, g, load(m, at, zero), load(v, at, zero), step)
            store(weights, at, new_w)
            if memory > 0:
                store(m, at, new_m)
            if memory > 1:
                store(v, at, new_v)
            if averages:
                store(lag, at, load(lag, at, zero) + count * (new_w - w))

    return take_step


def build_advance(plan: Plan, method: Method, model: str, rule: Update) -> Callable[..., None]:
    layout, lanes, rows, columns, width = plan
    native_lanes, together, halves, memory, lazy, averages = method
    find_scores, add_examples = LAYOUTS[layout]
    find_residuals, take_step = build_residuals(model), build_step(rule, memory, halves, averages)
    group_lanes = min(lanes, width)

    def advance(
        examples: Examples,
        state: State,
        settings: Settings,
        visits: Visits,
        alphas: Array,
        done: int,
        thread: int,
        threads: int,
        signals: Array,
    ) -> None:
        weights, gradients, _, _, lag, sheets, scale_and_count = state
        batch_size, block, gamma, has_bias, bias_at, step = settings
        scale, count = scale_and_count[0], scale_and_count[1]
        tile, group = zeros(weights, lanes, rows, columns), zeros(weights, group_lanes, together, 1)
        native, sheet = zeros(weights, native_lanes, 1, 1), sheets[thread * len(sheets) // 2 :]
        share = -(-len(weights) // (threads * native_lanes)) * native_lanes
        places = range(thread * share, min((thread + 1) * share, len(weights)), native_lanes)

        for update, alpha in enumerate(alphas):
            begin = update * batch_size
            size = min(batch_size, len(visits.targets) - begin)
            for half in range(halves):
                if halves == 2 and half % threads != thread:
                    continue
                first, end = begin + half * size // halves, begin + (half + 1) * size // halves
                while first < end:
                    batch = Batch(visits, first, min(first + block, end), sheet, width, tile)
                    find_scores(examples, batch, weights, False)
                    find_residuals(examples, batch, scale, weights[bias_at:], group)
                    if lazy:
                        scale *= 1 - alpha * gamma
                        if not SMALLEST_SCALE < abs(scale) < 1 / SMALLEST_SCALE:
                            for at in range(0, bias_at, native_lanes):
                                if averages:
                                    store(lag, at, load(lag, at, native) - count * load(weights, at, native))
                                store(weights, at, scale * load(weights, at, native))
                            scale, count = 1.0, 0.0
                    target = weights if lazy else gradients[half * len(weights) :]
                    factor = (-alpha if lazy else 1.0) / size
                    add_examples(examples, batch, target, factor / scale)
                    if has_bias:
                        add_to_bias(batch, target[bias_at:], factor, group)
                    if lazy and averages:
                        add_examples(examples, batch, lag, count * factor / scale)
                        add_to_bias(batch, lag[bias_at:], update * factor * has_bias, group)
                    first = batch.last

            if not lazy:
                meet(signals, thread, threads, 2 * update + 1)
                now = Step(alpha, done + update + 1.0, step.beta, step.beta2, step.epsilon)
                take_step(state, settings, places, now, count, native)
                meet(signals, thread, threads, 2 * update + 2)
            count += scale

        if thread == 0:
            scale_and_count[0], scale_and_count[1] = scale, count

    return advance
