"""The wall-clock study: how long each algorithm takes, and why they differ.

Sound timings are kept per machine and per run id, so a second study on the same machine measures only the groups
that were disturbed.
"""

import dataclasses
import importlib.metadata
import logging
import platform
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sgdrun.config import Config
from sgdrun.config.schema import ONLY_AT_THE_END
from sgdrun.data.rows import Split, as_matrix, is_mostly_zeros
from sgdrun.engines.choice import seconds_per_update
from sgdrun.errors import InputError
from sgdrun.files import digest, read_json, write_file, write_json
from sgdrun.methods.problem import Problem
from sgdrun.methods.schedules import step_sizes
from sgdrun.progress import progress_bar
from sgdrun.runner.job import Job, JobMaker
from sgdrun.runner.produce import locked
from sgdrun.store.record import hardware
from sgdrun.studies.probes import Probes
from sgdrun.studies.stopwatch import REPEATS, Timing, Trial, measure
from sgdrun.text import number, records_csv
from sgdrun.threads import serial_blas
from sgdrun.training.trainer import Trainer

ENGINES = ("numpy", "compiled")
BATCH_SIZES = (1, 2, 4, 8, 15, 30, 60, 120, 300, 600)
ACCESSES = ("stored order", "stored order, by index", "random indices", "drawing")
LONGEST_SECONDS = 2.0  # a run that is expected to take longer is timed on its first epochs
FOLDER, RESULT = "bench", "bench.json"
TABLES = {"runs": "bench", "batch_sizes": "batch_size", "accesses": "access", "probes": "causes"}

log = logging.getLogger(__name__)


class Timings(msgspec.Struct, frozen=True):
    runs: list[Timing]  # whole runs
    batch_sizes: list[Timing]  # one epoch in stored order at each batch size
    accesses: list[Timing]  # one epoch of updates, by the way examples are reached
    machine: dict[str, Any]
    probes: list[Timing] = []

    @property
    def disturbed(self) -> int:
        return sum(not timing.reliable for part in TABLES for timing in getattr(self, part))

    def cost_model(self, engine: str) -> tuple[float, float]:
        """Microseconds (per update, per example) that best give time per example = first / B + second."""
        from scipy.optimize import nnls

        timings = [timing for timing in self.batch_sizes if timing.engine == engine]
        relative = np.array([[1 / t.batch_size / t.per_example, 1 / t.per_example] for t in timings])
        per_update, per_example = nnls(relative, np.ones(len(timings)))[0]
        return float(per_update), float(per_example)

    def cost_texts(self, engine: str, digits: int) -> list[str]:
        """The cost model, marked if any timing behind it is unreliable."""
        weakest = min((t for t in self.batch_sizes if t.engine == engine), key=lambda t: t.reliable)
        return [weakest.marked(number(cost, digits)) for cost in self.cost_model(engine)]

    def access_rows(self) -> list[list[str]]:
        """The engine, B, and the microseconds per example for each of ACCESSES."""
        rows: dict[tuple[str, int], list[str]] = {}
        for t in self.accesses:
            row = rows.setdefault((t.engine, t.batch_size), [t.engine, str(t.batch_size)])
            row.append(t.marked(f"{t.per_example:.3f}"))
        return list(rows.values())


def _time_run(problem: Problem, threads: int, factor: float) -> float:
    trainer = Trainer(problem, threads=threads)
    trainer.fit()
    return trainer.seconds * factor


def _time_access(problem: Problem, threads: int, access: str) -> float:
    trainer, n = Trainer(problem, threads=threads), len(problem.examples)
    began = time.perf_counter()
    drawn = trainer.sampler.next_epoch()
    if access == "drawing":
        return time.perf_counter() - began
    order = dict(zip(ACCESSES, (range(n), np.arange(n), drawn), strict=False))[access]
    updates = problem.updates_per_epoch
    alphas = step_sizes(problem.config, 0, updates, updates)
    with serial_blas, np.errstate(all="ignore"):
        began = time.perf_counter()
        trainer.engine.advance(order, alphas, 0)
        return time.perf_counter() - began


class _Planner:
    """Makes the trials on the engines."""

    def __init__(self, threads: int) -> None:
        self.threads, self.make = threads, JobMaker()
        self.dense: dict[int, Split] = {}

    def groups(self, configs: Sequence[Config], engine: str) -> list[tuple[str, list[Trial]]]:
        """Trials that are compared with each other, under the part of `Timings` that they fill."""
        jobs = [self.make(config.replace(engine=engine)) for config in configs]
        last, n = jobs[-1].config, len(jobs[-1].problem.examples)

        def one_epoch(algorithm: str, size: int) -> Job:
            # Alpha grows with B as it does between the standard runs, so that no timing is of a diverged run.
            alpha = float(last.alpha or 0) * min(1, size / int(last.batch_size or 1))
            changes = {"epochs": 1, "checkpoint_every": ONLY_AT_THE_END, "average_from": None}
            return self.make(last.replace(algorithm=algorithm, batch_size=size, alpha=alpha, **changes))

        scans = [one_epoch("minibatch-sequential", size) for size in BATCH_SIZES if size <= n]
        drawing = [one_epoch("minibatch", size) for size in sorted({job.problem.batch_size for job in jobs})]
        return [
            ("runs", [self._trial(job.name, job) for job in jobs]),
            ("batch_sizes", [self._trial("", job) for job in scans]),
            ("accesses", [self._trial(way, job, by_access=True) for job in drawing for way in ACCESSES]),
        ]

    def _trial(self, name: str, job: Job, by_access: bool = False) -> Trial:
        problem, engine, epochs = job.problem, str(job.config.engine), job.problem.epochs
        per_epoch = problem.updates_per_epoch * seconds_per_update(problem, engine)
        timed = min(epochs, max(1, int(LONGEST_SECONDS / per_epoch)))
        blank = Timing(
            name,
            engine,
            job.config.algorithm,
            problem.batch_size,
            len(problem.examples) * epochs,
            [],
            epochs_timed=timed if timed < epochs else None,
        )

        def work() -> float:
            ready = dataclasses.replace(
                problem, config=job.config.replace(epochs=timed), examples=self._examples(job)
            )
            if by_access:
                return _time_access(ready, self.threads, name)
            return _time_run(ready, self.threads, epochs / timed if timed else 1)

        return Trial(blank, job.id, work, timed * per_epoch)

    def _examples(self, job: Job) -> Split:
        """The NumPy engine would unpack them anew for every sample."""
        examples = job.problem.examples
        if job.config.engine != "numpy" or is_mostly_zeros(examples.X):
            return examples
        if id(examples) not in self.dense:
            self.dense[id(examples)] = dataclasses.replace(examples, X=as_matrix(examples.X))
        return self.dense[id(examples)]


def _machine() -> dict[str, Any]:
    return hardware() | {name: importlib.metadata.version(name) for name in ("numpy", "numba")}


def run_bench(configs: Sequence[Config], runs_dir: Path, force: bool, threads: int) -> tuple[Timings, bool]:
    """The timings, and whether all of them were stored already."""
    folder, planner, machine = runs_dir / FOLDER, _Planner(threads), _machine()
    for config in configs:
        if (last := planner.make(config)).config.alpha is None or last.problem.stops_by_itself:
            raise InputError(f"{last.name}: bench times a fixed number of SGD updates. Add epochs=10.")
    groups = [group for engine in ENGINES for group in planner.groups(configs, engine)]
    groups.append(("probes", Probes(last).trials()))

    parts: dict[str, list[Timing]] = {part: [] for part in TABLES}
    total, reused = REPEATS * sum(trial.estimate for _, trials in groups for trial in trials), True
    with locked(runs_dir, FOLDER), progress_bar("timing", total) as show:
        for part, trials in groups:
            key = digest(platform.node(), machine, threads, [(trial.blank, trial.source) for trial in trials])
            path = folder / "timings" / f"{key}.json"
            timings = None if force else read_json(path, list[Timing])
            if timings is None or not all(timing.reliable for timing in timings):
                timings, reused = measure(trials, show), False
                write_json(path, timings)
            parts[part] += timings
        study = Timings(machine=machine, **parts)
        write_json(folder / RESULT, study)
        for part, name in TABLES.items():
            write_file(folder / f"{name}.csv", records_csv([as_record(timing) for timing in parts[part]]))
    if study.disturbed:
        log.warning(
            "The machine was busy. Timings marked † (%d) are unreliable, and the same command takes them again.",
            study.disturbed,
        )
    return study, reused


def as_record(timing: Timing) -> dict[str, Any]:
    return {
        **{key: getattr(timing, key) for key in ("name", "engine", "algorithm", "batch_size")},
        "seconds_mean": timing.mean,
        "seconds_std": timing.spread,
        "count": len(timing.seconds),
        "microseconds_per_example": timing.per_example,
        "reliable": timing.reliable,
        "epochs_timed": timing.epochs_timed,
    }


def stored_timings(runs_dir: Path) -> Timings | None:
    return read_json(runs_dir / FOLDER / RESULT, Timings)
