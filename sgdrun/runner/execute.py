"""Training one job into a folder, from its start or from where it was killed."""

import datetime
import io
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sgdrun.data.rows import Array
from sgdrun.errors import InputError
from sgdrun.files import file_digest, write_file, write_json
from sgdrun.methods.problem import weights_and_bias
from sgdrun.runner.job import Job
from sgdrun.runner.journal import Journal, npy_header
from sgdrun.store import record
from sgdrun.store.record import CHECKPOINTS, CURVE, TIMES, Record, Stored
from sgdrun.threads import serial_blas
from sgdrun.training.evaluation import Evaluator, Metrics, has_diverged
from sgdrun.training.trainer import Trainer, checkpoint_count

SAVE_EVERY_SECONDS = 4.0

log = logging.getLogger(__name__)


class Progress(msgspec.Struct):
    """How far the curve has come. An observer sees it after each stretch, and may raise to stop the run."""

    fraction: float = 0.0
    rows: int = 0
    first_loss: float = 0.0
    latest: Metrics | None = None
    diverged_at: int | None = None
    evaluate_seconds: float = 0.0
    waiting: list[tuple[int, float]] = []


Observer = Callable[[Progress], None]


class Execution:
    def __init__(self, job: Job, folder: Path, threads: int) -> None:
        self.job, self.folder, self.problem = job, folder, job.problem
        count = checkpoint_count(self.problem)
        self.trainer = Trainer(self.problem, threads=threads)
        self.evaluator = Evaluator(self.problem, job.dataset.splits, count, threads)
        self.progress = Progress()
        self.stack = np.empty((self.evaluator.stack_size, *self.problem.parameter_shape), job.config.dtype)
        self.last_sound = np.zeros_like(self.stack[0])
        self.metric_names = Metrics._fields[: 4 if "validation" in job.dataset.splits else 3]
        headers = {
            CURVE: _csv_line("epoch", "updates", *self.metric_names),
            TIMES: _csv_line("updates", "seconds"),
        }
        if job.keep_checkpoints:
            headers[CHECKPOINTS] = self._checkpoints_header(count)
        self.journal = Journal(folder, headers)

    def run(self, observer: Observer | None) -> None:
        trainer = self.trainer
        if saved := self.journal.begin():
            self._restore(saved)
        else:
            self._add_checkpoint(next(trainer.checkpoints()))
        last_save = time.monotonic()
        with serial_blas:
            while not trainer.finished and self.progress.diverged_at is None:
                if time.monotonic() - last_save > SAVE_EVERY_SECONDS:
                    self._save()
                    last_save = time.monotonic()
                if (parameters := trainer.advance()) is not None:
                    self._add_checkpoint(parameters)
                if observer:
                    self.progress.fraction = trainer.done / self.problem.total_updates
                    observer(self.progress)
        self._write_results()

    def _add_checkpoint(self, parameters: Array) -> None:
        waiting = self.progress.waiting
        self.stack[len(waiting)] = parameters
        waiting.append((self.trainer.done, self.trainer.seconds))
        if len(waiting) == len(self.stack) or self.trainer.finished or not np.isfinite(parameters).all():
            self._evaluate_waiting()

    def _evaluate_waiting(self) -> None:
        progress, began = self.progress, time.perf_counter()
        assessed = self.evaluator.assess(self.stack[: len(progress.waiting)])
        progress.evaluate_seconds += time.perf_counter() - began
        if not progress.rows:
            progress.first_loss = assessed[0].train_loss
        curve, times = [], []
        for (updates, seconds), metrics in zip(progress.waiting, assessed, strict=True):
            if has_diverged(metrics.train_loss, progress.first_loss):
                progress.diverged_at = updates
                break
            curve.append(
                _csv_line(self.problem.epoch_at(updates), updates, *metrics[: len(self.metric_names)])
            )
            times.append(_csv_line(updates, round(seconds, 6)))
            progress.latest = metrics
        if curve:
            if mean := self.job.dataset.description.recipe.target_mean:
                self.stack[: len(curve), :, -1] += mean
            self.last_sound[...] = self.stack[len(curve) - 1]
            self.journal.append(CHECKPOINTS, self.stack[: len(curve)].data)
        self.journal.append(CURVE, b"".join(curve))
        self.journal.append(TIMES, b"".join(times))
        progress.rows, progress.waiting = progress.rows + len(curve), []

    def _save(self) -> None:
        own = {"stack": self.stack[: len(self.progress.waiting)], "last_sound": self.last_sound}
        self.journal.save(self.trainer.state() | own | {"progress": msgspec.json.encode(self.progress)})

    def _restore(self, saved: dict[str, Array]) -> None:
        self.trainer.restore(saved)
        self.progress = msgspec.json.decode(saved["progress"].item(), type=Progress)
        self.stack[: len(saved["stack"])], self.last_sound[...] = saved["stack"], saved["last_sound"]
        log.info("Resuming %s at epoch %.4g.", self.job.name, self.problem.epoch_at(self.trainer.done))

    def _checkpoints_header(self, count: int) -> bytes:
        return npy_header((count, *self.problem.parameter_shape), self.job.config.dtype)

    def _write_results(self) -> None:
        job, progress, folder = self.job, self.progress, self.folder
        if progress.latest is None:
            raise InputError(
                f"{job.config.data}: the loss is too large for {job.config.dtype} at the start. Rescale the data."
            )
        weights, bias = weights_and_bias(self.last_sound, self.problem.features)
        model = io.BytesIO()
        np.savez(model, weights=weights, bias=bias)
        write_file(folder / record.MODEL, model.getvalue())
        write_json(folder / record.RECIPE, job.dataset.description.recipe)
        rewritten = [record.MODEL, record.RECIPE]
        if progress.diverged_at is not None and job.keep_checkpoints:
            with (folder / CHECKPOINTS).open("r+b") as file:
                file.write(self._checkpoints_header(progress.rows))
            rewritten.append(CHECKPOINTS)
        files = {
            name: Stored((folder / name).stat().st_size, file_digest(folder / name)) for name in rewritten
        }
        write_json(folder / record.RECORD, self._record(progress.latest, self.journal.stored() | files))

    def _record(self, latest: Metrics, files: dict[str, Stored]) -> Record:
        job, diverged_at = self.job, self.progress.diverged_at
        updates = self.trainer.done if diverged_at is None else diverged_at
        final: dict[str, Any] = latest._asdict() if diverged_at is None else dict.fromkeys(Metrics._fields)
        return Record(
            id=job.id,
            name=job.name,
            status="finished" if diverged_at is None else "diverged",
            config=job.config.settings(),
            **final,
            updates=updates,
            epochs=self.problem.epoch_at(updates),
            train_seconds=self.trainer.seconds,
            evaluate_seconds=self.progress.evaluate_seconds,
            finished_at=datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds"),
            engine=str(job.config.engine),
            data_fingerprint=job.dataset.fingerprint,
            rows={name: len(split) for name, split in job.dataset.splits.items()},
            features=self.problem.features,
            outputs=self.problem.outputs,
            notes=job.dataset.description.notes,
            versions=record.versions(str(job.config.engine)),
            hardware=record.hardware(),
            files=files,
        )


def _csv_line(*cells: object) -> bytes:
    return (",".join("" if cell is None else str(cell) for cell in cells) + "\n").encode()
