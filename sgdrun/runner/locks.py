"""Taking turns with other commands."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from sgdrun.errors import InputError

WORK = ".work"
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)

log = logging.getLogger(__name__)


def _lock(runs_dir: Path, name: str) -> BaseFileLock:
    """The system frees the lock of a killed process. A marker file in its place would stay for ever."""
    (runs_dir / WORK).mkdir(parents=True, exist_ok=True)
    return FileLock(runs_dir / WORK / f"{name}.lock", fallback_to_soft=False)


def _take_if_free(lock: BaseFileLock, runs_dir: Path) -> bool:
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return False
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
        raise InputError(
            f"{runs_dir}: this file system has no file locks, which keep commands from spoiling each other's"
            " runs. Choose a --runs-dir on a local disk."
        ) from None
    return True


def check_locks(runs_dir: Path) -> None:
    """Refuse a folder without locks once, rather than for each run."""
    lock = _lock(runs_dir, "check")
    if _take_if_free(lock, runs_dir):
        lock.release()


@contextmanager
def locked(runs_dir: Path, name: str) -> Iterator[None]:
    lock = _lock(runs_dir, name)
    if not _take_if_free(lock, runs_dir):
        log.info("Waiting for another command that is at the same work.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
