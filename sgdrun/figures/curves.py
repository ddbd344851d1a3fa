"""Learning curves, with a band over seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from sgdrun.config.look import X_AXES
from sgdrun.data.rows import Array
from sgdrun.errors import InputError
from sgdrun.figures.style import Legend, Plot, legend_below, line_style, log_scale, metric_axis, styled
from sgdrun.store.replicates import Replicates, labels_for
from sgdrun.text import counted, number

OPENING = 0.025  # the share of a run that may leave the top of the axes
CLOSING = 0.2  # the share that the inset shows
GAP_TITLE = "f − f*"


class Curve(NamedTuple):
    x: Array
    values: Array  # (seeds, checkpoints)
    finished: bool

    @property
    def mean(self) -> Array:
        return self.values.mean(axis=0)

    def band(self, is_log: bool) -> tuple[Array, Array]:
        """The mean less a standard deviation can be negative, which a log axis cannot show."""
        if is_log:
            return self.values.min(axis=0), self.values.max(axis=0)
        spread = self.values.std(axis=0, ddof=1)
        return self.mean - spread, self.mean + spread


def _curve(setting: Replicates, metric: str, x: str, factor: float, optimum: float | None) -> Curve:
    values, column = factor * setting.curves(metric), X_AXES[x][0]
    if optimum is not None:  # below the rounding of the loss, a gap is noise and may be negative
        rounding = np.finfo(setting.config["dtype"]).eps * (abs(optimum) or values[0, 0] * 1e-16)
        values = np.maximum(values - optimum, rounding)
    places = [run.curve[column] for run in setting.finished]
    is_ragged = len(set(map(len, places))) > 1
    along = max(places, key=len) if is_ragged else setting.curves(column).mean(axis=0)
    return Curve(along, values, bool(setting.finished))


def _draw(axes: Axes, curves: Sequence[Curve], is_log: bool = False) -> list[Line2D]:
    lines = []
    for index, curve in enumerate(curves):
        style, gap = line_style(index), max(1, len(curve.x) // 10)
        first_marker = (len(curve.x) - 1 - index * gap // len(curves)) % gap
        lines += axes.plot(curve.x, curve.mean, markevery=(first_marker, gap), **style)
        if len(curve.values) > 1:
            axes.fill_between(curve.x, *curve.band(is_log), color=style["color"], alpha=0.18, linewidth=0)
    return lines


def _range_after(curves: Sequence[Curve], share: float) -> tuple[float, float]:
    """The lowest and highest value once this share of each run is over."""
    values = np.concatenate([curve.mean[curve.x >= share * curve.x[-1]] for curve in curves])
    return float(values.min()), float(values.max())


def _spans_decades(curves: Sequence[Curve]) -> bool:
    finished = [curve for curve in curves if curve.finished] or curves
    low, high = _range_after(finished, OPENING)
    return low > 0 and high > 20 * low


def _show_on_log_axis(axes: Axes, curves: Sequence[Curve]) -> None:
    """With every band in view, but not the way up of a run that diverged."""
    values = np.concatenate([(c.values if c.finished else c.values[:, :1]).ravel() for c in curves])
    positive = values[values > 0] if values.max() > 0 else np.ones(1)
    axes.set_ylim(positive.min() / 1.5, positive.max() * 1.5)
    log_scale(axes, "y")


def _focus(axes: Axes, curves: Sequence[Curve], with_inset: bool) -> None:
    """Leave the steep start out of view, so that it does not flatten the rest, and enlarge a crowded end."""
    finished = [curve for curve in curves if curve.finished] or curves
    low, high = _range_after(finished, OPENING)
    if high == low:
        return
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
        and with_inset
        and has_room
        and end_low < end_high
        and all(c.x[-1] == end and len(c.x) > 15 for c in finished)
    ):
        inset, margin = axes.inset_axes((0.47, 0.51, 0.51, 0.43)), 0.12 * (end_high - end_low)
        inset.set_in_layout(False)
        _draw(inset, curves)
        inset.set(xlim=((1 - CLOSING) * end, 1.004 * end), ylim=(end_low - margin, end_high + margin))
        inset.spines[:].set_visible(True)
        inset.tick_params(labelsize=7)
        inset.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        inset.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        inset.set_title("the end, enlarged", fontsize=7.5, pad=3, color="#555555")


def _legend(lines: list[Line2D], settings: Sequence[Replicates], is_log: bool) -> Legend:
    labels = []
    for label, setting in zip(labels_for(settings), settings, strict=True):
        remark = setting.remark
        if len({run.status for run in setting.runs}) == 1 and remark:
            remark = setting.runs[0].status
        labels.append(f"{label} ({remark})" if remark else label)
    counts = sorted({len(setting.finished) for setting in settings if len(setting.finished) > 1})
    band = "lowest to highest" if is_log else "± 1 standard deviation"
    note = f"mean of {' or '.join(map(str, counts))} seeds; band: {band}" if counts else ""
    return Legend(list(lines), labels, note)


def draw_curves(
    axes: Axes,
    settings: Sequence[Replicates],
    metric: str,
    x: str,
    optima: Sequence[float] = (),
    with_inset: bool = True,
) -> Legend:
    """With `optima`, each setting's distance from its optimum, on a log scale."""
    title, factor = metric_axis(settings[0], metric)
    offsets: Sequence[float | None] = optima or [None] * len(settings)
    curves = [_curve(s, metric, x, factor, offset) for s, offset in zip(settings, offsets, strict=True)]
    is_log = bool(optima) or _spans_decades(curves)
    lines = _draw(axes, curves, is_log)
    axes.set_xlabel(X_AXES[x][1])
    axes.set_ylabel(GAP_TITLE if optima else title)
    axes.set_xlim(0, 1.01 * max(curve.x[-1] for curve in curves) or 1)
    if is_log:
        _show_on_log_axis(axes, curves)
    else:
        _focus(axes, curves, with_inset)
    return _legend(lines, settings, is_log)


def named(settings: Sequence[Replicates], labels: Sequence[str]) -> Sequence[Replicates]:
    if not labels:
        return settings
    if len(labels) != len(settings):
        raise InputError(
            f"{counted(len(labels), 'label')} for {counted(len(settings), 'curve')}. Give one for each, in this"
            f" order: {'; '.join(labels_for(settings))}."
        )
    return [Replicates(setting.runs, str(label)) for setting, label in zip(settings, labels, strict=True)]


@styled
def curves_figure(
    settings: Sequence[Replicates],
    metric: str,
    x: str = "epochs",
    labels: Sequence[str] = (),
    optima: Sequence[float] = (),
    size: tuple[float, float] = (6.4, 3.7),
    with_inset: bool = True,
) -> Plot:
    figure = Plot(*size)
    legend_below(
        figure, *draw_curves(figure.subplots(), named(settings, labels), metric, x, optima, with_inset)
    )
    return figure
