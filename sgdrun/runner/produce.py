"""Getting a job's run: the stored one if it is finished and sound, else a new one.

A run is trained in `runs/.work/<id>/` under a lock, and appears in `runs/` only when it is complete.
"""

import dataclasses
import errno
import logging
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sgdrun.errors import InputError
from sgdrun.files import read_json, write_json
from sgdrun.runner.execute import Execution, Observer
from sgdrun.runner.job import Job
from sgdrun.runner.journal import STATE
from sgdrun.runner.locks import WORK, check_locks, locked
from sgdrun.runner.publish import as_asked, publish, write_record
from sgdrun.store.catalog import folders_by_id
from sgdrun.store.quality import doubts
from sgdrun.store.record import CHECKPOINTS, DamagedRun, folder_name, read_record
from sgdrun.store.run import Run
from sgdrun.text import number
from sgdrun.training.trainer import checkpoint_count

__all__ = [
    "WORK",
    "Abandoned",
    "Outcome",
    "locked",
    "look_up",
    "obtain",
    "prepare",
    "produce",
    "reuse",
    "train",
]

CURVE_ROW_BYTES = 120

log = logging.getLogger(__name__)


class Abandoned(Exception):
    """Raised by an observer to stop a run that nobody will resume."""


class Outcome(NamedTuple):
    job: Job
    folder: Path
    run: Run | None
    failure: str | None = None

    @property
    def status(self) -> str:
        return self.run.status if self.run else "failed"


def _finished_run(job: Job, folder: Path, quiet: bool = False) -> Run | None:
    """The run in the job's folder, if it is sound and has all that the job asks for."""
    if not folder.exists() or not job.reusable:
        return None
    try:
        run = Run(folder).verify()
        if run.record.id != job.id:
            raise DamagedRun(folder, "it holds another run")
    except DamagedRun:
        if not quiet:
            log.warning("%s is damaged, and is trained again.", folder)
        return None
    run.cached = True
    if not run.record.repeatable:
        return None
    return run if run.has_checkpoints or not job.keep_checkpoints else None


def look_up(job: Job, runs_dir: Path, known: Mapping[str, Path], force: bool) -> Outcome:
    """The job's folder, and its run if that is finished. A run stays in the folder where it was first stored."""
    folder = known.get(job.id) or runs_dir / folder_name(job.name, job.id)
    if not force and (run := _finished_run(job, folder)):
        return Outcome(job, folder, run)
    if (folder / CHECKPOINTS).exists():  # a repeat takes nothing away
        job = dataclasses.replace(job, keep_checkpoints=True)
    return Outcome(job, folder, None)


def reuse(run: Run, job: Job) -> Run:
    """Let a finished run answer to the job's name, and point at the data where the job found it."""
    asked = as_asked(run.record, job, run.dir, run.record)
    if asked != run.record:
        with suppress(OSError, InputError), locked(run.dir.parent, job.id):  # a read-only store still serves
            stored = read_record(run.dir)  # another command may have added a name meanwhile
            asked = as_asked(stored, job, run.dir, stored)
            write_record(asked, run.dir)
        run.record = asked
    return run


def prepare(jobs: Sequence[Job], runs_dir: Path) -> None:
    """Refuse at once what cannot be stored, rather than after hours."""
    if jobs:
        _check_space(jobs, runs_dir)
        check_locks(runs_dir)


def _check_space(jobs: Sequence[Job], runs_dir: Path) -> None:
    needed = 0
    for job in jobs:
        problem = job.problem
        per_checkpoint = CURVE_ROW_BYTES + problem.parameter_bytes * job.keep_checkpoints
        begun = sum(file.stat().st_size for file in (runs_dir / WORK / job.id).glob("*.npy"))
        needed += checkpoint_count(problem) * per_checkpoint + problem.parameter_bytes - begun
    existing = next(
        folder for folder in (runs_dir.absolute(), *runs_dir.absolute().parents) if folder.exists()
    )
    if needed > (free := shutil.disk_usage(existing).free):
        raise InputError(
            f"{runs_dir}: the checkpoints need {number(needed / 1e6, 2)} MB, but the disk has"
            f" {number(free / 1e6, 2)} MB free. Raise checkpoint_every, free some space, or choose another"
            " --runs-dir."
        )


def obtain(
    job: Job, runs_dir: Path, force: bool = False, threads: int = 1, observer: Observer | None = None
) -> Run:
    """One job's run, by the steps that a `Pool` takes for many. A failure is raised, and doubts are logged."""
    job, folder, run, _ = look_up(job, runs_dir, folders_by_id(runs_dir, job.id), force)
    if run:
        run = reuse(run, job)
    else:
        prepare([job], runs_dir)
        run = train(job, folder, force, threads, observer)
    for doubt in doubts(run, run.record.trivial_rule):
        log.warning("%s: %s", run.dir, doubt)
    return run


def train(job: Job, folder: Path, force: bool, threads: int, observer: Observer | None = None) -> Run:
    return produce(job, folder, force, lambda work: Execution(job, work, threads).run(observer))


def produce(job: Job, folder: Path, force: bool, fill: Callable[[Path], None]) -> Run:
    """Have `fill` write the run's files into a work folder, unless another command got there first."""
    with locked(folder.parent, job.id):
        folder = _claim(folder, job.id)
        run = None if force else _finished_run(job, folder, quiet=True)
        if run is None:
            publish(job, _filled(job, folder.parent, fill), folder)
            return Run(folder)
    return reuse(run, job)


def _claim(folder: Path, id: str) -> Path:
    """The run's one folder, even if another command has just stored it under another name.

    A note beside the lock saves listing all runs again for each job.
    """
    note = folder.parent / WORK / f"{id}.folder"
    if folder.exists():
        return folder
    claimed = folder.parent / Path(read_json(note, str) or folder.name).name
    if claimed.name.endswith(f"-{id}") and claimed.exists():
        return claimed
    write_json(note, folder.name)
    return folder


def _filled(job: Job, runs_dir: Path, fill: Callable[[Path], None]) -> Path:
    work = runs_dir / WORK / job.id
    if not job.reusable:
        shutil.rmtree(work, ignore_errors=True)
    work.mkdir(exist_ok=True)
    try:
        fill(work)
    except BaseException as error:
        if isinstance(error, Abandoned) or not (work / STATE).exists():
            shutil.rmtree(work, ignore_errors=True)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EFBIG):
            error.filename = error.filename or str(runs_dir)
        raise
    return work
