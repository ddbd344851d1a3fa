"""Which figures `plot` draws for what the user named."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sgdrun.errors import InputError
from sgdrun.figures.curves import curves_figure
from sgdrun.figures.lab import ERRORS, lab_figures
from sgdrun.figures.search import alpha_figure, heat_map
from sgdrun.figures.style import Plot
from sgdrun.figures.weights import weights_figure
from sgdrun.objectives.metrics import METRICS
from sgdrun.store.catalog import all_runs, find_runs, sound_runs
from sgdrun.store.replicates import Replicates, group_by_setting
from sgdrun.store.run import Run
from sgdrun.studies.lab import from_store
from sgdrun.studies.optimum import optimum_value
from sgdrun.studies.sweep import find_sweep

MAX_CURVES = 8

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    kinds: Sequence[str] = ()
    metrics: Sequence[str] = ()
    x: str = "epochs"


def _has(setting: Replicates, metric: str) -> bool:
    return metric.partition("_")[0] in setting.runs[0].record.rows


def figures_of(
    settings: Sequence[Replicates], request: Request, rank_by: str = "train_error"
) -> Iterator[tuple[str, Plot]]:
    if not settings:
        raise InputError("none of these runs can be read. Train them again.")
    if len({setting.runs[0].classifies for setting in settings}) > 1:
        raise InputError(
            "these runs mix classification and least squares, whose errors share no axis. Plot them apart."
        )
    if unknown := [
        metric
        for metric in request.metrics
        if metric not in METRICS or not any(_has(s, metric) for s in settings)
    ]:
        raise InputError(f"these runs have no {unknown[0]}. Choose another metric, or train with such rows.")
    shown = settings
    if len(settings) > MAX_CURVES and {"curves", "gap", "weights"} & set(request.kinds or ["curves"]):
        log.info(
            "Showing the curves of the best %d of %d settings, by %s.",
            MAX_CURVES,
            len(settings),
            METRICS[rank_by].title,
        )
        shown = sorted(settings, key=lambda setting: setting.rank(rank_by))[:MAX_CURVES]
    by_x = "" if request.x == "epochs" else f"_by_{request.x}"
    for kind in request.kinds or ["curves"]:
        if kind == "curves":
            for metric in request.metrics or ERRORS:
                if having := [setting for setting in shown if _has(setting, metric)]:
                    yield metric + by_x, curves_figure(having, metric, request.x)
        elif kind == "gap":
            optima = [optimum_value(setting.runs[0]) for setting in shown]
            yield "gap" + by_x, curves_figure(shown, "train_loss", request.x, optima=optima)
        elif kind == "weights":
            for run in (setting.runs[0] for setting in shown):
                yield "weights" if len(shown) == 1 else f"weights_{run.dir.name}", weights_figure(run)
        elif kind in ("alpha", "heatmap"):
            for metric in request.metrics or [rank_by]:
                yield f"{metric}_{kind}", (alpha_figure if kind == "alpha" else heat_map)(settings, metric)
        else:
            raise InputError(
                f"unknown kind of figure '{kind}'. Choose from: curves, gap, weights, alpha, heatmap."
            )


def sweep_kinds(settings: Sequence[Replicates]) -> list[str]:
    varied = {
        key for key in ("alpha", "batch_size") if len({setting.config[key] for setting in settings}) > 1
    }
    return ["curves", *["alpha"] * ("alpha" in varied), *["heatmap"] * (len(varied) == 2)]


def _unnamed(runs_dir: Path, request: Request) -> Iterator[tuple[str, Plot]]:
    """The lab report's figures or, without any standard run, the latest runs on one dataset."""
    runs = all_runs(runs_dir)
    if not runs:
        raise InputError(
            f"{runs_dir}: there are no runs to plot. Make one with 'sgdrun train', or check --runs-dir."
        )
    lab = from_store(runs_dir, runs)
    chosen = list(lab.standard.values())
    if not chosen:
        latest = [run for run in runs if run.record.data_fingerprint == runs[-1].record.data_fingerprint]
        chosen = _readable(
            [run for setting in group_by_setting(latest)[-MAX_CURVES:] for run in setting.runs]
        )
    if len(chosen) < len(runs) and not lab.searches:
        log.info(
            "Drawing %s. To draw others, name them: sgdrun plot RUN...",
            ", ".join(dict.fromkeys(run.record.name for run in chosen)),
        )
    return (
        lab_figures(lab)
        if lab.standard and request == Request()
        else figures_of(group_by_setting(chosen), request)
    )


def _readable(runs: Sequence[Run]) -> list[Run]:
    sound = {run.dir for run in sound_runs([run.dir for run in runs])}
    return [run for run in runs if run.dir in sound]


def select(
    runs_dir: Path, references: Sequence[str], request: Request
) -> tuple[Path, Iterator[tuple[str, Plot]]]:
    """The default folder, and the figures with their names."""
    folder, runs = runs_dir / "figures", []
    if not references:
        return folder, _unnamed(runs_dir, request)
    for reference in references:
        if (sweep := find_sweep(runs_dir, reference)) and len(references) == 1:
            request = Request(request.kinds or sweep_kinds(sweep.settings), request.metrics, request.x)
            return folder / sweep.dir.name, figures_of(sweep.settings, request, sweep.rank_by)
        runs += (
            [run for setting in sweep.settings for run in setting.runs]
            if sweep
            else find_runs(runs_dir, reference)
        )
    return folder, figures_of(group_by_setting(_readable(runs)), request)
