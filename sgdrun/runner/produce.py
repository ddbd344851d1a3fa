"""Getting a job's run: the stored one if it is finished and sound, else a new one.

A run is trained in `runs/.work/<id>/` under a lock, and appears in `runs/` only when it is complete.
"""

import errno
import logging
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from sgdrun.errors import InputError
from sgdrun.files import file_digest, write_json
from sgdrun.runner.execute import Execution, Observer
from sgdrun.runner.job import Job
from sgdrun.runner.journal import STATE
from sgdrun.store import record
from sgdrun.store.catalog import folders_by_id
from sgdrun.store.record import DamagedRun, Stored, folder_name
from sgdrun.store.run import Run
from sgdrun.text import number
from sgdrun.training.trainer import checkpoint_count

WORK = ".work"
CURVE_ROW_BYTES = 120

log = logging.getLogger(__name__)


class Abandoned(Exception):
    """Raised by an observer to stop a run that nobody will resume."""


def finished_run(job: Job, folder: Path, quiet: bool = False) -> Run | None:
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
    return run if run.has_checkpoints or not job.keep_checkpoints else None


def add_alias(run: Run, name: str) -> None:
    """Let a reused run be found under the name that it was just asked for by."""
    if name not in (run.record.name, *run.record.aliases):
        with suppress(OSError), locked(run.dir.parent, run.record.id):  # a read-only store still serves
            stored = record.read_record(run.dir)
            run.record = msgspec.structs.replace(stored, aliases=[*stored.aliases, name])
            write_json(run.dir / record.RECORD, run.record)


def check_space(jobs: Sequence[Job], runs_dir: Path) -> None:
    """Refuse at once what cannot fit, rather than after hours."""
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


@contextmanager
def locked(runs_dir: Path, name: str) -> Iterator[None]:
    """The system frees the lock of a killed process, so none is ever stale."""
    (runs_dir / WORK).mkdir(parents=True, exist_ok=True)
    lock = FileLock(runs_dir / WORK / f"{name}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another command that is at the same work.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def folder_for(job: Job, runs_dir: Path, known: Mapping[str, Path]) -> Path:
    """A run keeps the name under which it was first stored."""
    return known.get(job.id) or runs_dir / folder_name(job.name, job.id)


def obtain(
    job: Job, runs_dir: Path, force: bool = False, threads: int = 1, observer: Observer | None = None
) -> Run:
    folder = folder_for(job, runs_dir, folders_by_id(runs_dir, job.id))
    if not force and (run := finished_run(job, folder)):
        add_alias(run, job.name)
        return run
    check_space([job], runs_dir)
    return train(job, folder, force, threads, observer)


def train(job: Job, folder: Path, force: bool, threads: int, observer: Observer | None = None) -> Run:
    return produce(job, folder, force, lambda work: Execution(job, work, threads).run(observer))


def produce(job: Job, folder: Path, force: bool, fill: Callable[[Path], None]) -> Run:
    """Have `fill` write the run's files into a work folder, unless another command got there first."""
    runs_dir = folder.parent
    work = runs_dir / WORK / job.id
    with locked(runs_dir, job.id):
        if not force and (run := finished_run(job, folder, quiet=True)):
            return run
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
        return Run(_publish(work, folder))


def _publish(work: Path, folder: Path) -> Path:
    for leftover in (work / STATE, *work.glob(".*.tmp")):
        leftover.unlink(missing_ok=True)
    if not folder.exists():
        return work.rename(folder)
    # Over an older result, file by file: the folder never vanishes, and what the user put in it stays.
    _announce_successors(work, folder)
    for file in sorted(work.iterdir(), key=lambda file: file.name == record.RECORD):
        file.replace(folder / file.name)
    work.rmdir()
    return folder


def _announce_successors(work: Path, folder: Path) -> None:
    """Let the old record accept the new files too, so that a kill among the moves leaves a sound run."""
    with suppress(InputError, FileNotFoundError):  # a damaged run has nothing to lose
        old, coming, files = record.read_record(folder), record.read_record(work).files, {}
        for name, stored in old.files.items():
            if stored.successor and stored.successor.digest == file_digest(folder / name):
                stored = stored.successor  # an earlier repeat was killed after moving it
            files[name] = Stored(stored.size, stored.digest, coming.get(name))
        write_json(folder / record.RECORD, msgspec.structs.replace(old, files=files))
