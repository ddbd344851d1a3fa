"""The figures of a comparison of methods."""

import statistics
from collections.abc import Iterator

import numpy as np

from sgdrun.figures.curves import add_legend, draw_curves
from sgdrun.figures.search import alpha_lines
from sgdrun.figures.style import Plot, legend_below, line_style, log_scale, metric_axis, styled
from sgdrun.objectives.metrics import METRICS
from sgdrun.store.replicates import differing_keys
from sgdrun.studies.compare import Comparison
from sgdrun.text import metric_text


@styled
def comparison_figure(comparison: Comparison) -> Plot:
    methods, figure = comparison.methods, Plot(8.6, 3.7)
    curves, differences = figure.subplots(1, 2, width_ratios=(5, 2.4))
    finals = [method.final for method in methods]
    lines = draw_curves(curves, finals, comparison.metric, "epochs")
    add_legend(figure, lines, finals, [f"{method.label}, α = {method.alpha:g}" for method in methods])
    factor = 1.0 if comparison.by_speed else metric_axis(finals[0], comparison.metric)[1]
    measure = (
        "Difference in updates" if comparison.by_speed else "Final difference" + " (points)" * (factor == 100)
    )
    differences.axvline(0, color="#555555", linewidth=0.8)
    for index, method in enumerate(methods):
        mean, margin = comparison.difference(method)
        differences.errorbar(
            factor * mean, index, xerr=factor * margin, capsize=3, **line_style(index, linestyle="")
        )
    differences.set_yticks(
        range(len(methods)),
        [f"{method.label}\n{comparison.verdict(method)}" for method in methods],
        fontsize=8,
    )
    differences.set(
        ylim=(len(methods) - 0.5, -0.5),
        xlabel=f"{measure},\nwith 95% interval",
    )
    differences.locator_params(axis="x", nbins=3)
    return figure


@styled
def scaling_figure(comparison: Comparison) -> Plot:
    """The best alpha and the updates needed against B, beside what linear scaling would give."""
    methods = sorted(comparison.methods, key=lambda method: method.final.config["batch_size"])
    sizes = np.array([method.final.config["batch_size"] for method in methods])
    updates = np.array([statistics.median(comparison.costs(method, "updates")) for method in methods])
    target = metric_text(comparison.target, methods[0].final.is_share(comparison.metric))
    panels = [
        ("Best step size α", np.array([method.alpha for method in methods]), 1),
        (
            f"Updates to {METRICS[comparison.metric].title} {target}",
            np.where(np.isfinite(updates) & (updates > 0), updates, np.nan),
            -1,
        ),
    ]
    figure = Plot(7.6, 3.1)
    for axes, (title, values, power) in zip(figure.subplots(1, 2), panels, strict=True):
        first = int(np.argmax(np.isfinite(values)))
        handles = axes.plot(sizes, values, **line_style(0))
        handles += axes.plot(
            sizes, values[first] * (sizes / sizes[first]) ** float(power), **line_style(3, marker="")
        )
        axes.set(xlabel="Batch size B", ylabel=title)
        log_scale(axes, "x")
        if np.isfinite(values).any():
            log_scale(axes, "y")
    legend_below(figure, list(handles), ["measured", "linear scaling from the smallest batch"])
    return figure


def comparison_figures(comparison: Comparison) -> Iterator[tuple[str, Plot]]:
    yield "comparison", comparison_figure(comparison)
    searched = [(method.label, list(method.tried.values())) for method in comparison.methods]
    yield "search", alpha_lines(searched, comparison.metric)
    varied = set(differing_keys([method.final.config for method in comparison.methods]))
    if "batch_size" in varied and varied <= {"batch_size", "alpha", "epochs"}:
        yield "scaling", scaling_figure(comparison)
