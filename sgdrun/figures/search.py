"""Final results against the settings that a sweep varied."""

from collections import defaultdict
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullFormatter

from sgdrun.figures.style import Plot, legend_below, line_style, log_scale, metric_axis, styled
from sgdrun.store.replicates import Replicates, describe, differing_keys
from sgdrun.text import number

MAX_PANELS = 12


def grouped_apart_from(settings: Sequence[Replicates], *keys: str) -> dict[str, list[Replicates]]:
    """Settings that differ only in these keys, under a label that says how the groups differ."""
    others = [key for key in differing_keys([setting.config for setting in settings]) if key not in keys]
    groups = defaultdict(list)
    for setting in sorted(settings, key=lambda s: (s.config["batch_size"], s.config["alpha"])):
        groups[describe(setting.config, others or ["algorithm"])].append(setting)
    return groups


def alpha_figure(settings: Sequence[Replicates], metric: str, height: float = 3.4) -> Plot:
    return alpha_lines(list(grouped_apart_from(settings, "alpha").items()), metric, height)


@styled
def alpha_lines(groups: Sequence[tuple[str, list[Replicates]]], metric: str, height: float = 3.4) -> Plot:
    """The final metric against alpha, with a line for each labelled group."""
    figure, settings = Plot(6.4, height), [setting for _, group in groups for setting in group]
    axes, (title, factor) = figure.subplots(), metric_axis(settings[0], metric)
    handles, crossed = list[object](), 0
    for index, (_, group) in enumerate(groups):
        group.sort(key=lambda setting: setting.config["alpha"])
        alphas = [setting.config["alpha"] for setting in group]
        means, spreads = (
            factor * np.array([of(s, metric) for s in group]) for of in (Replicates.mean, Replicates.spread)
        )
        handles += axes.plot(alphas, means, **line_style(index))
        if np.isfinite(spreads).any():
            axes.errorbar(alphas, means, spreads, fmt="none", color=line_style(index)["color"], capsize=2)
        if diverged := [setting.config["alpha"] for setting in group if setting.diverged]:
            heights = [1.02 + 0.04 * crossed] * len(
                diverged
            )  # a row above the axes for each line that has any
            style = line_style(index, marker="x", linestyle="", markersize=6, clip_on=False)
            axes.plot(diverged, heights, transform=axes.get_xaxis_transform(), **style)
            crossed += 1
    labels = [label for label, _ in groups]
    if crossed:
        handles.append(Line2D([], [], marker="x", linestyle="", color="#555555", markersize=6))
        labels.append("diverged")
    alphas = [setting.config["alpha"] for setting in settings]
    axes.set(
        xlabel="Step size α",
        ylabel=f"Final {title[0].lower()}{title[1:]}",
        xlim=(min(alphas) / 1.3, max(alphas) * 1.3),
    )
    log_scale(axes, "x")
    finals = [factor * setting.mean(metric) for setting in settings if setting.finished]
    if finals and max(finals) > 2 * min(finals) > 0:
        axes.set_ylim(min(finals) / 1.1, max(finals) * 1.1)
        log_scale(axes, "y")
    replicated = any(len(setting.finished) > 1 for setting in settings)
    legend_below(
        figure, handles, labels, "mean over seeds; bars: ± 1 standard deviation" if replicated else ""
    )
    return figure


@styled
def heat_map(settings: Sequence[Replicates], metric: str) -> Plot:
    """A panel over B and alpha for each combination of the other settings."""
    panels = list(grouped_apart_from(settings, "alpha", "batch_size").items())[:MAX_PANELS]
    title, factor = metric_axis(settings[0], metric)
    finals = [factor * setting.mean(metric) for setting in settings if not setting.diverged] or [0.0]
    # Colour resolves the good settings; the worst quarter shares the last shade.
    low, high = min(finals), float(np.quantile(finals, 0.75)) if len(finals) > 4 else max(finals)
    shades = (LogNorm if high > 10 * low > 0 else Normalize)(low, high)
    ticks = [
        [sorted({s.config[key] for s in group}) for key in ("batch_size", "alpha")] for _, group in panels
    ]
    heights = [0.38 * len(sizes) + 0.2 for sizes, _ in ticks]
    figure = Plot(
        max(6.4, 1.8 + 0.6 * max(len(alphas) for _, alphas in ticks)), sum(heights) + 0.85 * len(panels) + 0.3
    )
    all_axes = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    colours = matplotlib.colormaps["cividis_r"].with_extremes(bad="white")
    for axes, (label, group), (sizes, alphas) in zip(all_axes, panels, ticks, strict=True):
        cells = np.full((len(sizes), len(alphas)), np.nan)
        best = min(group, key=lambda setting: setting.rank(metric))
        for setting in group:
            row, column = sizes.index(setting.config["batch_size"]), alphas.index(setting.config["alpha"])
            centred = {"ha": "center", "va": "center", "fontsize": 8}
            if setting.diverged:
                axes.text(column, row, "×\ndiverged", **centred | {"fontsize": 7})
                continue
            cells[row, column] = value = factor * setting.mean(metric)
            text = f"{value:.2f}" if factor == 100 else f"{value:.3g}" if value > 1e4 else number(value)
            weight = "bold" if setting is best and metric != "test_error" else "normal"
            axes.text(
                column, row, text, color="white" if shades(value) > 0.5 else "black", weight=weight, **centred
            )
        image = axes.imshow(cells, cmap=colours, norm=shades, aspect="auto", origin="lower")
        axes.set_xticks(range(len(alphas)), [number(alpha, 3) for alpha in alphas])
        axes.set_yticks(range(len(sizes)), map(str, sizes))
        axes.set(xlabel="Step size α", ylabel="Batch size B", title=label)
        axes.grid(False)
    bar = figure.colorbar(image, ax=all_axes, label=f"Final {title[0].lower()}{title[1:]}", extend="max")
    bar.ax.yaxis.set(
        major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_formatter=NullFormatter()
    )
    return figure
