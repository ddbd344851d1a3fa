"""A regularisation path: the errors and the coefficients along a penalty."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from sgdrun.figures.search import key_axis
from sgdrun.figures.style import Plot, legend_below, line_style, log_scale, metric_axis, styled
from sgdrun.objectives.metrics import METRICS
from sgdrun.store.replicates import Replicates, describe

PENALTIES = ("gamma", "l1")
NAMED, DRAWN = 8, 200  # of the largest coefficients


def penalties_varied(settings: Sequence[Replicates]) -> list[str]:
    return [key for key in PENALTIES if len({setting.config.get(key, 0) for setting in settings}) > 1]


def _along(settings: Sequence[Replicates], key: str, metric: str) -> dict[float, Replicates]:
    """The best setting at each value, among those with the features and the model of the best of all."""
    ranked = sorted((setting for setting in settings if setting.finished), key=lambda s: s.rank(metric))
    kinds = [(s.runs[0].record.data_fingerprint, s.config["model"]) for s in ranked]
    path: dict[float, Replicates] = {}
    for setting, kind in zip(ranked, kinds, strict=True):
        if kind == kinds[0]:
            path.setdefault(setting.config.get(key, 0), setting)
    return dict(sorted(path.items()))


def _draw_errors(axes: Axes, path: dict[float, Replicates]) -> None:
    settings = list(path.values())
    title, factor = metric_axis(settings[0], "train_error")
    everything = []
    for index, metric in enumerate(("train_error", "validation_error")):
        if settings[0].values(metric):
            errors = [factor * setting.mean(metric) for setting in settings]
            style = line_style(index, color=("#777777", "#000000")[index], linestyle=("--", "-")[index])
            axes.plot(list(path), errors, label=METRICS[metric].title, **style)
            everything += errors
    axes.set_ylabel(title.replace("Training e", "E"))
    if max(everything) > 20 * min(everything) > 0:
        axes.set_ylim(min(everything) / 1.2, max(everything) * 1.2)
        log_scale(axes, "y")


def _draw_coefficients(axes: Axes, path: dict[float, Replicates]) -> dict[Line2D, str]:
    """Returns the lines that have a name."""
    runs = [setting.finished[0] for setting in path.values()]
    largest = np.max([np.abs(run.weights) for run in runs], axis=0).ravel()
    order = np.argsort(-largest, kind="stable")[:DRAWN]
    weights = np.array([run.weights.ravel()[order] for run in runs])
    names, classes = runs[0].recipe.feature_names(), runs[0].recipe.classes
    if len(order) > NAMED:
        axes.plot(list(path), weights[:, NAMED:], color="#c8c8c8", linewidth=0.6)
    named = {}
    for index, place in enumerate(order[:NAMED]):
        output, feature = divmod(int(place), len(names))
        label = names[feature] if len(runs[0].weights) == 1 else f"{names[feature]} ({classes[output]})"
        (line,) = axes.plot(list(path), weights[:, index], **line_style(index, marker=""))
        named[line] = label
    is_scaled = runs[0].config.get("standardize")
    axes.set_ylabel("Weight (number columns standardised)" if is_scaled else "Weight")
    return named


@styled
def path_figure(settings: Sequence[Replicates], key: str, metric: str) -> Plot:
    path, figure = _along(settings, key, metric), Plot(8.6, 3.5)
    errors, coefficients = figure.subplots(1, 2)
    _draw_errors(errors, path)
    named = _draw_coefficients(coefficients, path)
    for axes in (errors, coefficients):
        key_axis(axes, key, list(path))
    if metric == "validation_error":  # on the training rows the least penalty always wins
        best = min(path, key=lambda value: (path[value].rank(metric), -value))
        errors.axvline(best, color="#555555", linewidth=0.8, label=f"best: {describe({key: best}, [key])}")
        coefficients.axvline(best, color="#555555", linewidth=0.8)
    errors.legend()
    notes = []
    if len(path) < sum(bool(setting.finished) for setting in settings):
        notes.append("the best setting at each penalty")
    if unconverged := sum(bool(setting.unconverged) for setting in path.values()):
        notes.append(f"{unconverged} of the fits did not converge")
    legend_below(figure, list(named), list(named.values()), "; ".join(notes))
    return figure
