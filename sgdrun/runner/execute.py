"""Training one job into a folder, from its start or from where it was killed."""

import datetime
import io
import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sgdrun.data.rows import Array
from sgdrun.errors import InputError
from sgdrun.files import file_digest, write_file, write_json
from sgdrun.methods.optimizers import optimizer_of
from sgdrun.methods.plugins import own_lines_shown
from sgdrun.methods.problem import weights_and_bias
from sgdrun.objectives.metrics import METRICS
from sgdrun.runner import own_code
from sgdrun.runner.dependence import dependent_columns
from sgdrun.runner.job import Job
from sgdrun.runner.journal import Journal, npy_header
from sgdrun.runner.trivial import trivial_rule
from sgdrun.store import record
from sgdrun.store.record import CHECKPOINTS, CURVE, TIMES, Record, Stored
from sgdrun.threads import serial_blas
from sgdrun.training.evaluation import Evaluator, Measures, has_diverged
from sgdrun.training.optimum import find_minimiser
from sgdrun.training.trainer import Trainer, checkpoint_count

SAVE_EVERY_SECONDS = 4.0
ALWAYS_A_COLUMN = {"test_error", "test_loss"}  # empty without a test set

log = logging.getLogger(__name__)


class Progress(msgspec.Struct):
    """How far the curve has come. An observer sees it after each stretch, and may raise to stop the run."""

    fraction: float = 0.0
    rows: int = 0
    first_loss: float = 0.0
    latest: Measures | None = None
    diverged_at: int | None = None
    evaluate_seconds: float = 0.0
    waiting: list[tuple[int, float, float]] = []  # for evaluation: updates, passes and seconds


Observer = Callable[[Progress], None]


class Execution:
    def __init__(self, job: Job, folder: Path, threads: int) -> None:
        own_code.put_in_place(job)
        self.job, self.folder, self.problem = job, folder, job.problem
        count = checkpoint_count(self.problem)
        self.trainer = Trainer(self.problem, threads=threads)
        self.evaluator = Evaluator(self.problem, job.dataset.splits, count, threads, find_minimiser)
        self.progress = Progress()
        self.stack = np.empty((self.evaluator.stack_size, *self.problem.parameter_shape), job.config.dtype)
        self.last_sound = np.zeros_like(self.stack[0])
        measured = {metric.name for metric in self.evaluator.metrics} | ALWAYS_A_COLUMN
        self.metric_names = [name for name in METRICS if name in measured]
        headers = {
            CURVE: _csv_line("epoch", "updates", *self.metric_names, "passes"),
            TIMES: _csv_line("updates", "seconds"),
        }
        if job.keep_checkpoints:
            headers[CHECKPOINTS] = self._checkpoints_header(count)
        self.journal = Journal(folder, headers)

    def run(self, observer: Observer | None) -> None:
        trainer = self.trainer
        with serial_blas, own_lines_shown(trainer.own_functions):
            if saved := self.journal.begin():
                self._restore(saved)
            else:
                self._add_checkpoint(next(trainer.checkpoints()))
            last_save = time.monotonic()
            while not trainer.finished and self.progress.diverged_at is None:
                if time.monotonic() - last_save > SAVE_EVERY_SECONDS:
                    self._save()
                    last_save = time.monotonic()
                if (parameters := trainer.advance()) is not None:
                    self._add_checkpoint(parameters)
                own_code.check_in_place(self.job)
                if observer:
                    self.progress.fraction = trainer.fraction
                    observer(self.progress)
        self._write_results()

    def _add_checkpoint(self, parameters: Array) -> None:
        waiting = self.progress.waiting
        self.stack[len(waiting)] = parameters
        waiting.append((self.trainer.done, self.trainer.passes, self.trainer.seconds))
        if len(waiting) == len(self.stack) or self.trainer.finished or not np.isfinite(parameters).all():
            self._evaluate_waiting()

    def _evaluate_waiting(self) -> None:
        progress, began = self.progress, time.perf_counter()
        assessed = self.evaluator.assess(self.stack[: len(progress.waiting)])
        progress.evaluate_seconds += time.perf_counter() - began
        if not progress.rows:
            progress.first_loss = assessed[0]["train_loss"]
        curve, times = [], []
        for (updates, passes, seconds), metrics in zip(progress.waiting, assessed, strict=True):
            if has_diverged(metrics["train_loss"], progress.first_loss):
                progress.diverged_at = updates
                break
            curve.append(
                _csv_line(
                    self.problem.epoch_at(updates), updates, *map(metrics.get, self.metric_names), passes
                )
            )
            times.append(_csv_line(updates, round(seconds, 6)))
            progress.latest = {name: value for name, value in metrics.items() if math.isfinite(value)}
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
        for name, plugin in zip(record.PLUGINS, job.plugins, strict=False):
            write_file(folder / name, plugin.source)
            rewritten.append(name)
        if progress.rows < checkpoint_count(self.problem) and job.keep_checkpoints:
            with (folder / CHECKPOINTS).open("r+b") as file:
                file.write(self._checkpoints_header(progress.rows))
            rewritten.append(CHECKPOINTS)
        files = {
            name: Stored((folder / name).stat().st_size, file_digest(folder / name)) for name in rewritten
        }
        write_json(folder / record.RECORD, self._record(progress.latest, self.journal.stored() | files))

    def _record(self, latest: Measures, files: dict[str, Stored]) -> Record:
        job, diverged_at = self.job, self.progress.diverged_at
        updates = self.trainer.done if diverged_at is None else diverged_at
        results = {name: value for name, value in latest.items() if diverged_at is None}
        final: dict[str, Any] = {name: results.pop(name, None) for name in record.MAIN_RESULTS}
        convergence, status = self.trainer.convergence, "finished"
        if diverged_at is not None:
            convergence, status = None, "diverged"
        elif convergence and not convergence.converged:
            status = "unconverged"
        final |= {"status": status, "convergence": convergence, "other_results": results}
        if optimizer_of(job.config).converges:
            final["dependent"] = dependent_columns(
                self.trainer.engine.memory()[1], job.dataset.description.recipe
            )
        return Record(
            id=job.id,
            name=job.name,
            first_loss=self.progress.first_loss,
            trivial_rule=trivial_rule(job.dataset),
            repeatable=own_code.is_repeatable(job),
            left_to_data=job.left_to_data,
            task=self.problem.loss.task,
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
