"""A fair comparison: each method at its own best step size, then all of them on the same fresh seeds."""

import logging
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from sgdrun.config import Config
from sgdrun.config.comparison import ComparisonSpec
from sgdrun.errors import InputError, StudyFailed
from sgdrun.files import digest, write_file
from sgdrun.runner.job import JobMaker
from sgdrun.runner.pool import Pool
from sgdrun.store.record import folder_name
from sgdrun.store.replicates import Replicates, describe, differing_keys
from sgdrun.store.run import Run
from sgdrun.studies.sweep import choose_criterion
from sgdrun.text import records_csv

CONFIDENCE = 0.95
WIDEST_RANGE = 1e6  # how far the search may move from its start, each way
ROUNDING = {"float32": 1e-6, "float64": 1e-12}  # a relative difference that arithmetic alone can make

log = logging.getLogger(__name__)


class Interval(NamedTuple):
    mean: float
    margin: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Interval":
        """Student's t interval for the mean."""
        if len(values) < 2:
            return cls(values[0] if values else math.nan, math.nan)
        quantile = float(stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2))
        return cls(statistics.mean(values), quantile * statistics.stdev(values) / math.sqrt(len(values)))


def cost_to_reach(run: Run, metric: str, target: float, column: str) -> float:
    """`column` at the first checkpoint at which the metric is at or below the target; infinite if none is."""
    reached = np.flatnonzero(run.curve[metric] <= target)
    return float(run.curve[column][reached[0]]) if len(reached) and run.status == "finished" else math.inf


@dataclass
class Method:
    label: str
    config: Config
    start: float
    tried: dict[int, Replicates] = field(default_factory=dict)  # by place on the grid
    best: int = 0
    final: Replicates = field(default_factory=lambda: Replicates([]))

    @property
    def alpha(self) -> float:
        return float(self.tried[self.best].config["alpha"])

    @property
    def at_edge(self) -> bool:
        return self.best in (min(self.tried), max(self.tried))


@dataclass(frozen=True)
class Comparison:
    dir: Path
    methods: list[Method]
    metric: str
    target: float
    by_speed: bool  # whether methods are judged by their updates to the target, not by their final metric

    def _outcomes(self, method: Method) -> list[float]:
        """For each seed; infinite where it diverged or missed the target."""
        if self.by_speed:
            return self.costs(method, "updates")
        return [
            math.inf if run.status == "diverged" else getattr(run, self.metric) for run in method.final.runs
        ]

    def difference(self, method: Method) -> Interval:
        """From the first method, paired by seed."""
        pairs = zip(self._outcomes(method), self._outcomes(self.methods[0]), strict=True)
        return Interval.of([own - first for own, first in pairs if math.isfinite(own - first)])

    def verdict(self, method: Method) -> str:
        first, seeds = self.methods[0], len(method.final.runs)
        if method.final.diverged:
            return f"{method.final.diverged} of {seeds} diverged"
        if missed := self._outcomes(method).count(math.inf):
            return f"{missed} of {seeds} missed the target"
        if method is first:
            return "baseline"
        mean, margin = self.difference(method)
        rounding = max(ROUNDING[each.config.dtype] for each in (first, method)) * first.final.mean(
            self.metric
        )
        if not (abs(mean) > margin and abs(mean) > rounding):
            return "no clear difference"
        if self.by_speed:
            return "fewer updates" if mean < 0 else "more updates"
        return "better" if mean < 0 else "worse"

    def costs(self, method: Method, column: str) -> list[float]:
        return [cost_to_reach(run, self.metric, self.target, column) for run in method.final.runs]

    def summary(self) -> list[dict[str, Any]]:
        rows = []
        for method in self.methods:
            final, difference = Interval.of(method.final.values(self.metric)), self.difference(method)
            row: dict[str, Any] = {"method": method.label, "alpha": method.alpha, "metric": self.metric}
            row |= {
                "mean": final.mean,
                "margin": final.margin,
                "difference": difference.mean,
                "difference_margin": difference.margin,
            }
            row |= {
                "verdict": self.verdict(method),
                "test_error": method.final.mean("test_error"),
                "target": self.target,
            }
            row["reached"] = sum(map(math.isfinite, self.costs(method, "epoch")))
            for name, column in (("epochs", "epoch"), ("updates", "updates"), ("seconds", "seconds")):
                row[f"{name}_to_target"] = statistics.median(self.costs(method, column))
            row |= {"seeds": len(method.final.runs), "alphas_tried": len(method.tried)}
            rows.append(
                {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in row.items()}
            )
        return rows


class _Study:
    def __init__(self, spec: ComparisonSpec, pool: Pool) -> None:
        self.spec, self.pool, self.make = spec, pool, JobMaker(keep_checkpoints=False)
        jobs = [self.make(config) for config in spec.methods]
        if len({(job.config.data, job.problem.loss.classifies) for job in jobs}) > 1:
            raise InputError(
                f"{spec.name}: the methods differ in their data or their task, so no metric compares them."
                " Split the file."
            )
        self.metric = choose_criterion(spec.metric, jobs, otherwise="train_loss")
        if self.metric == "train_loss" and len({(job.config.gamma, job.config.model) for job in jobs}) > 1:
            raise InputError(
                f"{spec.name}: the methods minimise different objectives. Set validation_fraction, or"
                " 'metric: train_error'."
            )
        keys = [
            key for key in differing_keys([config.settings() for config in spec.methods]) if key != "alpha"
        ]
        labels = [
            config.name or describe(job.config.settings(), keys)
            for config, job in zip(spec.methods, jobs, strict=True)
        ]
        self.methods = [
            Method(label or f"method {number}", config.replace(name=spec.name), float(job.config.alpha or 0))
            for number, (label, config, job) in enumerate(zip(labels, spec.methods, jobs, strict=True), 1)
        ]

    def replicates(self, configs: list[Config], seeds: list[int], title: str) -> list[Replicates]:
        jobs = [[self.make(config.replace(seed=seed)) for seed in seeds] for config in configs]
        runs = {
            o.job.id: o.run for o in self.pool.run([job for group in jobs for job in group], title) if o.run
        }
        if self.pool.failures:
            raise StudyFailed(
                "some runs failed, so the comparison would be unfair. Mend the cause and run it again."
            )
        return [Replicates([runs[job.id] for job in group]) for group in jobs]

    def score(self, setting: Replicates) -> tuple[float, ...]:
        diverged, final = setting.rank(self.metric)
        if not self.spec.by_speed:
            return diverged, final
        costs = [
            cost_to_reach(run, self.metric, float(self.spec.reach or 0), "updates") for run in setting.runs
        ]
        return diverged, statistics.mean(costs), final

    def widen(self, method: Method) -> list[int]:
        """The places to try next: five around the start, then two more beyond an edge that holds the best."""
        if not method.tried:
            return [-2, -1, 0, 1, 2]
        low, high = min(method.tried), max(method.tried)
        all_diverged = all(setting.diverged for setting in method.tried.values())
        places = (
            [low - 1, low - 2]
            if method.best == low or all_diverged
            else [high + 1, high + 2]
            if method.best == high
            else []
        )
        return [place for place in places if self.spec.factor ** abs(place) <= WIDEST_RANGE]

    def search(self) -> None:
        while points := [(method, place) for method in self.methods for place in self.widen(method)]:
            alphas = [float(f"{method.start * self.spec.factor**place:.4g}") for method, place in points]
            configs = [
                method.config.replace(alpha=alpha) for (method, _), alpha in zip(points, alphas, strict=True)
            ]
            for (method, place), setting in zip(
                points, self.replicates(configs, self.spec.search_seeds, "searching"), strict=True
            ):
                method.tried[place] = setting
            for method in self.methods:  # a tie goes to the middle, so that a plateau ends the search
                method.best = min(
                    (self.score(setting), abs(place), place) for place, setting in method.tried.items()
                )[2]
        for method in self.methods:
            if not method.tried[method.best].finished:
                raise StudyFailed(
                    f"{method.label} diverged at every step size tried. Give it a far smaller alpha to start"
                    " from."
                )
            if method.at_edge:
                log.warning(
                    "%s: the best alpha, %g, is still at the edge of the search. Start from there.",
                    method.label,
                    method.alpha,
                )


def run_comparison(spec: ComparisonSpec, pool: Pool) -> Comparison:
    study = _Study(spec, pool)
    study.search()
    winners = [method.config.replace(alpha=method.alpha) for method in study.methods]
    for method, final in zip(study.methods, study.replicates(winners, spec.seeds, "comparing"), strict=True):
        method.final = final
    finals = [value for method in study.methods for value in method.final.values(study.metric)]
    if not finals:
        raise StudyFailed(
            "every method diverged on the fresh seeds. Search with more seeds: raise search_seeds."
        )
    target = max(finals) if spec.reach is None else spec.reach
    id = digest(
        [run.record.id for method in study.methods for run in method.final.runs], study.metric, target
    )[:8]
    comparison = Comparison(
        pool.runs_dir / "comparisons" / folder_name(spec.name, id),
        study.methods,
        study.metric,
        target,
        spec.by_speed,
    )
    write_file(comparison.dir / "summary.csv", records_csv(comparison.summary()))
    search = [
        {
            "method": method.label,
            "alpha": setting.config["alpha"],
            study.metric: setting.mean(study.metric) if setting.finished else None,
            "diverged": setting.diverged,
        }
        for method in study.methods
        for _, setting in sorted(method.tried.items())
    ]
    write_file(comparison.dir / "search.csv", records_csv(search))
    return comparison
