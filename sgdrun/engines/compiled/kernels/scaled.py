"""Plain SGD that touches only the features of its examples, and MISO.

The weights are kept as W = scale·V, so that the penalty's decay is one multiplication.

To average, the sum of the iterates so far is kept as count·V − lag, where `count` sums the scales. Whatever
is added to V is added, times count, to lag.
"""

from collections.abc import Callable
from typing import Any

from sgdrun.data.rows import Array
from sgdrun.engines.compiled.arguments import Examples, Plan, Residuals, ScaledState, Settings, Visits
from sgdrun.engines.compiled.kernels.layouts import LAYOUTS, Batch
from sgdrun.engines.compiled.kernels.residuals import add_to_bias, build_residuals, subtract_stored
from sgdrun.engines.compiled.kernels.tiles import load, store, zeros

SMALLEST_SCALE = 0.05  # below it, count·V − lag would lose digits


def build_scaled(
    plan: Plan, form: Residuals, averages: bool, stores: bool, shrinks: bool
) -> Callable[..., None]:
    layout, lanes, rows, columns, width = plan
    find_scores, add_examples = LAYOUTS[layout]
    find_residuals, together, native_lanes = build_residuals(form), form.together, form.native_lanes
    group_lanes = min(lanes, width)

    def advance(
        examples: Examples,
        settings: Settings,
        state: ScaledState,
        sheet: Array,
        visits: Visits,
        alphas: Array,
    ) -> None:
        weights, lag, stored, scalars = state
        batch_size, gamma, has_bias, bias_at, _ = settings
        scale, count, bias = scalars[0], scalars[1], weights[bias_at:]
        threshold: Any = scalars[2] if shrinks else None
        tile, group = zeros(weights, lanes, rows, columns), zeros(weights, group_lanes, together, 1)
        native = zeros(weights, native_lanes, 1, 1)

        for update, alpha in enumerate(alphas):
            first = update * batch_size
            last = min(first + batch_size, len(visits.targets))
            batch = Batch(visits, first, last, sheet, width, tile, threshold)
            find_scores(examples, batch, weights, False)
            find_residuals(examples, settings, batch, scale, bias, group)
            if stores:
                subtract_stored(batch, stored, True, group)

            scale *= 1 - alpha * gamma
            if not SMALLEST_SCALE < abs(scale) < 1 / SMALLEST_SCALE:
                for at in range(0, bias_at, native_lanes):
                    if averages:
                        store(lag, at, load(lag, at, native) - count * load(weights, at, native))
                    store(weights, at, scale * load(weights, at, native))
                scale, count = 1.0, 0.0

            factor = -alpha / (last - first)
            add_examples(examples, batch, weights, factor / scale)
            if has_bias:
                add_to_bias(batch, bias, factor * scalars[3], group)
            if averages:
                add_examples(examples, batch, lag, count * factor / scale)
                add_to_bias(batch, lag[bias_at:], update * factor * has_bias, group)
                count += scale

        scalars[0], scalars[1] = scale, count

    return advance
