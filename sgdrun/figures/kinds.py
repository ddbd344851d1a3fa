"""The kinds of figure that can be drawn of any settings, as a figure or into the user's own axes."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import matplotlib
from matplotlib.axes import Axes

from sgdrun.config.look import X_AXES, Look
from sgdrun.config.schema import ONLY_AT_THE_END
from sgdrun.errors import InputError, quoted, suggest
from sgdrun.figures.curves import curves_figure, draw_curves, named
from sgdrun.figures.path import path_figure, penalties_varied
from sgdrun.figures.search import Groups, draw_finals, finals_figure, grouped_apart_from, heat_map
from sgdrun.figures.style import Plot, set_axis_labels
from sgdrun.figures.weights import weights_figure
from sgdrun.objectives.metrics import METRICS
from sgdrun.store.comparable import rankings
from sgdrun.store.replicates import MAIN_KEYS, Replicates, differing_keys
from sgdrun.store.run import Run

KINDS = ("curves", "gap", "alpha", "heatmap", "path", "weights")
MAX_CURVES = 8
INSET_FROM = (5.0, 3.0)  # the inches that a figure needs for an inset

log = logging.getLogger(__name__)


def _stored_optimum(run: Run) -> float:
    from sgdrun.studies.optimum import optimum_value

    return optimum_value(run)


@dataclass(frozen=True)
class Request:
    kinds: Sequence[str] = ()
    metrics: Sequence[str] = ()
    x: str | None = None
    labels: Sequence[str] = ()
    look: Look = field(default_factory=Look)
    optimum: Callable[[Run], float] = _stored_optimum

    @property
    def along(self) -> str:
        if self.x is not None and self.x not in X_AXES:
            raise InputError(f"unknown x axis {quoted(self.x)}. {suggest(self.x, X_AXES)}")
        return self.x or "epochs"

    def wanted(self) -> Iterator[tuple[str, Sequence[str]]]:
        """Each kind, with its metrics. The gap may be asked for as either."""
        metrics = [metric for metric in self.metrics if metric != "gap"]
        kinds = list(self.kinds or ["curves"])
        if "gap" in self.metrics:
            kinds = [*(kinds if metrics else []), "gap"]
        return ((kind, metrics) for kind in dict.fromkeys(kinds))


def _number_keys(settings: Sequence[Replicates]) -> list[str]:
    keys = dict.fromkeys(key for setting in settings for key in setting.config)
    return [key for key in keys if any(type(s.config.get(key)) in (int, float) for s in settings)]


def _is_swept(settings: Sequence[Replicates], key: str) -> bool:
    """Whether some settings differ in this key alone."""
    others = Counter(repr(setting.config | {key: None}) for setting in settings if key in setting.config)
    return max(others.values(), default=0) > 1


def sweep_kinds(settings: Sequence[Replicates]) -> list[str]:
    """Every kind that fits what a sweep varied."""
    varied = [
        key for key in _number_keys(settings) if len({s.config.get(key) for s in settings} - {None}) > 1
    ]
    telling = differing_keys([setting.config for setting in settings])
    kinds = [key for key in telling if key in varied and key not in MAIN_KEYS]
    if penalties_varied([setting for setting in settings if setting.finished]):
        kinds.append("path")
    if "alpha" in varied and (_is_swept(settings, "alpha") or not kinds):  # else `alpha: auto` moved it
        kinds.append("alpha")
        if "batch_size" in varied:
            kinds.append("heatmap")
    return ["curves", *kinds]


def _check(settings: Sequence[Replicates], request: Request) -> None:
    if not settings:
        raise InputError("none of these runs can be read. Train them again.")
    if len({setting.runs[0].classifies for setting in settings}) > 1:
        raise InputError("these runs mix classes and amounts, whose errors share no axis. Plot them apart.")
    for kind, metrics in request.wanted():
        if kind not in (*KINDS, *_number_keys(settings)):
            raise InputError(
                f"unknown kind of figure {quoted(kind)}. Choose from: {', '.join(KINDS)},"
                " or a key that is a number."
            )
        for metric in metrics:
            if metric not in METRICS:
                raise InputError(f"unknown metric {quoted(metric)}. {suggest(metric, [*METRICS, 'gap'])}")
            if not any(setting.has(metric) for setting in settings):
                remedy = f"track={metric}" if METRICS[metric].on_request else f"{METRICS[metric].split} rows"
                raise InputError(
                    f"these runs have no {metric}. Choose another metric, or train with {remedy}."
                )


def _shown(settings: Sequence[Replicates], request: Request, rank_by: str) -> Sequence[Replicates]:
    """Those with a name, and of many others the best few. A search's trials have no curve to show."""
    settings = [
        s for s in settings if s.label or s.config.get("checkpoint_every") != ONLY_AT_THE_END
    ] or settings
    unnamed = [setting for setting in settings if setting.label is None]
    if len(unnamed) > MAX_CURVES and len(request.labels) != len(settings):
        groups = rankings(unnamed, rank_by)
        places = sorted((rank, number) for number, group in enumerate(groups) for rank in range(len(group)))
        best = [groups[number][rank] for rank, number in places[:MAX_CURVES]]
        which = "the best" if len(groups) == 1 else "only"
        by = f", by {METRICS[rank_by].title}" if len(groups) == 1 else ""
        log.info("Showing the curves of %s %d of %d settings%s.", which, MAX_CURVES, len(unnamed), by)
        settings = [setting for setting in settings if setting.label is not None] + best
    return named(settings, request.labels)


def _having(settings: Sequence[Replicates], *keys: str) -> list[Replicates]:
    having = [s for s in settings if all(type(s.config.get(key)) in (int, float) for key in keys)]
    if not having:
        raise InputError(f"these runs have no {keys[0]}. Choose another kind of figure.")
    return having


def _groups(settings: Sequence[Replicates], key: str) -> Groups:
    return list(grouped_apart_from(_having(settings, key), key).items())


def _unfinished_figures(
    settings: Sequence[Replicates], request: Request, rank_by: str
) -> Iterator[tuple[str, Plot]]:
    x, size = request.along, request.look.size or INSET_FROM
    by_x = "" if x == "epochs" else f"_by_{x}"
    has_room = size[0] >= INSET_FROM[0] and size[1] >= INSET_FROM[1]
    for kind, metrics in request.wanted():
        if kind == "curves":
            shown = _shown(settings, request, rank_by)
            for metric in metrics or ("train_error", "test_error"):
                if having := [setting for setting in shown if setting.has(metric)]:
                    yield metric + by_x, curves_figure(having, metric, x, with_inset=has_room)
        elif kind == "gap":
            shown = _shown(settings, request, "train_loss")
            optima = [request.optimum(setting.runs[0]) for setting in shown]
            yield "gap" + by_x, curves_figure(shown, "train_loss", x, optima=optima)
        elif kind == "weights":
            shown = _shown(settings, request, rank_by)
            for run in (setting.runs[0] for setting in shown):
                yield "weights" if len(shown) == 1 else f"weights_{run.dir.name}", weights_figure(run)
        elif kind == "path":
            if not penalties_varied([setting for setting in settings if setting.finished]):
                raise InputError(
                    "a path needs finished runs with several values of gamma or l1. Sweep over one."
                )
            for key in penalties_varied(settings):
                yield f"path_{key}", path_figure(settings, key, rank_by)
        else:
            for metric in metrics or [rank_by]:
                having = [setting for setting in settings if setting.has(metric)]
                if kind == "heatmap":
                    yield f"{metric}_{kind}", heat_map(_having(having, "alpha", "batch_size"), metric)
                else:
                    yield f"{metric}_{kind}", finals_figure(_groups(having, kind), metric, kind)


def figures_of(
    settings: Sequence[Replicates], request: Request, rank_by: str = "train_error"
) -> Iterator[tuple[str, Plot]]:
    _check(settings, request)
    for name, figure in _unfinished_figures(settings, request, rank_by):
        yield name, figure.finish(request.look)


def draw_into(axes: Axes, settings: Sequence[Replicates], request: Request, rank_by: str) -> None:
    """The first figure of the request, in the user's own style, with its legend inside the axes."""
    _check(settings, request)
    kind, metrics = next(request.wanted())
    if kind in ("heatmap", "path", "weights"):
        raise InputError(f"a figure of kind '{kind}' has several axes. Leave out ax.")
    if kind == "gap":
        shown = _shown(settings, request, "train_loss")
        optima = [request.optimum(setting.runs[0]) for setting in shown]
        legend = draw_curves(axes, shown, "train_loss", request.along, optima)
    else:
        metric = metrics[0] if metrics else rank_by
        having = [setting for setting in settings if setting.has(metric)]
        if kind == "curves":
            legend = draw_curves(
                axes, _shown(having, request, rank_by), metric, request.along, with_inset=False
            )
        else:
            legend = draw_finals(axes, _groups(having, kind), metric, kind)
    for handle, label in zip(legend.handles, legend.labels, strict=True):
        handle.set_label(label)  # for the user's own call of `legend`
    set_axis_labels(axes, request.look)
    with matplotlib.rc_context({"text.parse_math": False}):
        axes.legend(
            legend.handles, legend.labels, title=legend.note or None, fontsize="small", title_fontsize="small"
        )
    if request.look.title is not None:
        axes.set_title(request.look.title, parse_math=False)
