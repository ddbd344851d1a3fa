"""The figures of a comparison of methods."""

import statistics
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from sgdrun.figures.curves import draw_curves, named
from sgdrun.figures.lettering import wrapped
from sgdrun.figures.search import finals_figure
from sgdrun.figures.style import Plot, legend_below, line_style, log_scale, styled
from sgdrun.store.replicates import Replicates, differing_keys
from sgdrun.studies.comparison import Comparison, Method
from sgdrun.text import metric_text

SIZE = (8.6, 3.7)
TWO_PANELS_FROM = 6.0  # inches of width; a narrower figure has only the curves


def _draw_differences(axes: Axes, comparison: Comparison, labels: Sequence[str]) -> None:
    methods = comparison.methods
    factor = 100.0 if comparison.is_share and not comparison.by_speed else 1.0
    axes.axvline(1 if comparison.by_ratio else 0, color="#555555", linewidth=0.8)
    for index, method in enumerate(methods):
        if comparison.by_ratio:
            centre, low, high = comparison.ratio(method)
            arms = [[centre - low], [high - centre]]
        else:
            centre, margin = (factor * each for each in comparison.difference(method))
            arms = [[margin], [margin]]
        axes.errorbar(centre, index, xerr=arms, capsize=3, **line_style(index, linestyle=""))
    names = [wrapped(label, 1.5, 8) for label in labels]
    ticks = [f"{name}\n{comparison.verdict(method)}" for name, method in zip(names, methods, strict=True)]
    axes.set_yticks(range(len(methods)), ticks, fontsize=8)
    axes.set_ylim(len(methods) - 0.5, -0.5)
    if comparison.by_ratio:
        measure = "Ratio of final gaps"
        axes.set_xscale("log")
        log_scale(axes, "x", ticks=4)
    else:
        measure = "Difference in updates" if comparison.by_speed else "Final difference"
        measure += " (points)" if factor == 100 else ""
        axes.locator_params(axis="x", nbins=3)
    axes.set_xlabel(f"{measure},\nwith 95% interval")


@styled
def comparison_figure(
    comparison: Comparison, x: str, labels: Sequence[str], size: tuple[float, float] | None
) -> Plot:
    methods, yardstick = comparison.methods, comparison.yardstick
    winners = named(comparison.settings, labels)
    width, height = size or (SIZE[0], max(SIZE[1], 0.8 + 0.35 * len(methods)))
    figure = Plot(width, height)
    if width < TWO_PANELS_FROM:
        curves = figure.subplots()
    else:
        curves, differences = figure.subplots(1, 2, width_ratios=(5, 2.4))
        _draw_differences(differences, comparison, labels or [method.label for method in methods])
    optima = [] if yardstick.optimum is None else [yardstick.optimum] * len(methods)
    legend_below(figure, *draw_curves(curves, winners, yardstick.column, x, optima, width >= TWO_PANELS_FROM))
    return figure


@styled
def scaling_figure(comparison: Comparison) -> Plot:
    """The best alpha and the updates needed against B, beside what linear scaling would give."""
    methods = sorted(comparison.methods, key=lambda method: method.final.config["batch_size"])
    sizes = np.array([method.final.config["batch_size"] for method in methods])
    updates = np.array([statistics.median(comparison.costs(method, "updates")) for method in methods])
    target = metric_text(comparison.target, comparison.is_share)
    panels = [
        ("Best step size α", np.array([method.alpha for method in methods]), 1),
        (
            f"Updates to {comparison.yardstick.title} {target}",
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


def _best_at_each_alpha(method: Method, metric: str) -> list[Replicates]:
    worst_first = sorted(method.tried, key=lambda setting: setting.rank(metric), reverse=True)
    return list({setting.config["alpha"]: setting for setting in worst_first}.values())


def comparison_figures(
    comparison: Comparison, x: str, labels: Sequence[str] = (), size: tuple[float, float] | None = None
) -> Iterator[tuple[str, Plot]]:
    methods, yardstick = comparison.methods, comparison.yardstick
    yield "comparison", comparison_figure(comparison, x, labels, size)
    groups = [
        (label, _best_at_each_alpha(method, yardstick.column) if "alpha" in method.searched else [])
        for label, method in zip(labels or [method.label for method in methods], methods, strict=True)
    ]
    if any(group for _, group in groups):
        yield "search", finals_figure(groups, yardstick.column, optimum=yardstick.optimum)
    varied = set(differing_keys([method.final.config for method in methods]))
    if "batch_size" in varied and varied <= {"batch_size", "alpha", "epochs"}:
        yield "scaling", scaling_figure(comparison)
