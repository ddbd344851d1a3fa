"""The classic study: the four standard runs, a search for better settings, and the timings."""

import itertools
import math
import statistics
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sgdrun.config import Config, load_config
from sgdrun.config.grid import load_sweep
from sgdrun.config.shipped import STANDARD_RUNS, config_path
from sgdrun.errors import InputError, StudyFailed
from sgdrun.methods.samplers import SAMPLERS
from sgdrun.runner.job import JobMaker
from sgdrun.runner.pool import Pool
from sgdrun.store.catalog import sound_runs
from sgdrun.store.replicates import Replicates, group_by_setting, setting_of
from sgdrun.store.run import Run
from sgdrun.studies.bench import Timings, run_bench, stored_timings
from sgdrun.studies.evidence import Comparison
from sgdrun.studies.sweep import find_sweep, run_sweep

SEARCH = "sweep"
SEARCHED_RUNS = ("alg1", "alg4")
MAY_DIFFER = ("name", "alpha", "batch_size", "checkpoint_every", "engine")


@dataclass(frozen=True)
class Search:
    """The settings tried for one algorithm, beside its standard setting. All choices go by training error."""

    name: str
    baseline: Replicates
    others: list[Replicates]

    @property
    def epochs(self) -> int:
        return int(self.baseline.config["epochs"])

    @property
    def half(self) -> float:
        return self.epochs / 2

    @property
    def tried(self) -> list[Replicates]:
        return sorted(
            [self.baseline, *self.others], key=lambda s: (s.config["batch_size"], s.config["alpha"])
        )

    @property
    def by_batch_size(self) -> bool:
        return len({setting.config["batch_size"] for setting in self.tried}) > 1

    @cached_property
    def ranked(self) -> list[Replicates]:
        """The other settings at which no seed diverged, the best at the end first."""
        return sorted((s for s in self.others if not s.diverged), key=lambda s: s.rank("train_error"))

    @property
    def best(self) -> Replicates | None:
        return next(iter(self.ranked), None)

    @cached_property
    def quickest(self) -> Replicates | None:
        """The setting that reaches the standard one's final error at half time for the most seeds.

        Among those, one that is clearly lower by then comes first, and then the best at the end.
        """

        def rank(setting: Replicates) -> tuple[float, bool, float]:
            found = Comparison(setting, self.baseline, epoch=self.half)
            share = statistics.mean(found.by_seed.values())
            return -share, found.verdict != "lower", 0 if share == 1 else found.difference

        return min(self.ranked, key=rank, default=None)

    def ridge(self) -> list[Replicates]:
        """The settings whose α/B is that of the lowest error."""
        lowest = min(self.tried, key=lambda setting: setting.rank("train_error"))
        return [s for s in self.tried if not s.diverged and _same_rate(s, lowest)]

    def explored(self) -> list[Replicates]:
        """Two settings worth a figure. Those of equal α/B have one curve, so they count as one."""
        if self.best is None:
            return []
        others = (s for s in (self.quickest, *self.ranked) if s and not _same_rate(s, self.best))
        return [self.best, *itertools.islice(others, 1)]


def draws(algorithm: str) -> bool:
    return not SAMPLERS[algorithm].is_stored_order


def rate(setting: Replicates) -> float:
    """α/B: the factor with which each example's gradient moves the weights."""
    return float(setting.config["alpha"] / setting.config["batch_size"])


def _same_rate(first: Replicates, second: Replicates) -> bool:
    if first.config["batch_size"] == second.config["batch_size"]:
        return first is second
    return math.isclose(rate(first), rate(second), rel_tol=0.1)


@dataclass(frozen=True)
class Lab:
    standard: dict[str, Run]
    replicated: dict[str, Replicates]  # each standard run, with its other seeds
    searches: list[Search]
    timings: Timings | None


def _assemble(
    standard: dict[str, Run], others: list[Run], tried: list[Replicates], timings: Timings | None
) -> Lab:
    replicated = {
        name: group_by_setting([*(other for other in others if setting_of(other) == setting_of(run)), run])[0]
        for name, run in standard.items()
    }
    searches = []
    for name in SEARCHED_RUNS:
        if (baseline := replicated.get(name)) and (
            variants := [s for s in tried if _is_variant(s, baseline)]
        ):
            searches.append(Search(name, baseline, variants))
    return Lab(standard, replicated, searches, timings)


def _is_variant(setting: Replicates, baseline: Replicates) -> bool:
    keys = setting.config.keys() | baseline.config.keys()
    differing = {key for key in keys if setting.config.get(key) != baseline.config.get(key)}
    same_data = setting.runs[0].record.data_fingerprint == baseline.runs[0].record.data_fingerprint
    return same_data and differing <= set(MAY_DIFFER) and bool(differing & {"alpha", "batch_size"})


def carry_out(pool: Pool) -> Lab:
    """Make whatever is still missing."""
    configs = {name: load_config(config_path(name)) for name in STANDARD_RUNS}
    spec, make = load_sweep(config_path(SEARCH), {}), JobMaker()
    jobs = {name: make(config) for name, config in configs.items()}
    for name, job in jobs.items():
        if job.config.alpha is None or job.problem.stops_by_itself:
            raise InputError(f"{config_path(name)}: the report is about SGD. Set algorithm and epochs.")
    runs = {outcome.job.id: outcome.run for outcome in pool.run(list(jobs.values())) if outcome.run}
    sweep = run_sweep(spec, pool)
    make.keep_checkpoints = False
    seeds = sorted({config.seed for config in spec.configs})
    drawn = [config for config in configs.values() if draws(config.algorithm)]
    repeats = pool.run([make(config.replace(seed=seed)) for config in drawn for seed in seeds])
    if pool.failures:
        raise StudyFailed(
            "some runs of the study failed, so there is no report. Mend the cause and run it again."
        )
    standard = {name: runs[job.id] for name, job in jobs.items()}
    for name, run in standard.items():
        if run.status == "diverged" or not run.config["epochs"] or run.test_error is None:
            raise InputError(
                f"{config_path(name)}: the report needs a run that trains, converges and has a test set. Change it."
            )
    timings, _ = run_bench(list(configs.values()), pool.runs_dir, pool.force, pool.cores)
    return _assemble(standard, [outcome.run for outcome in repeats if outcome.run], sweep.settings, timings)


def _is_run_of(run: Run, config: Config) -> bool:
    """A run from before a key existed lacks it, which matters only if the config sets that key."""
    wanted = config.settings()
    return all(
        run.config.get(key) == wanted[key] for key in wanted if key in run.config or key in config.places
    )


def from_store(runs_dir: Path, runs: list[Run]) -> Lab:
    """As much of the study as these runs and the runs folder hold. Nothing is trained and no data is read."""
    standard = {}
    for name in STANDARD_RUNS:
        config = load_config(config_path(name)).replace(name=None)
        exact = [run for run in runs if _is_run_of(run, config)]
        candidates = exact or [run for run in runs if run.record.name == name and run.has_checkpoints]
        if sound := sound_runs([run.dir for run in candidates[-3:]]):
            standard[name] = sound[-1]
    sweep = find_sweep(runs_dir, SEARCH)
    tried = sweep.settings if sweep else []
    return _assemble(
        standard, [run for setting in tried for run in setting.runs], tried, stored_timings(runs_dir)
    )
