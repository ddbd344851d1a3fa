"""Learning curves, with a band over seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from sgdrun.data.rows import Array
from sgdrun.figures.style import Plot, legend_below, line_style, log_scale, metric_axis, styled
from sgdrun.store.replicates import Replicates, labels_for
from sgdrun.text import number

X_AXES = {
    "epochs": ("epoch", "Epochs"),
    "updates": ("updates", "Updates"),
    "seconds": ("seconds", "Training time (s)"),
}
OPENING = 0.025  # the share of a run that may leave the top of the axes
CLOSING = 0.2  # the share that the inset shows


class Curve(NamedTuple):
    x: Array
    mean: Array
    spread: Array | None
    finished: bool


def _curve(setting: Replicates, metric: str, x: str, factor: float, offset: float) -> Curve:
    values = (setting.curves(metric) - offset) * factor
    spread = values.std(axis=0, ddof=1) if len(values) > 1 else None
    return Curve(
        setting.curves(X_AXES[x][0]).mean(axis=0), values.mean(axis=0), spread, bool(setting.finished)
    )


def _draw(axes: Axes, curves: Sequence[Curve]) -> list[Line2D]:
    lines = []
    for index, (x, mean, spread, _) in enumerate(curves):
        style, gap = line_style(index), max(1, len(x) // 10)
        first_marker = (len(x) - 1 - index * gap // len(curves)) % gap
        lines += axes.plot(x, mean, markevery=(first_marker, gap), **style)
        if spread is not None:
            axes.fill_between(x, mean - spread, mean + spread, color=style["color"], alpha=0.18, linewidth=0)
    return lines


def _range_after(curves: Sequence[Curve], share: float) -> tuple[float, float]:
    """The lowest and highest value once this share of each run is over."""
    values = np.concatenate([curve.mean[curve.x >= share * curve.x[-1]] for curve in curves])
    return float(values.min()), float(values.max())


def _focus(axes: Axes, curves: Sequence[Curve]) -> None:
    """Leave the steep start out of view, so that it does not flatten the rest, and enlarge a crowded end."""
    finished = [curve for curve in curves if curve.finished] or curves
    low, high = _range_after(finished, OPENING)
    if low > 0 and high > 20 * low:
        axes.set_ylim(low / 1.5, 1.5 * max(high, *(curve.mean[0] for curve in finished)))
        return log_scale(axes, "y")
    if high == low:
        return None
    top = high + 0.15 * (high - low)
    axes.set_ylim(low - 0.06 * (high - low), top)
    starts = {number(curve.mean[0], 3) for curve in curves}
    if len(starts) == 1 and curves[0].mean[0] > top:
        axes.set_title(
            f"starts at {starts.pop()}{'%' * ('%' in axes.get_ylabel())}",
            loc="left",
            fontsize=7.5,
            color="#555555",
        )

    end = max(curve.x[-1] for curve in finished)
    end_low, end_high = _range_after(finished, 1 - CLOSING)
    has_room = _range_after(finished, 0.35)[1] < low + 0.42 * (top - low)
    if (
        len(finished) > 1
        and has_room
        and end_low < end_high
        and all(c.x[-1] == end and len(c.x) > 15 for c in finished)
    ):
        inset, margin = axes.inset_axes((0.47, 0.52, 0.51, 0.46)), 0.12 * (end_high - end_low)
        _draw(inset, curves)
        inset.set(xlim=((1 - CLOSING) * end, 1.004 * end), ylim=(end_low - margin, end_high + margin))
        inset.spines[:].set_visible(True)
        inset.tick_params(labelsize=7)
        inset.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        inset.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        inset.set_title("the end, enlarged", fontsize=7.5, pad=3, color="#555555")
    return None


def draw_curves(
    axes: Axes, settings: Sequence[Replicates], metric: str, x: str, optima: Sequence[float] = ()
) -> list[Line2D]:
    """With `optima`, each setting's distance from its optimum, on a log scale."""
    title, factor = metric_axis(settings[0], metric)
    offsets = optima or [0.0] * len(settings)
    curves = [
        _curve(setting, metric, x, factor, offset) for setting, offset in zip(settings, offsets, strict=True)
    ]
    lines = _draw(axes, curves)
    axes.set(xlabel=X_AXES[x][1], ylabel="f − f*" if optima else title)
    axes.set_xlim(0, 1.01 * max(curve.x[-1] for curve in curves) or 1)
    if optima:
        gaps = np.concatenate([curve.mean if curve.finished else curve.mean[:1] for curve in curves])
        gaps = gaps[gaps > 0] if gaps.max() > 0 else np.ones(1)
        axes.set_ylim(gaps.min() / 1.5, gaps.max() * 1.5)
        log_scale(axes, "y")
    else:
        _focus(axes, curves)
    return lines


def add_legend(
    figure: Plot, lines: list[Line2D], settings: Sequence[Replicates], labels: Sequence[str]
) -> None:
    counts = sorted({len(setting.finished) for setting in settings if len(setting.finished) > 1})
    seeds = " or ".join(map(str, counts))
    marked = [
        label + ("" if not s.diverged else f" ({s.diverged} diverged)" if s.finished else " (diverged)")
        for label, s in zip(labels, settings, strict=True)
    ]
    legend_below(
        figure, list(lines), marked, f"mean of {seeds} seeds; band: ± 1 standard deviation" if counts else ""
    )


@styled
def curves_figure(
    settings: Sequence[Replicates],
    metric: str,
    x: str = "epochs",
    labels: Sequence[str] = (),
    optima: Sequence[float] = (),
    size: tuple[float, float] = (6.4, 3.7),
) -> Plot:
    figure = Plot(*size)
    lines = draw_curves(figure.subplots(), settings, metric, x, optima)
    add_legend(figure, lines, settings, labels or labels_for(settings))
    return figure
