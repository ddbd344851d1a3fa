"""The classic study: the four standard runs, a search for better settings, and the timings."""

from dataclasses import dataclass
from pathlib import Path

from sgdrun.config import load_config
from sgdrun.config.grid import load_sweep
from sgdrun.config.shipped import STANDARD_RUNS, config_path
from sgdrun.errors import InputError, StudyFailed
from sgdrun.runner.job import JobMaker
from sgdrun.runner.pool import Pool
from sgdrun.store.catalog import sound_runs
from sgdrun.store.replicates import Replicates, group_by_setting, setting_of
from sgdrun.store.run import Run
from sgdrun.studies.bench import Timings, run_bench, stored_timings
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

    def ranked(self, epoch: float | None = None) -> list[Replicates]:
        """The other settings at which no seed diverged, the best first."""
        return sorted((s for s in self.others if not s.diverged), key=lambda s: s.rank("train_error", epoch))

    def best(self, epoch: float | None = None) -> Replicates | None:
        return next(iter(self.ranked(epoch)), None)

    def explored(self) -> list[Replicates]:
        """The best at the end and the best at half time; where they are one, also the runner-up."""
        chosen = [*self.ranked()[:1], *self.ranked(self.half)[:1], *self.ranked()[1:2]]
        return list({id(setting): setting for setting in chosen}.values())[:2]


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
    runs = {outcome.job.id: outcome.run for outcome in pool.run(list(jobs.values())) if outcome.run}
    sweep = run_sweep(spec, pool)
    make.keep_checkpoints = False
    seeds = sorted({config.seed for config in spec.configs})
    drawn = [config for config in configs.values() if "sequential" not in config.algorithm]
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


def from_store(runs_dir: Path, runs: list[Run]) -> Lab:
    """As much of the study as these runs and the runs folder hold. Nothing is trained and no data is read."""
    standard = {}
    for name in STANDARD_RUNS:
        wanted = load_config(config_path(name)).replace(name=None).settings()
        exact = [run for run in runs if all(run.config.get(key) == value for key, value in wanted.items())]
        candidates = exact or [run for run in runs if run.record.name == name and run.has_checkpoints]
        if sound := sound_runs([run.dir for run in candidates[-3:]]):
            standard[name] = sound[-1]
    sweep = find_sweep(runs_dir, SEARCH)
    tried = sweep.settings if sweep else []
    return _assemble(
        standard, [run for setting in tried for run in setting.runs], tried, stored_timings(runs_dir)
    )
