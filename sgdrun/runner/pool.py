"""Making many runs: on this machine's cores, or on a Dask cluster."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sgdrun.engines.choice import seconds_per_update
from sgdrun.progress import Show, progress_bar
from sgdrun.runner import produce
from sgdrun.runner.attempts import Result, Task, attempt
from sgdrun.runner.execute import Observer, Progress
from sgdrun.runner.job import Job
from sgdrun.runner.produce import Outcome as Outcome
from sgdrun.store.catalog import folders_by_id
from sgdrun.store.quality import UNREPEATABLE
from sgdrun.store.replicates import describe
from sgdrun.store.run import Run
from sgdrun.text import counted
from sgdrun.threads import available_cores, serial_blas

PROCESSES_ABOVE_SECONDS = 2.0  # of NumPy engine, which holds the GIL; compiled runs share one process
ATTEMPTS = 3  # after a worker process was killed

log = logging.getLogger(__name__)


@dataclass
class Pool:
    """Where runs are stored, and what makes them."""

    runs_dir: Path = Path("runs")
    force: bool = False
    workers: int | None = None  # None: every core
    scheduler: str | None = None
    on_outcome: Callable[[Outcome], None] | None = None

    def __post_init__(self) -> None:
        self.made: set[str] = set()  # `force` repeats a run once, however often a study asks for it
        self.failures = 0
        self.has_met_unrepeatable = False

    @property
    def cores(self) -> int:
        return self.workers or available_cores()

    def look_up(self, jobs: Sequence[Job]) -> list[Outcome]:
        """An outcome for each distinct job, with its run if that is finished."""
        known, outcomes = folders_by_id(self.runs_dir), {}
        for job in jobs:
            if job.id not in outcomes:
                repeat = self.force and job.id not in self.made
                outcomes[job.id] = produce.look_up(job, self.runs_dir, known, repeat)
        return list(outcomes.values())

    def run(self, jobs: Sequence[Job], title: str = "") -> list[Outcome]:
        """An outcome for each distinct job, in order. A failure does not stop the others."""
        outcomes = {outcome.job.id: outcome for outcome in self.look_up(jobs)}
        tasks = [(job, folder) for job, folder, run, _ in outcomes.values() if run is None]
        produce.prepare([job for job, _ in tasks], self.runs_dir)
        for outcome in outcomes.values():
            if outcome.run:
                produce.reuse(outcome.run, outcome.job)
                if self.on_outcome:
                    self.on_outcome(outcome)
        with progress_bar(title or counted(len(tasks), "run"), len(tasks)) as show:
            for id, result in self._make(tasks, show):
                show(id, 1.0)
                outcomes[id] = self._conclude(outcomes[id], result)
        return list(outcomes.values())

    def _conclude(self, outcome: Outcome, result: Run | str) -> Outcome:
        self.made.add(outcome.job.id)
        if isinstance(result, str):
            self.failures += 1
            config = outcome.job.config
            setting = describe(config.settings(), ("alpha", "batch_size", *config.own, "seed"))
            log.error("%s (%s) failed: %s", outcome.job.name, setting, result)
            outcome = outcome._replace(failure=result)
        else:
            outcome = outcome._replace(run=result, folder=result.dir)
            if not result.record.repeatable and not self.has_met_unrepeatable:
                self.has_met_unrepeatable = True
                log.warning("%s: %s", result.dir, UNREPEATABLE)
        if self.on_outcome:
            self.on_outcome(outcome)
        return outcome

    def _make(self, tasks: list[Task], show: Show) -> Iterator[Result]:
        if not tasks:
            return
        if self.scheduler:
            from sgdrun.runner.cluster import on_cluster

            yield from on_cluster(tasks, self.scheduler, self.force)
            return
        workers = min(self.cores, len(tasks))
        if (
            workers > 1
            and _numpy_seconds(tasks) > PROCESSES_ABOVE_SECONDS
            and all(job.reusable for job, _ in tasks)
        ):
            yield from _in_processes(tasks, workers, self.force)
        else:
            yield from _in_threads(tasks, workers, self.cores // workers, self.force, show)


def _numpy_seconds(tasks: list[Task]) -> float:
    problems = (job.problem for job, _ in tasks if job.config.engine == "numpy")
    return sum(problem.total_updates * seconds_per_update(problem, "numpy") for problem in problems)


def _in_threads(tasks: list[Task], workers: int, threads: int, force: bool, show: Show) -> Iterator[Result]:
    stopped = threading.Event()

    def observer_for(id: str) -> Observer:
        def observe(progress: Progress) -> None:
            if stopped.is_set():
                raise InterruptedError
            show(id, progress.fraction)

        return observe

    def make(job: Job, folder: Path) -> Result:
        return attempt(job.id, produce.train, job, folder, force, threads, observer_for(job.id))

    if workers == 1:
        yield from (make(*task) for task in tasks)
        return
    from joblib import Parallel, delayed

    parallel = Parallel(workers, backend="threading", return_as="generator_unordered")
    try:
        with serial_blas:  # if the caller has set a limit, only this thread can change it
            yield from parallel(delayed(make)(*task) for task in tasks)
    finally:
        stopped.set()


def _die_with(parent: int) -> None:
    """End a worker as soon as its parent has gone, however that was killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _in_processes(tasks: list[Task], workers: int, force: bool) -> Iterator[Result]:
    """Joblib maps each large array into the workers once."""
    from concurrent.futures.process import BrokenProcessPool

    from joblib import Parallel, delayed

    waiting = {job.id: (job, folder) for job, folder in tasks}
    for _ in range(ATTEMPTS):
        parallel = Parallel(
            workers,
            return_as="generator_unordered",
            batch_size=1,
            initializer=_die_with,
            initargs=(os.getpid(),),
        )
        with suppress(BrokenProcessPool):
            calls = [delayed(attempt)(id, produce.train, *task, force, 1) for id, task in waiting.items()]
            for id, result in parallel(calls):
                del waiting[id]
                yield id, result
            return
        log.warning("A worker process died; starting the unfinished runs again.")
    yield from ((id, "its worker process died repeatedly. If memory ran out, try -j 1.") for id in waiting)
