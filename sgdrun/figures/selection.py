"""Which figures `plot` draws for what the user named."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from sgdrun.config.look import Look
from sgdrun.errors import InputError
from sgdrun.figures.kinds import MAX_CURVES, Request, figures_of, sweep_kinds
from sgdrun.figures.style import Plot
from sgdrun.store.catalog import all_runs, find_runs, sound_runs
from sgdrun.store.outputs import check_output
from sgdrun.store.replicates import Replicates, group_by_setting
from sgdrun.store.run import Run

if TYPE_CHECKING:
    from sgdrun.studies.comparison import Comparison
    from sgdrun.studies.sweep import Sweep
    from sgdrun.studies.tune import Tuning

FIGURES = "figures"

Figures = Iterator[tuple[str, Plot]]

log = logging.getLogger(__name__)


class Selection(NamedTuple):
    folder: Path  # where the figures go by default
    figures: Figures
    runs: list[Run]


def _readable(runs: Sequence[Run]) -> list[Run]:
    sound = {run.dir for run in sound_runs([run.dir for run in runs])}
    return [run for run in runs if run.dir in sound]


def _runs_in(settings: Sequence[Replicates]) -> list[Run]:
    return [run for setting in settings for run in setting.runs]


def check_figure_path(path: Path, runs: Sequence[Run]) -> None:
    """A figure may lie in a run's folder, but never takes the place of its data."""
    check_output(path, [place for run in runs for place in run.inputs() if place != run.dir])


def look_up(runs_dir: Path, reference: str) -> "Sweep | Comparison | list[Run]":
    """A study comes before runs of the same name. Plain runs need none of the studies' code."""
    if (runs_dir / "sweeps").is_dir() or Path(reference, "sweep.json").is_file():
        from sgdrun.studies.sweep import find_sweep

        if sweep := find_sweep(runs_dir, reference):
            return sweep
    if (runs_dir / "comparisons").is_dir() or Path(reference, "search.csv").is_file():
        from sgdrun.studies.stored_comparison import find_comparison

        if comparison := find_comparison(runs_dir, reference):
            return comparison
    return _readable(find_runs(runs_dir, reference))


def settings_in(found: Sequence["Sweep | Comparison | Tuning | Sequence[Run]"]) -> list[Replicates]:
    """Runs that differ only in their seed come together. A comparison's winners keep their names."""
    named: list[Replicates] = []
    runs: list[Run] = []
    for each in found:
        if isinstance(each, Sequence):
            runs += each
        else:
            named += [setting for setting in each.settings if setting.label]
            runs += _runs_in([setting for setting in each.settings if not setting.label])
    return named + group_by_setting(runs)


def as_compared(comparison: "Comparison", request: Request) -> Request:
    """The request, with the comparison's own choices where it makes none."""
    is_usual = not request.kinds and not request.metrics
    look = Look(**comparison.look.settings() | request.look.settings()) if is_usual else request.look
    metrics = request.metrics or ([comparison.yardstick.metric] if set(request.kinds) <= {"curves"} else [])
    request = replace(request, metrics=metrics, x=request.x or comparison.x, look=look)
    optimum = comparison.yardstick.optimum
    return request if optimum is None else replace(request, optimum=lambda run: optimum)


def figures_of_comparison(comparison: "Comparison", request: Request) -> Figures:
    from sgdrun.figures.comparison import comparison_figures

    is_usual, request = not request.kinds and not request.metrics, as_compared(comparison, request)
    if not is_usual:
        yield from figures_of(comparison.settings, request, comparison.yardstick.column)
        return
    look = request.look
    for name, figure in comparison_figures(comparison, request.along, request.labels, look.size):
        yield name, figure.finish(look)
        look = Look(look.size)  # the title and the labels are those of the first


def _unnamed(runs_dir: Path, request: Request) -> Selection:
    """The lab report's figures or, without any standard run, the latest runs on one dataset."""
    from sgdrun.figures.lab import lab_figures
    from sgdrun.studies.lab import from_store

    runs = all_runs(runs_dir)
    if not runs:
        raise InputError(
            f"{runs_dir}: there are no runs to plot. Make one with 'sgdrun train', or check --runs-dir."
        )
    lab = from_store(runs_dir, runs)
    chosen = list(lab.standard.values())
    if not chosen:
        latest = [run for run in runs if run.record.data_fingerprint == runs[-1].record.data_fingerprint]
        chosen = _readable(_runs_in(group_by_setting(latest)[-MAX_CURVES:]))
    if len(chosen) < len(runs) and not lab.searches:
        log.info(
            "Drawing %s. To draw others, name them: sgdrun plot RUN...",
            ", ".join(dict.fromkeys(run.record.name for run in chosen)),
        )
    if lab.standard and request == Request():
        return Selection(runs_dir / FIGURES, lab_figures(lab), chosen)
    return Selection(runs_dir / FIGURES, figures_of(group_by_setting(chosen), request), chosen)


def select(runs_dir: Path, references: Sequence[str], request: Request) -> Selection:
    if not references:
        return _unnamed(runs_dir, request)
    found = [look_up(runs_dir, reference) for reference in references]
    settings, study = settings_in(found), found[0]
    if len(found) > 1 or isinstance(study, list):
        return Selection(runs_dir / FIGURES, figures_of(settings, request), _runs_in(settings))

    from sgdrun.studies.comparison import Comparison

    if isinstance(study, Comparison):
        figures = figures_of_comparison(study, request)
    else:
        request = replace(request, kinds=request.kinds or sweep_kinds(settings))
        figures = figures_of(settings, request, study.rank_by)
    return Selection(runs_dir / FIGURES / study.dir.name, figures, _runs_in(settings))
