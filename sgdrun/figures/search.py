"""Final results against the settings that a sweep varied."""

import math
from collections import defaultdict
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter

from sgdrun.data.rows import Array
from sgdrun.figures.curves import GAP_TITLE
from sgdrun.figures.style import Legend, Plot, legend_below, line_style, log_scale, metric_axis, styled
from sgdrun.store.replicates import SYMBOLS, Replicates, describe, differing_keys
from sgdrun.text import number

MAX_PANELS = 12
DERIVED = ("alpha", "checkpoint_every", "engine", "decay", "step_every")  # defaults that depend on other keys
KEY_TITLES = {"alpha": "Step size α", "batch_size": "Batch size B", "gamma": "Penalty γ", "l1": "Penalty l1"}

Groups = Sequence[tuple[str, Sequence[Replicates]]]


def grouped_apart_from(settings: Sequence[Replicates], *keys: str) -> dict[str, list[Replicates]]:
    """Settings that differ only in these keys, under a label that says how the groups differ."""
    configs = [{key: value for key, value in s.config.items() if key not in keys} for s in settings]
    others = [key for key in differing_keys(configs) if not _follows(settings, key, keys)]
    groups = defaultdict(list)
    for setting in sorted(settings, key=lambda s: (s.config.get("batch_size", 0), s.config.get("alpha", 0))):
        usual = "algorithm" if "alpha" in setting.config else "optimizer"
        groups[describe(setting.config, others or [usual])].append(setting)
    return groups


def _follows(settings: Sequence[Replicates], key: str, leaders: Sequence[str]) -> bool:
    """Whether the key is a default that merely moves with the leaders, as `alpha: auto` does with B."""
    pairs = {
        (repr([s.config.get(each) for each in leaders]), s.config.get(key))
        for s in settings
        if key in DERIVED
    }
    return bool(pairs) and len(pairs) == len({leader for leader, _ in pairs})


def key_title(key: str) -> str:
    return KEY_TITLES.get(key, SYMBOLS.get(key, key))


def key_axis(axes: Axes, key: str, values: Sequence[float]) -> None:
    """An x axis for these values of a key: a log axis where they span a wide range, with a place for 0."""
    axes.set_xlabel(key_title(key))
    positive = [value for value in values if value > 0]
    if min(values) < 0 or not positive or (key not in KEY_TITLES and max(positive) < 10 * min(positive)):
        return
    low, high = min(positive), max(positive)
    if min(values) > 0:
        axes.set_xlim(low / 1.3, high * 1.3)
        log_scale(axes, "x")
        return
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    axes.set_xscale("symlog", linthresh=10.0**first, linscale=0.7)
    axes.set_xlim(-0.2 * 10.0**first, high * 1.3)
    ticks = [
        0,
        *(10.0**power for power in range(first, last + 1, 1 + (last - first) // 6) if 10.0**power <= high),
    ]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])


def _arms(seeds: Array, is_log: bool) -> tuple[float, float]:
    """How far a bar reaches below the mean, and above it."""
    if is_log:
        return max(0, seeds.mean() - seeds.min()), max(0, seeds.max() - seeds.mean())
    spread = float(seeds.std(ddof=1)) if len(seeds) > 1 else math.nan
    return spread, spread


def draw_finals(
    axes: Axes, groups: Groups, metric: str, key: str = "alpha", optimum: float | None = None
) -> Legend:
    """The final metric against a key, with a line for each labelled group. With `optimum`, the gap."""
    settings = [setting for _, group in groups for setting in group]
    title, factor = metric_axis(settings[0], metric)

    def heights_of(setting: Replicates) -> Array:
        values = factor * np.array(setting.values(metric) or [math.nan])
        return values if optimum is None else np.maximum(values - optimum, 1e-16 * abs(optimum))

    finished = [heights_of(setting) for setting in settings if setting.finished]
    finals = [heights.mean() for heights in finished]
    is_log = bool(finals) and max(finals) > 2 * min(finals) > 0
    handles, crossed = list[object](), 0
    for index, (_, unsorted) in enumerate(groups):
        if not unsorted:  # a method that was not searched keeps its colour free
            continue
        group = sorted(unsorted, key=lambda setting: setting.config[key])
        places = [setting.config[key] for setting in group]
        seeds = [heights_of(setting) for setting in group]
        means = [heights.mean() for heights in seeds]
        handles += axes.plot(places, means, **line_style(index))
        if any(len(heights) > 1 for heights in seeds):
            arms = np.transpose([_arms(heights, is_log) for heights in seeds])
            axes.errorbar(places, means, arms, fmt="none", color=line_style(index)["color"], capsize=2)
        if diverged := [setting.config[key] for setting in group if setting.diverged]:
            heights = [1.02 + 0.04 * crossed] * len(diverged)  # a row above the axes for each line
            style = line_style(index, marker="x", linestyle="", markersize=6, clip_on=False)
            axes.plot(diverged, heights, transform=axes.get_xaxis_transform(), **style)
            crossed += 1
    labels = [label for label, group in groups if group]
    if crossed:
        handles.append(Line2D([], [], marker="x", linestyle="", color="#555555", markersize=6))
        labels.append("diverged")
    key_axis(axes, key, [setting.config[key] for setting in settings])
    axes.set_ylabel(f"Final {title[0].lower()}{title[1:]}" if optimum is None else f"Final {GAP_TITLE}")
    if is_log:
        drawn = np.concatenate(finished)
        axes.set_ylim(drawn[drawn > 0].min() / 1.1, drawn.max() * 1.1)
        log_scale(axes, "y")
    bars = "lowest to highest" if is_log else "± 1 standard deviation"
    replicated = any(len(heights) > 1 for heights in finished)
    return Legend(handles, labels, f"mean over seeds; bars: {bars}" if replicated else "")


@styled
def finals_figure(
    groups: Groups, metric: str, key: str = "alpha", optimum: float | None = None, height: float = 3.4
) -> Plot:
    figure = Plot(6.4, height)
    legend_below(figure, *draw_finals(figure.subplots(), groups, metric, key, optimum))
    return figure


def alpha_figure(settings: Sequence[Replicates], metric: str, height: float = 3.4) -> Plot:
    return finals_figure(list(grouped_apart_from(settings, "alpha").items()), metric, height=height)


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
    bar.ax.yaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    return figure
