"""The one figure that a call from Python asks for."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sgdrun.errors import InputError
from sgdrun.figures.kinds import Request, draw_into, figures_of
from sgdrun.figures.selection import as_compared, check_figure_path, figures_of_comparison, settings_in
from sgdrun.store.replicates import Replicates
from sgdrun.store.run import Run
from sgdrun.studies.comparison import Comparison
from sgdrun.studies.sweep import Sweep
from sgdrun.studies.tune import Tuning


def single_figure(
    found: Sequence[Sweep | Comparison | Tuning | list[Run]],
    labelled: list[Replicates],
    request: Request,
    axes: Axes | None,
    path: Path | None,
) -> Figure:
    """A study that stands alone is drawn by its own metric. A figure that is not saved joins pyplot."""
    settings, study = labelled + settings_in(found), found[0] if len(found) == 1 else None
    if not settings:
        raise InputError("there is nothing to plot. Give a result, or the name of a stored one.")
    if path:
        check_figure_path(path, [run for setting in settings for run in setting.runs])
    rank_by = study.rank_by if isinstance(study, Sweep | Tuning) else "train_error"
    if isinstance(study, Tuning) and not request.kinds:
        request = replace(request, kinds=[next(iter(study.trials[0].settings))])
    if not isinstance(study, Comparison):
        request = replace(request, metrics=request.metrics or [rank_by])

    if axes is not None:
        draw_into(
            axes, settings, as_compared(study, request) if isinstance(study, Comparison) else request, rank_by
        )
        whole = cast(Figure, axes.get_figure(root=True))
        if path:
            whole.savefig(path)
        return whole
    if isinstance(study, Comparison):
        _, figure = next(figures_of_comparison(study, request))
    else:
        _, figure = next(figures_of(settings, request, rank_by))
    if path:
        figure.save(path)
    else:
        figure.join_pyplot()
    return figure
