"""The one trainer: a sampler gives the order, a schedule the step sizes, and an engine makes the updates."""

import time
from collections.abc import Iterator, Mapping

import numpy as np

from sgdrun.data.rows import Array
from sgdrun.engines.choice import seconds_per_update
from sgdrun.engines.numpy import NumpyEngine
from sgdrun.methods.problem import Engine, Problem
from sgdrun.methods.samplers import SAMPLERS, Order, Reshuffle, Sampler, Shuffle, python_shuffle
from sgdrun.methods.schedules import step_sizes
from sgdrun.threads import serial_blas
from sgdrun.training.iterates import ITERATES

CHECKPOINTS_PER_EPOCH = 10
STRETCH_SECONDS = 0.05  # an engine cannot be interrupted, so it gets about this much work at a time


def next_checkpoint(problem: Problem, done: int) -> int:
    """The first number of updates above `done` at which a checkpoint is due."""
    if every := problem.config.checkpoint_every:
        return min((done // every + 1) * every, problem.total_updates)
    tenth = done * CHECKPOINTS_PER_EPOCH // problem.updates_per_epoch + 1
    return -(-tenth * problem.updates_per_epoch // CHECKPOINTS_PER_EPOCH)


def checkpoint_count(problem: Problem) -> int:
    if every := problem.config.checkpoint_every:
        return 1 - (-problem.total_updates // every)
    return 1 + problem.config.epochs * min(CHECKPOINTS_PER_EPOCH, problem.updates_per_epoch)


def _make_engine(problem: Problem, start: Array, threads: int) -> Engine:
    if problem.config.engine == "numpy":
        return NumpyEngine(problem, start)
    from sgdrun.engines.compiled.engine import CompiledEngine

    return CompiledEngine(problem, start, threads)


def _make_sampler(problem: Problem) -> Sampler:
    kind = SAMPLERS[problem.config.algorithm]
    shuffle: Shuffle = python_shuffle
    if problem.config.engine == "compiled" and issubclass(kind, Reshuffle):
        from sgdrun.engines.compiled.shuffle import compile_shuffle

        shuffle = compile_shuffle()
    return kind(len(problem.examples), problem.config.seed, shuffle)


class Trainer:
    def __init__(self, problem: Problem, start: Array | None = None, threads: int = 1) -> None:
        config = problem.config
        if start is None:
            start = np.zeros(problem.parameter_shape, config.dtype)
        self.problem = problem
        self.engine = _make_engine(problem, start, threads)
        self.sampler = _make_sampler(problem)
        self.iterate = ITERATES[config.iterate](problem, self.engine)
        self.longest_stretch = max(1, int(STRETCH_SECONDS / seconds_per_update(problem, str(config.engine))))
        self.done = 0
        self.seconds = 0.0
        self.order: Order | None = None

    @property
    def finished(self) -> bool:
        return self.done >= self.problem.total_updates

    def advance(self) -> Array | None:
        """Train for one short stretch. If that ends on a checkpoint, return its parameters."""
        began = time.perf_counter()
        problem = self.problem
        checkpoint = next_checkpoint(problem, self.done)
        epoch_end = (self.done // problem.updates_per_epoch + 1) * problem.updates_per_epoch
        pauses = (stop for stop in self.iterate.stops if stop > self.done)
        stop = min(checkpoint, epoch_end, self.done + self.longest_stretch, *pauses)

        if self.order is None:
            self.order = self.sampler.next_epoch()
        with np.errstate(all="ignore"), serial_blas:  # overflow is divergence, which the caller looks for
            alphas = step_sizes(problem.config, self.done, stop, problem.total_updates)
            self.iterate.observe(stop, self.engine.advance(self.order, alphas, self.done))
            self.done = stop
            parameters = self.iterate.current(stop) if stop == checkpoint else None
        if stop == epoch_end:
            self.order = None
        self.seconds += time.perf_counter() - began
        return parameters

    def checkpoints(self) -> Iterator[Array]:
        """Train to the end, yielding the parameters now and at every later checkpoint."""
        yield self.iterate.current(self.done)
        while not self.finished:
            if (parameters := self.advance()) is not None:
                yield parameters

    def fit(self) -> Array:
        """Train to the end and return the final parameters."""
        with serial_blas:
            for parameters in self.checkpoints():  # noqa: B007
                pass
        return parameters

    def state(self) -> dict[str, Array]:
        return self.engine.state() | {
            "done": np.array(self.done),
            "seconds": np.array(self.seconds),
            "twister": self.sampler.state(),
            "order": self.order if isinstance(self.order, np.ndarray) else np.zeros(0),
            "iterate": self.iterate.kept,
        }

    def restore(self, saved: Mapping[str, Array]) -> None:
        """Continue exactly where the trainer that gave `saved` as its `state` stood."""
        for name, live in self.engine.state().items():
            live[...] = saved[name]
        self.done, self.seconds = int(saved["done"]), float(saved["seconds"])
        self.sampler.restore(saved["twister"])
        self.iterate.kept[...] = saved["iterate"]
        self.order = saved["order"] if len(saved["order"]) else None
