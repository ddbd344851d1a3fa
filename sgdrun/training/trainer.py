"""The one trainer: a sampler gives the order, a schedule the step sizes, and an engine makes the updates."""

import functools
import time
from collections.abc import Iterator, Mapping

import msgspec
import numpy as np

from sgdrun.data.rows import Array
from sgdrun.engines.choice import seconds_per_update
from sgdrun.engines.engine import Engine
from sgdrun.engines.numpy import NumpyEngine
from sgdrun.methods.optimizer import Evidence
from sgdrun.methods.optimizers import optimizer_of
from sgdrun.methods.parts import own_functions
from sgdrun.methods.plugins import own_lines_shown
from sgdrun.methods.problem import Problem
from sgdrun.methods.samplers import SAMPLERS, Order, Sampler, Shuffle, python_shuffle
from sgdrun.methods.schedules import step_sizes
from sgdrun.threads import serial_blas
from sgdrun.training.evaluation import Evaluator
from sgdrun.training.iterates import ITERATES
from sgdrun.training.stopping import Convergence, StoppingRule

CHECKPOINTS_PER_EPOCH = 10
STRETCH_SECONDS = 0.05  # an engine cannot be interrupted, so it gets about this much work at a time


def next_checkpoint(problem: Problem, done: int) -> int:
    """The first number of updates above `done` at which a checkpoint is due."""
    if every := problem.config.checkpoint_every:
        return min((done // every + 1) * every, problem.total_updates)
    tenth = done * CHECKPOINTS_PER_EPOCH // problem.updates_per_epoch + 1
    return -(-tenth * problem.updates_per_epoch // CHECKPOINTS_PER_EPOCH)


def checkpoint_count(problem: Problem) -> int:
    """Where the run stops by itself, the most that it may have."""
    if every := problem.config.checkpoint_every:
        return 1 - (-problem.total_updates // every)
    return 1 + problem.epochs * min(CHECKPOINTS_PER_EPOCH, problem.updates_per_epoch)


def _make_engine(problem: Problem, start: Array | None, threads: int) -> Engine:
    if problem.config.engine == "numpy":
        start = np.zeros(problem.parameter_shape, problem.config.dtype) if start is None else start
        return NumpyEngine(problem, start, threads)
    from sgdrun.engines.compiled.loops import compiled_engine

    return compiled_engine(problem, start, threads)


def _make_sampler(problem: Problem) -> Sampler:
    config = problem.config
    kind = Sampler if optimizer_of(config).takes_all_rows else SAMPLERS[config.algorithm]
    shuffle: Shuffle = python_shuffle
    if config.engine == "compiled" and kind.shuffles:
        from sgdrun.engines.compiled.shuffle import compile_shuffle

        shuffle = compile_shuffle()
    return kind(
        len(problem.examples), config.seed, shuffle, **{key: config.get(key) for key in kind.defaults}
    )


class Trainer:
    def __init__(self, problem: Problem, start: Array | None = None, threads: int = 1) -> None:
        config = problem.config
        self.problem, self.threads, self.own_functions = problem, threads, own_functions(config)
        self.engine = _make_engine(problem, start, threads)
        self.sampler = _make_sampler(problem)
        self.iterate = ITERATES[config.iterate](problem, self.engine)
        self.stopping = StoppingRule()
        self.longest_stretch = max(1, int(STRETCH_SECONDS / seconds_per_update(problem, str(config.engine))))
        self.done = 0
        self.seconds = 0.0
        self.order: Order | None = None

    @property
    def finished(self) -> bool:
        return self.done >= self.problem.total_updates or self.convergence is not None

    @property
    def convergence(self) -> Convergence | None:
        """Of a run that has stopped by itself."""
        return self.stopping.verdict

    @property
    def fraction(self) -> float:
        """Of the work. Where its end is unknown, a guess that keeps rising."""
        epochs = self.problem.epoch_at(self.done)
        return epochs / (epochs + 10 if self.problem.stops_by_itself else self.problem.epochs)

    @property
    def passes(self) -> float:
        """The gradients of single examples so far, over the number of examples."""
        return self.engine.gradients / len(self.problem.examples)

    def advance(self) -> Array | None:
        """Train for one short stretch. If that ends on a checkpoint, return its parameters."""
        began = time.perf_counter()
        problem = self.problem
        checkpoint = next_checkpoint(problem, self.done)
        epoch = self.done // problem.updates_per_epoch + 1
        epoch_end = epoch * problem.updates_per_epoch
        pauses = (stop for stop in self.iterate.stops if stop > self.done)
        stop = min(checkpoint, epoch_end, self.done + self.longest_stretch, *pauses)

        # Overflow is divergence, which the caller looks for.
        with np.errstate(all="ignore"), serial_blas, own_lines_shown(self.own_functions):
            if self.order is None:
                self.order = self.sampler.next_epoch()
            alphas = step_sizes(problem.config, self.done, stop, problem.total_updates)
            self.iterate.observe(stop, self.engine.advance(self.order, alphas, self.done))
            self.done = stop
            if stop == epoch_end:
                self.order = None
                if problem.stops_by_itself:
                    is_free = optimizer_of(problem.config).evidence_is_free
                    self.stopping.observe(problem, epoch, self._evidence, is_free)
            parameters = self.iterate.current(stop) if stop == checkpoint or self.finished else None
        self.seconds += time.perf_counter() - began
        return parameters

    @functools.cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self.problem, {"train": self.problem.examples}, 1, self.threads)

    def _evidence(self) -> Evidence:
        def value() -> float:
            return self._evaluator.objective_value(self.engine.parameters())

        return optimizer_of(self.problem.config).evidence(self.problem, *self.engine.memory(), value)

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
            "stopping": np.array(msgspec.json.encode(self.stopping)),
        }

    def restore(self, saved: Mapping[str, Array]) -> None:
        """Continue exactly where the trainer that gave `saved` as its `state` stood."""
        self.engine.restore(saved)
        self.done, self.seconds = int(saved["done"]), float(saved["seconds"])
        self.sampler.restore(saved["twister"])
        self.iterate.kept[...] = saved["iterate"]
        self.order = saved["order"] if len(saved["order"]) else None
        self.stopping = msgspec.json.decode(saved["stopping"].item(), type=StoppingRule)
