"""The wall-clock study: how long each algorithm takes, and why they differ.

Timings are kept per machine and per run id, so a second study on the same machine measures nothing.
"""

import dataclasses
import importlib.metadata
import platform
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sgdrun.config import Config
from sgdrun.config.schema import ONLY_AT_THE_END
from sgdrun.engines.choice import seconds_per_update
from sgdrun.files import digest, read_json, write_file, write_json
from sgdrun.methods.schedules import step_sizes
from sgdrun.progress import Show, progress_bar
from sgdrun.runner.job import Job, JobMaker
from sgdrun.runner.produce import locked
from sgdrun.store.record import hardware
from sgdrun.text import records_csv
from sgdrun.threads import serial_blas
from sgdrun.training.trainer import Trainer

ENGINES = ("numpy", "compiled")
REPEATS = 5
BATCH_SIZES = (1, 2, 4, 8, 15, 30, 60, 120, 300, 600)
ACCESSES = ("stored order", "stored order, by index", "random indices", "drawing")
FOLDER, RESULT = "bench", "bench.json"

Group = list[tuple[str, Job, Callable[[Job], float]]]  # a name, a job and its stopwatch


class Timing(msgspec.Struct, frozen=True):
    name: str  # a config's name, or one of ACCESSES
    engine: str
    algorithm: str
    batch_size: int
    examples: int
    seconds: list[float]

    @property
    def mean(self) -> float:
        return statistics.mean(self.seconds)

    @property
    def spread(self) -> float:
        return statistics.stdev(self.seconds)

    @property
    def per_example(self) -> float:
        """In microseconds, by the median."""
        return 1e6 * statistics.median(self.seconds) / max(self.examples, 1)


class Timings(msgspec.Struct, frozen=True):
    runs: list[Timing]  # whole runs
    batch_sizes: list[Timing]  # one epoch in stored order at each batch size
    accesses: list[Timing]  # one epoch of updates, by the way examples are reached
    machine: dict[str, Any]

    def cost_model(self, engine: str) -> tuple[float, float]:
        """Microseconds (per update, per example) that best give time per example = first / B + second."""
        from scipy.optimize import nnls

        timings = [timing for timing in self.batch_sizes if timing.engine == engine]
        relative = np.array([[1 / t.batch_size / t.per_example, 1 / t.per_example] for t in timings])
        per_update, per_example = nnls(relative, np.ones(len(timings)))[0]
        return float(per_update), float(per_example)

    def access(self, engine: str, batch_size: int) -> dict[str, Timing]:
        return {t.name: t for t in self.accesses if (t.engine, t.batch_size) == (engine, batch_size)}


def _time_run(job: Job, threads: int) -> float:
    trainer = Trainer(job.problem, threads=threads)
    trainer.fit()
    return trainer.seconds


def _time_access(job: Job, threads: int, access: str) -> float:
    trainer, n = Trainer(job.problem, threads=threads), len(job.problem.examples)
    began = time.perf_counter()
    drawn = trainer.sampler.next_epoch()
    if access == "drawing":
        return time.perf_counter() - began
    order = dict(zip(ACCESSES, (range(n), np.arange(n), drawn), strict=False))[access]
    updates = job.problem.updates_per_epoch
    alphas = step_sizes(job.config, 0, updates, updates)
    with serial_blas, np.errstate(all="ignore"):
        began = time.perf_counter()
        trainer.engine.advance(order, alphas, 0)
        return time.perf_counter() - began


def _machine() -> dict[str, Any]:
    return hardware() | {name: importlib.metadata.version(name) for name in ("numpy", "numba")}


def _stopwatches(configs: Sequence[Config], threads: int) -> list[Group]:
    """What to time, in groups whose members are timed in turns so that a slow spell hits all alike."""
    make, whole = JobMaker(), partial(_time_run, threads=threads)
    groups: list[Group] = []
    for engine in ENGINES:
        jobs = [make(config.replace(engine=engine)) for config in configs]
        last, n = jobs[-1].config, len(jobs[-1].problem.examples)

        def one_epoch(algorithm: str, size: int, last: Config = last) -> Job:
            # Alpha grows with B as it does between the standard runs, so that no timing is of a diverged run.
            alpha = float(last.alpha or 0) * min(1, size / int(last.batch_size or 1))
            changes = {"epochs": 1, "checkpoint_every": ONLY_AT_THE_END, "average_from": None}
            return make(last.replace(algorithm=algorithm, batch_size=size, alpha=alpha, **changes))

        sizes = sorted({job.problem.batch_size for job in jobs})
        groups += [
            [(job.name, job, whole) for job in jobs],
            [("", one_epoch("minibatch-sequential", size), whole) for size in BATCH_SIZES if size <= n],
            [
                (access, one_epoch("minibatch", size), partial(_time_access, threads=threads, access=access))
                for size in sizes
                for access in ACCESSES
            ],
        ]
    return groups


def _measure(group: Group, show: Show) -> list[Timing]:
    for _, job, stopwatch in group:
        stopwatch(dataclasses.replace(job, config=job.config.replace(epochs=1)))  # the warm-up
    timings = [
        Timing(
            name,
            str(job.config.engine),
            job.config.algorithm,
            job.problem.batch_size,
            len(job.problem.examples) * job.problem.epochs,
            [],
        )
        for name, job, _ in group
    ]
    for _ in range(REPEATS):
        for timing, (_, job, stopwatch) in zip(timings, group, strict=True):
            timing.seconds.append(stopwatch(job))
            show((timing.name, job.id), len(timing.seconds) * _estimated_seconds(job))
    return timings


def run_bench(configs: Sequence[Config], runs_dir: Path, force: bool, threads: int) -> tuple[Timings, bool]:
    """The timings, and whether all of them were stored already."""
    folder, groups = runs_dir / FOLDER, _stopwatches(configs, threads)
    results, reused = [], True
    total = REPEATS * sum(_estimated_seconds(job) for group in groups for _, job, _ in group)
    with locked(runs_dir, FOLDER), progress_bar("timing", total) as show:
        for group in groups:
            key = digest(platform.node(), _machine(), threads, [(name, job.id) for name, job, _ in group])
            path = folder / "timings" / f"{key}.json"
            timings = None if force else read_json(path, list[Timing])
            if timings is None:
                timings, reused = _measure(group, show), False
                write_json(path, timings)
            results.append(timings)
        runs, batch_sizes, accesses = (results[kind] + results[kind + 3] for kind in range(3))
        study = Timings(runs, batch_sizes, accesses, _machine())
        write_json(folder / RESULT, study)
        for name, some in (("bench", runs), ("batch_size", batch_sizes), ("access", accesses)):
            write_file(folder / f"{name}.csv", records_csv([as_record(timing) for timing in some]))
    return study, reused


def as_record(timing: Timing) -> dict[str, Any]:
    return {
        **{key: getattr(timing, key) for key in ("name", "engine", "algorithm", "batch_size")},
        "seconds_mean": timing.mean,
        "seconds_std": timing.spread,
        "count": len(timing.seconds),
        "microseconds_per_example": timing.per_example,
    }


def stored_timings(runs_dir: Path) -> Timings | None:
    return read_json(runs_dir / FOLDER / RESULT, Timings)


def _estimated_seconds(job: Job) -> float:
    return job.problem.total_updates * seconds_per_update(job.problem, str(job.config.engine))
