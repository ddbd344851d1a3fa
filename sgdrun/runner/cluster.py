"""Runs on dask.distributed. Workers share no disk with the user: data goes out once, and files come back."""

import dataclasses
import functools
import logging
import queue
import tempfile
import warnings
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sgdrun.data.dataset import Dataset
from sgdrun.errors import InputError, StudyFailed
from sgdrun.files import NUMERICAL_CODE, source_digest
from sgdrun.runner import produce
from sgdrun.runner.attempts import Result, Task, attempt, failure_text
from sgdrun.runner.execute import Execution
from sgdrun.runner.job import Job
from sgdrun.store import record

CONNECT_SECONDS = 10
POLL_SECONDS = 0.25  # between looks for workers that have come or gone
SAME_EVERYWHERE = "Install the same one on every machine."

log = logging.getLogger(__name__)


def train_remotely(job: Job, code: str, dataset: Dataset) -> dict[str, bytes]:
    if source_digest(*NUMERICAL_CODE) != code:
        raise InputError(f"the worker has another version of sgdrun. {SAME_EVERYWHERE}")
    with tempfile.TemporaryDirectory(prefix="sgdrun-") as folder:
        Execution(dataclasses.replace(job, dataset=dataset), Path(folder), threads=1).run(None)
        return {file.name: file.read_bytes() for file in Path(folder).iterdir() if file.name in record.FILES}


def _itself(dataset: Dataset) -> Dataset:
    return dataset


def _write_files(files: dict[str, bytes], work: Path) -> None:
    for file in work.iterdir():
        file.unlink()
    for name in record.FILES & files.keys():
        (work / name).write_bytes(files[name])


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """Dask logs a traceback for each of the troubles that get one message here."""
    loggers = [
        logging.getLogger(name) for name in ("distributed", "distributed.client", "tornado", "asyncio")
    ]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.CRITICAL + 1)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="distributed")
            warnings.filterwarnings("ignore", message="Sending large graph")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def _versions(machine: dict[str, Any]) -> dict[str, str]:
    packages = machine["packages"]
    python = ".".join(packages["python"].split(".")[:2])
    return {"Dask": packages["dask"], "distributed": packages["distributed"], "Python": python}


class _Dispatcher:
    """Hands each run to a worker with a free thread, so that one that joins late gets its share at once."""

    def __init__(self, client: Any, address: str, tasks: list[Task]) -> None:
        self.client, self.address, self.waiting = client, address, deque(tasks)
        self.code = source_digest(*NUMERICAL_CODE)
        self.data: dict[int, Any] = {}
        self.running: dict[Any, tuple[Task, str]] = {}  # by future, with the worker that it was given to
        self.done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.checked: set[str] = set()
        self.had_workers = True

    def results(self) -> Iterator[tuple[Task, dict[str, bytes] | str]]:
        """Each task with its files, or with why there are none."""
        with self._needing_the_scheduler():
            self._check_versions()
            self._check_scheduler()
        while self.waiting or self.running:
            with self._needing_the_scheduler():
                self._hand_out()
                try:
                    future = self.done.get(timeout=POLL_SECONDS)
                except queue.Empty:
                    continue
                task, _ = self.running.pop(future)
                self._hand_out()
                files = self._collect(future)
            yield task, files

    @contextmanager
    def _needing_the_scheduler(self) -> Iterator[None]:
        lost = StudyFailed(
            f"{self.address}: the connection to the Dask scheduler was lost. The finished runs are stored; start"
            " the scheduler and give the same command again."
        )
        if self.client.status != "running":
            raise lost
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError) or self.client.status != "running":
                raise lost from None
            raise

    def _check_versions(self) -> None:
        found = self.client.get_versions()
        machines = {"the scheduler": found["scheduler"]}
        machines |= {f"the worker {name}": each for name, each in found["workers"].items()}
        ours = _versions(found["client"])
        for machine, description in machines.items():
            for name, version in _versions(description).items():
                if version != ours[name]:
                    raise InputError(
                        f"{self.address}: {machine} has {name} {version}, but this machine has {ours[name]}."
                        f" {SAME_EVERYWHERE}"
                    )

    def _check_scheduler(self) -> None:
        """It unpacks the runs, and so needs sgdrun too."""
        try:
            self.client.run_on_scheduler(source_digest)
        except ImportError:
            raise InputError(f"{self.address}: the scheduler has no sgdrun. Install it there too.") from None

    def _check_newcomers(self, workers: list[str]) -> None:
        self._check_versions()
        answers = self.client.run(source_digest, *NUMERICAL_CODE, workers=workers, on_error="return")
        for worker, answer in answers.items():
            has_gone = isinstance(answer, OSError)
            if answer != self.code and not has_gone:
                raise InputError(
                    f"{self.address}: the worker {worker} has another version of sgdrun, or none. {SAME_EVERYWHERE}"
                )
        self.checked.update(workers)

    def _hand_out(self) -> None:
        threads = self.client.nthreads()
        if self.had_workers and not threads:
            log.info("Waiting for a worker. Start one with 'dask worker %s'.", self.address)
        self.had_workers = bool(threads)
        if newcomers := sorted(threads.keys() - self.checked):
            self._check_newcomers(newcomers)
        free = Counter(threads) - Counter(worker for _, worker in self.running.values())
        for worker in free.elements():
            if self.waiting:
                self._submit(self.waiting.popleft(), worker)

    def _submit(self, task: Task, worker: str) -> None:
        job, _ = task
        key = id(job.dataset)
        if key not in self.data or self.data[key].status == "error":
            # As a task, unlike scattered data, the scheduler can make it again when its last copy has died.
            self.data[key] = self.client.submit(functools.partial(_itself, job.dataset), pure=False)
        without_data = dataclasses.replace(job, dataset=dataclasses.replace(job.dataset, splits={}))
        call = functools.partial(train_remotely, without_data, self.code)
        future = self.client.submit(
            call, self.data[key], pure=False, workers=[worker], allow_other_workers=True
        )
        self.running[future] = task, worker
        future.add_done_callback(self.done.put)

    def _collect(self, future: Any) -> dict[str, bytes] | str:
        from distributed import KilledWorker

        if future.cancelled():
            raise ConnectionError
        try:
            files: dict[str, bytes] = future.result()
        except KilledWorker:
            return "each worker that took it died. If memory ran out, give the workers more."
        except Exception as error:
            if future.status != "error":  # not the run's own failure
                raise
            return failure_text(error)
        finally:
            future.release()
        return files


def on_cluster(tasks: list[Task], address: str, force: bool) -> Iterator[Result]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install sgdrun with its 'cluster' extra.") from None
    if not all(job.reusable for job, _ in tasks):
        raise InputError(
            "a function of your own program cannot travel to a cluster. Put it into a file, and give that to"
            " 'sgdrun --plugin'."
        )
    if plugin := next((each for job, _ in tasks for each in job.plugins if each.neighbours), None):
        raise InputError(
            f"{plugin.path}: it imports files beside it, and only the plugin itself travels to a cluster. Move"
            " their code into it."
        )
    with _quiet_dask():
        try:
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except Exception as error:  # a Dask of another version may fail in any way
            raise InputError(
                f"{address}: no Dask scheduler answers ({error}). Start one with 'dask scheduler', from the same"
                " version of Dask as here."
            ) from None
        try:
            for (job, folder), files in _Dispatcher(client, address, tasks).results():
                if isinstance(files, str):
                    yield job.id, files
                else:
                    yield attempt(
                        job.id, produce.produce, job, folder, force, functools.partial(_write_files, files)
                    )
        finally:
            with suppress(OSError):  # the scheduler has gone
                client.close(timeout=CONNECT_SECONDS)
