"""Any step rule: the batch's gradient is summed in an array of its own, and then the rule visits every weight.

A batch that is much work comes in two halves, each with a gradient of its own, so that two threads can take
one each. They then share the rule's work too. On a small batch, their meetings cost what the second thread gains.

`table` has a row for each update: the factor on its gradient, its threshold, and the rule's numbers.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from sgdrun.data.rows import Array
from sgdrun.engines.compiled.arguments import Examples, Plan, Residuals, RuleForm, RuleState, Settings, Visits
from sgdrun.engines.compiled.kernels.compiler import from_source, inline
from sgdrun.engines.compiled.kernels.layouts import LAYOUTS, Batch, shrunk
from sgdrun.engines.compiled.kernels.meeting import meet
from sgdrun.engines.compiled.kernels.residuals import add_to_bias, build_residuals
from sgdrun.engines.compiled.kernels.tiles import load, store, zeros


def build_step(form: RuleForm) -> Callable[..., None]:
    source, count, changes_m, changes_v, guards_padding, shrinks, averages, halves = form
    rule = from_source(source)

    @inline
    def take_step(
        settings: Settings, state: RuleState, places: range, row: Array, update: int, zero: Any
    ) -> None:
        """Apply the rule to the registers at these places, and clear their gradient."""
        weights, gradients, m, v, lag, is_real = state
        decay, threshold, numbers = row[0] * settings.gamma, row[1], to_fixed_tuple(row[2:], count)
        for at in places:
            w, is_weight = load(weights, at, zero), at < settings.bias_at
            g = (decay if is_weight else 0.0) * w
            for half in range(halves):
                g += load(gradients, half * len(weights) + at, zero)
                store(gradients, half * len(weights) + at, zero)
            new_w, _, new_m, new_v = rule(w, g, load(m, at, zero), load(v, at, zero), numbers)
            if guards_padding:
                new_w = np.where(load(is_real, at, zero), new_w, zero)
            if shrinks:
                new_w = shrunk(new_w, threshold if is_weight else 0.0)
            store(weights, at, new_w)
            if changes_m:
                store(m, at, new_m)
            if changes_v:
                store(v, at, new_v)
            if averages:
                store(lag, at, load(lag, at, zero) + update * (new_w - w))

    return take_step


def build_rule(plan: Plan, form: Residuals, rule: RuleForm) -> Callable[..., None]:
    layout, lanes, rows, columns, width = plan
    find_scores, add_examples = LAYOUTS[layout]
    find_residuals, together, native_lanes = build_residuals(form), form.together, form.native_lanes
    take_step, halves, row_size, group_lanes = (
        build_step(rule),
        rule.halves,
        2 + rule.numbers,
        min(lanes, width),
    )

    def advance(
        examples: Examples,
        settings: Settings,
        state: RuleState,
        sheets: Array,
        block: int,
        visits: Visits,
        table: Array,
        thread: int,
        threads: int,
        signals: Array,
    ) -> None:
        weights, (batch_size, _, has_bias, bias_at, _) = state.weights, settings
        tile, group = zeros(weights, lanes, rows, columns), zeros(weights, group_lanes, together, 1)
        native, sheet = zeros(weights, native_lanes, 1, 1), sheets[thread * len(sheets) // 2 :]
        share = -(-len(weights) // (threads * native_lanes)) * native_lanes
        places = range(thread * share, min((thread + 1) * share, len(weights)), native_lanes)

        for update in range(len(table) // row_size):
            row, begin = table[update * row_size :], update * batch_size
            size = min(batch_size, len(visits.targets) - begin)
            for half in range(thread, halves, threads):
                gradient = state.gradients[half * len(weights) :]
                end = begin + (half + 1) * size // halves
                for first in range(begin + half * size // halves, end, block):
                    batch = Batch(visits, first, min(first + block, end), sheet, width, tile, None)
                    find_scores(examples, batch, weights, False)
                    find_residuals(examples, settings, batch, 1.0, weights[bias_at:], group)
                    add_examples(examples, batch, gradient, row[0] / size)
                    if has_bias:
                        add_to_bias(batch, gradient[bias_at:], row[0] / size, group)
            meet(signals, thread, threads, 2 * update + 1)
            take_step(settings, state, places, row, update, native)
            meet(signals, thread, threads, 2 * update + 2)

    return advance
