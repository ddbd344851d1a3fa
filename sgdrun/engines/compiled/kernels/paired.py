"""Linear methods with one array of memory m, touching only the features of their examples: momentum, SAGA, SVRG.

Apart from the batch's gradient, an update multiplies every pair (w, m) by the same 2 × 2 matrix. So the pairs
are kept as (w, m) = mixture·(U, V), and only the mixture is multiplied; the gradient enters U and V through
its inverse. When that would cost too many digits, the mixture is folded into U and V. A bias is kept as it is.
"""

from collections.abc import Callable
from typing import Any

from sgdrun.data.rows import Array
from sgdrun.engines.compiled.arguments import Examples, PairedState, Plan, Residuals, Settings, Visits
from sgdrun.engines.compiled.kernels.compiler import inline
from sgdrun.engines.compiled.kernels.layouts import LAYOUTS, Batch, shrunk
from sgdrun.engines.compiled.kernels.residuals import add_to_bias, build_residuals, subtract_stored
from sgdrun.engines.compiled.kernels.tiles import load, shape, store, zeros


@inline
def mix(U: Array, V: Array, size: int, matrix: tuple[float, ...], threshold: float, like: Any) -> None:
    """(U, V) ← matrix·(U, V), and then threshold U."""
    a, b, c, d = matrix
    for at in range(0, size, shape(like)[2]):
        u, v = load(U, at, like), load(V, at, like)
        store(U, at, shrunk(a * u + b * v, threshold))
        store(V, at, c * u + d * v)


def build_paired(plan: Plan, form: Residuals, stores: bool) -> Callable[..., None]:
    layout, lanes, rows, columns, width = plan
    find_scores, add_examples = LAYOUTS[layout]
    find_residuals, together, native_lanes = build_residuals(form), form.together, form.native_lanes
    group_lanes = min(lanes, width)

    def advance(
        examples: Examples,
        settings: Settings,
        state: PairedState,
        sheet: Array,
        visits: Visits,
        table: Array,
        l1: float,
        refreshes: bool,
    ) -> None:
        U, V, stored, mixture = state
        batch_size, gamma, has_bias, bias_at, _ = settings
        a, b, c, d = mixture[0], mixture[1], mixture[2], mixture[3]
        tile, group = zeros(U, lanes, rows, columns), zeros(U, group_lanes, together, 1)
        native, least = zeros(U, native_lanes, 1, 1), 1e-4 if U.itemsize == 8 else 0.03

        for update in range(len(table) // 6):
            row = table[6 * update :]
            w_from_m, m_from_m, w_from_g, m_from_g = row[0], row[1], row[2], row[3]
            w_from_w, m_from_w = 1 + gamma * row[4], gamma * row[5]
            first = update * batch_size
            last = min(first + batch_size, len(visits.targets))
            batch = Batch(visits, first, last, sheet, width, tile, None)
            if b != 0:
                find_scores(examples, batch, V, False)
                for at in range(0, (last - first) * width, group_lanes):
                    store(sheet, at, b / a * load(sheet, at, group))
            find_scores(examples, batch, U, b != 0)
            find_residuals(examples, settings, batch, a, U[bias_at:], group)
            if stores:
                subtract_stored(batch, stored, refreshes, group)

            a, c = w_from_w * a + w_from_m * c, m_from_w * a + m_from_m * c
            b, d = w_from_w * b + w_from_m * d, m_from_w * b + m_from_m * d
            if not (0.05 < abs(a) < 20 and abs(a * d - b * c) > least * max(1.0, abs(a * d), abs(b * c))):
                mix(U, V, bias_at, (a, b, c, d), 0.0, native)
                a, b, c, d = 1.0, 0.0, 0.0, 1.0

            share = 1 / ((last - first) * (a * d - b * c))
            into_u, into_v = share * (d * w_from_g - b * m_from_g), share * (a * m_from_g - c * w_from_g)
            if into_u != 0:
                add_examples(examples, batch, U, into_u)
            if into_v != 0:
                add_examples(examples, batch, V, into_v)
            if has_bias:
                mix(U[bias_at:], V[bias_at:], width, (1.0, w_from_m, 0.0, m_from_m), 0.0, group)
                add_to_bias(batch, U[bias_at:], w_from_g / (last - first), group)
                add_to_bias(batch, V[bias_at:], m_from_g / (last - first), group)
            if l1 * w_from_g != 0:
                mix(U, V, bias_at, (a, b, c, d), -l1 * w_from_g, native)
                a, b, c, d = 1.0, 0.0, 0.0, 1.0

        mixture[0], mixture[1], mixture[2], mixture[3] = a, b, c, d

    return advance
