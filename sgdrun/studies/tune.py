"""Searching settings with Optuna.

The search is replayed from its start each time. It is seeded, finished trials come from the run store, and
stopped ones from a small log, so it passes at once over what is done and goes on as if never interrupted.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from sgdrun.config import Config
from sgdrun.config.settings import canonical_key
from sgdrun.errors import InputError, StudyFailed
from sgdrun.files import digest, read_json, write_file, write_json
from sgdrun.progress import progress_bar
from sgdrun.runner import produce
from sgdrun.runner.execute import Progress
from sgdrun.runner.job import Job, JobMaker
from sgdrun.runner.pool import Pool
from sgdrun.store.record import CURVE, folder_name
from sgdrun.store.run import Run, read_columns
from sgdrun.text import records_csv
from sgdrun.training.resolve import check_methods
from sgdrun.training.trainer import checkpoint_count

TUNABLE = ("alpha", "batch_size", "gamma", "beta", "decay")
VALIDATION_FRACTION = 0.2
MILESTONES = (0.25, 0.5)  # the shares of a run at which it may be stopped

Range = tuple[float, float]


class Trial(NamedTuple):
    number: int
    settings: dict[str, float]
    status: str  # finished, diverged or stopped
    value: float | None
    run: str | None


@dataclass(frozen=True)
class Tuning:
    dir: Path
    is_share: bool  # whether the values are shares of rows
    trials: list[Trial]
    best: Trial
    winner: str  # a config, as YAML


def _default_range(key: str, job: Job) -> Range:
    config, n = job.config, len(job.problem.examples)
    alpha, decay = float(config.alpha or 0), config.decay or 1 / job.problem.updates_per_epoch
    return {
        "alpha": (alpha / 30, alpha * 100),
        "batch_size": (min(8, n), min(1024, n)),
        "gamma": (1e-7, 1e-1),
        "beta": (0.5, 0.99),
        "decay": (0.01, 1.0) if config.schedule == "step" else (decay / 100, decay * 100),
    }[key]


def search_space(words: Sequence[str], job: Job) -> dict[str, Range]:
    """Alpha, and each `KEY` or `KEY=LOW:HIGH` in the words."""
    space = {"alpha": _default_range("alpha", job)}
    for word in (part for given in words for part in given.split(",")):
        name, _, ends = word.partition("=")
        key = canonical_key(name, f"--search {word}", TUNABLE)
        try:
            low, high = map(float, ends.split(":")) if ends else _default_range(key, job)
        except ValueError:
            low = high = math.nan
        if not (1 if key == "batch_size" else 1e-30) <= low <= high < (1 if key == "beta" else 1e15):
            raise InputError(
                f"--search {word}: write {key}=LOW:HIGH with 0 < LOW ≤ HIGH, within the range of {key}."
            )
        if key == "batch_size" and job.config.algorithm.startswith("sgd"):
            raise InputError(
                f"--search {word}: algorithm {job.config.algorithm} has no batch size. Choose a minibatch"
                " algorithm."
            )
        check_methods(job.config.replace(**{key: high}, places={key: f"--search {word}"}))
        space[key] = (low, high)
    return space


def _suggest(trial: Any, key: str, low: float, high: float) -> float:
    if key == "batch_size":
        return trial.suggest_int(key, int(low), int(high), log=True)
    if key == "beta":  # what matters is the length of its memory, 1 / (1 − beta)
        return round(1 - trial.suggest_float(key, 1 - high, 1 - low, log=True), 6)
    return float(f"{trial.suggest_float(key, low, high, log=True):.3g}")


class _TrialRunner:
    def __init__(self, pool: Pool, folder: Path, criterion: str) -> None:
        self.pool, self.criterion, self.log = pool, criterion, folder / "stopped.json"
        self.stopped: dict[str, list[float]] = (
            {} if pool.force else read_json(self.log, dict[str, list[float]]) or {}
        )

    def run(
        self, job: Job, is_hopeless: Callable[[int, float], bool], show: Callable[[float], None]
    ) -> Run | None:
        """The trial's run, or None if it is stopped. That depends on its curve alone, not on what is stored."""
        rows = [round(share * (checkpoint_count(job.problem) - 1)) for share in MILESTONES]
        seen: list[float] = []

        def judge(values: Sequence[float]) -> None:
            for value in values[len(seen) :]:
                seen.append(value)
                if is_hopeless(len(seen), value):
                    self.stopped[job.id] = seen
                    write_json(self.log, self.stopped)
                    raise produce.Abandoned

        def milestones(curve: Any) -> list[float]:
            return [float(curve[self.criterion][row]) for row in rows if row < len(curve[self.criterion])]

        def observe(progress: Progress) -> None:
            show(progress.fraction)
            if len(seen) < len(rows) and progress.rows > rows[len(seen)]:
                judge(milestones(read_columns(self.pool.runs_dir / produce.WORK / job.id / CURVE)))

        try:
            judge(self.stopped.get(job.id, []))
            run = produce.obtain(job, self.pool.runs_dir, self.pool.force, self.pool.cores, observe)
            judge(milestones(run.curve))
        except produce.Abandoned:
            return None
        return run


def _new_study(seed: int) -> Any:
    try:
        import optuna
    except ImportError:
        raise InputError("tune needs Optuna. Install sgdrun with its 'tune' extra.") from None
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=8)
    return optuna.create_study(
        sampler=sampler, pruner=optuna.pruners.PercentilePruner(75.0, n_startup_trials=4)
    )


def run_tuning(config: Config, words: Sequence[str], budget: int, criterion: str, pool: Pool) -> Tuning:
    study, make = _new_study(config.seed), JobMaker(keep_checkpoints=False)
    from optuna.trial import TrialState

    validates = criterion == "validation_error" and not config.validation_fraction
    base = config.replace(validation_fraction=VALIDATION_FRACTION) if validates else config
    first = make(base)
    space = search_space(words, first)
    if "gamma" in space and criterion != "validation_error":
        raise InputError(
            "--search gamma: on the training rows the smallest gamma always wins. Select by validation_error."
        )
    derived = {"checkpoint_every": None} if "batch_size" in space else {}
    folder = pool.runs_dir / "tuning" / folder_name(first.name, digest(first.id, space, criterion)[:8])
    trial_runner, trials = _TrialRunner(pool, folder, criterion), []
    own = {
        key: 1 - getattr(first.config, key) if key == "beta" else getattr(first.config, key) for key in space
    }
    study.enqueue_trial(
        {key: own[key] for key, (low, high) in space.items() if low <= getattr(first.config, key) <= high}
    )

    with progress_bar("tuning", budget) as show:
        for number in range(budget):
            trial = study.ask()
            settings = {key: _suggest(trial, key, *ends) for key, ends in space.items()}

            def is_hopeless(milestone: int, value: float, trial: Any = trial) -> bool:
                trial.report(value, milestone)
                return bool(trial.should_prune())

            run = trial_runner.run(
                make(base.replace(**settings, **derived)), is_hopeless, partial(show, number)
            )
            value = getattr(run, criterion, None)
            (
                study.tell(trial, state=TrialState.PRUNED)
                if run is None
                else study.tell(trial, math.inf if value is None else value)
            )
            trials.append(
                Trial(
                    number, settings, run.status if run else "stopped", value, run.dir.name if run else None
                )
            )
            show(number, 1)

    records = [
        {"trial": t.number, **t.settings, "status": t.status, criterion: t.value, "run": t.run}
        for t in trials
    ]
    write_file(folder / "trials.csv", records_csv(records))
    finished = [trial for trial in trials if trial.status == "finished"]
    if not finished:
        raise StudyFailed(
            "every trial diverged. Search lower, as with --search alpha=1e-8:1e-3, or allow more --trials."
        )
    best = min(finished, key=lambda trial: trial.value or 0)
    winner = config.replace(name=f"{first.name}-tuned", **best.settings, **derived)
    is_share = criterion != "train_loss" and first.problem.loss.classifies
    return Tuning(folder, is_share, trials, best, winner.as_yaml())
