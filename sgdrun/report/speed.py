"""The report's numbers and verdicts on running time. No ratio is ever drawn from an unreliable timing."""

import math
from typing import Any

import numpy as np

from sgdrun.data.rows import LINE_BYTES
from sgdrun.store.run import Run
from sgdrun.studies.bench import ENGINES, Timings
from sgdrun.studies.evidence import verdict_on
from sgdrun.studies.probes import LAYOUTS, ORDERS, OVERHEAD, PRODUCT, READS, layout_name
from sgdrun.studies.stopwatch import REPEATS, Timing
from sgdrun.text import number


def ratio(first: Timing, second: Timing) -> dict[str, Any]:
    """Whether the first's time per example is lower, higher, unclear or unreliable; and by what factor."""
    if not (first.reliable and second.reliable):
        return {"verdict": "unreliable", "times": None}
    means = [timing.mean / timing.examples for timing in (first, second)]
    noise = math.hypot(*(timing.spread / timing.examples for timing in (first, second)))
    times = max(means) / min(means)
    return {
        "verdict": verdict_on(means[0] - means[1], noise),
        "times": number(times, 3 if times < 1.1 else 2),
    }


def _microseconds(timing: Timing, factor: float = 1) -> str:
    return timing.marked(number(factor * timing.per_example, 3))


def _runs(timings: Timings) -> dict[str, Any]:
    by_engine = {engine: [timing for timing in timings.runs if timing.engine == engine] for engine in ENGINES}
    results: dict[str, Any] = {
        "rows": [
            [t.marked(f"{number(t.mean, 3)} ± {t.spread:.2g}{' *' if t.epochs_timed else ''}") for t in pair]
            for pair in zip(*by_engine.values(), strict=True)
        ],
        "epochs_timed": sorted({timing.epochs_timed for timing in timings.runs if timing.epochs_timed}),
    }
    for engine, (one, two, three, four) in by_engine.items():
        results[engine] = {
            "overall": ratio(four, one),
            "batching": ratio(four, two),
            "order": ratio(four, three),
        }
    _, two, three, four = by_engine["numpy"]
    are_sound = two.reliable and three.reliable and four.reliable
    return results | {"batching_gains_more": are_sound and two.mean > three.mean}


def _causes(timings: Timings) -> dict[str, Any]:
    probes = {(timing.name, timing.batch_size): timing for timing in timings.probes}
    sizes = sorted({size for _, size in probes})
    B, (stored, at_random) = sizes[-1], ORDERS
    overhead, whole = probes[OVERHEAD, 1], probes[layout_name("rows", stored), 1]
    near, in_order, scattered = (probes[name, 1] for name in READS)

    def update(layout: str, order: str) -> Timing:
        return probes[layout_name(layout, order), B]

    return {
        "sizes": sizes,
        "parts": [
            [_microseconds(probes[name, size]) for size in sizes]
            for name in (layout_name("rows", stored), OVERHEAD, PRODUCT)
        ],
        "reads": [_microseconds(timing, 1000) for timing in (near, in_order, scattered)],
        "layouts": [
            [_microseconds(probes[layout_name(layout, order), size]) for size in sizes for order in ORDERS]
            for layout in LAYOUTS
        ],
        "overhead_share": (
            f"{min(1, overhead.per_example / whole.per_example):.0%}"
            if overhead.reliable and whole.reliable
            else None
        ),
        "product": ratio(probes[PRODUCT, B], probes[PRODUCT, 1]),
        "lines": ratio(near, in_order),
        "prefetch": ratio(in_order, scattered),
        "order_in_columns": ratio(update("columns", stored), update("columns", at_random)),
        "order_in_rows": ratio(update("rows", stored), update("rows", at_random)),
    }


def speed_results(timings: Timings, run: Run) -> dict[str, Any]:
    per_line = LINE_BYTES // np.dtype(run.config["dtype"]).itemsize
    return {
        "repeats": REPEATS,
        "disturbed": timings.disturbed,
        "machine": timings.machine,
        "dtype": run.config["dtype"],
        "per_line": per_line,
        "lines_per_row": math.ceil(run.record.features / per_line),
        "accesses": timings.access_rows(),
        **_runs(timings),
        **_causes(timings),
    }
