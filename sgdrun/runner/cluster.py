"""Runs on dask.distributed. Workers share no disk with the user: data goes out once, and files come back."""

import dataclasses
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sgdrun.data.dataset import Dataset
from sgdrun.errors import InputError
from sgdrun.files import NUMERICAL_CODE, source_digest
from sgdrun.runner import produce
from sgdrun.runner.execute import Execution
from sgdrun.runner.job import Job
from sgdrun.runner.pool import Result, Task, attempt
from sgdrun.store import record

CONNECT_SECONDS = 10
WORKER_SECONDS = 120


def train_remotely(job: Job, code: str, dataset: Dataset) -> dict[str, bytes]:
    if source_digest(*NUMERICAL_CODE) != code:
        raise InputError("the worker has another version of sgdrun. Install the same one on every machine.")
    with tempfile.TemporaryDirectory(prefix="sgdrun-") as folder:
        Execution(dataclasses.replace(job, dataset=dataset), Path(folder), threads=1).run(None)
        return {file.name: file.read_bytes() for file in Path(folder).iterdir() if file.name in record.FILES}


def _receive(future: Any, work: Path) -> None:
    files = future.result()
    for file in work.iterdir():
        file.unlink()
    for name in record.FILES & files.keys():
        (work / name).write_bytes(files[name])


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install sgdrun with its 'cluster' extra.") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{address}: no Dask scheduler answers ({error}). Start one with 'dask scheduler'."
        ) from None
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        client.close()
        raise InputError(
            f"{address}: the scheduler has no workers. Start some with 'dask worker {address}'."
        ) from None
    return client


def on_cluster(tasks: list[Task], address: str, force: bool) -> Iterator[Result]:
    with _connect(address) as client:
        from distributed import as_completed

        datasets = {id(job.dataset): job.dataset for job, _ in tasks}
        # Every worker gets a copy, so the data outlives any one of them.
        sent = client.scatter(list(datasets.values()), broadcast=True, hash=False, direct=False)
        remote = dict(zip(datasets, sent, strict=True))
        futures = {}
        for job, folder in tasks:
            without_data = dataclasses.replace(job, dataset=dataclasses.replace(job.dataset, splits={}))
            call = functools.partial(train_remotely, without_data, source_digest(*NUMERICAL_CODE))
            futures[client.submit(call, remote[id(job.dataset)], pure=False)] = job, folder
        for future in as_completed(futures, loop=client.loop):
            job, folder = futures.pop(future)
            yield attempt(job.id, produce.produce, job, folder, force, functools.partial(_receive, future))
            future.release()
