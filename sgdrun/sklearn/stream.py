"""`partial_fit`: one run whose rows come in parts, each of which is an epoch."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from sgdrun.config import Config
from sgdrun.config.schema import ONLY_AT_THE_END
from sgdrun.data.rows import Array, Split
from sgdrun.methods.optimizers import Automatic, optimizer_of
from sgdrun.methods.problem import Problem
from sgdrun.methods.schedules import SCHEDULES, step_sizes
from sgdrun.methods.step_rules import LinearRule
from sgdrun.threads import available_cores, serial_blas
from sgdrun.training.iterates import RandomIterate
from sgdrun.training.resolve import resolve
from sgdrun.training.trainer import Trainer

METHOD_KEYS = ("model", "bias", "optimizer", "algorithm", "schedule", "iterate", "average_from")


@dataclass(frozen=True)
class Part(Problem):
    """An epoch that begins after some earlier updates, which need not be a multiple of its own."""

    earlier: int
    mean_weight: float  # of all rows so far: within one part, a lone row's weight would cancel

    @cached_property
    def weights(self) -> Array | None:
        given = self.examples.weights
        if given is None and self.mean_weight == 1:
            return None
        return (np.ones(len(self.examples)) if given is None else given) / (self.mean_weight or 1)

    def shares(self, done: int, count: int) -> Array:
        return super().shares(done - self.earlier, count)

    def batch_start(self, done: int) -> int:
        return super().batch_start(done - self.earlier)


@dataclass(frozen=True)
class Stream:
    """All that one call hands to the next, as plain data."""

    w: Array | None = None
    offset: float = 0.0  # taken from the targets
    updates: int = 0
    rows: int = 0
    total_weight: float = 0.0
    automatic_alpha: float = math.inf  # the lowest that any part has called for
    method: tuple[Any, ...] = ()
    schedule_keys: dict[str, Any] = field(default_factory=dict)  # as the first part settled them
    memory: dict[str, Array] | None = None  # of a method that has any
    twister: Array | None = None
    kept: Array | None = None  # for the average

    @staticmethod
    def one_pass(config: Config) -> Config:
        """The config for a part. Only the NumPy engine's memory is laid out alike for all data."""
        usual = Config()
        if config.optimizer == Automatic.name:
            config = config.replace(optimizer=usual.optimizer)
        optimizer = optimizer_of(config)
        has_memory = not isinstance(optimizer, LinearRule) or bool(optimizer.defaults)
        return config.replace(
            epochs=usual.epochs if config.epochs in ("auto", 0) else config.epochs,
            tolerance=None,
            checkpoint_every=ONLY_AT_THE_END,
            engine="numpy" if has_memory else config.engine,
        )

    def suits(self, config: Config) -> bool:
        return self.method == tuple(map(config.get, METHOD_KEYS))

    def after(self, config: Config, examples: Split, outputs: int) -> tuple[Problem, Array, "Stream"]:
        """The part, the parameters after an epoch on it, and the stream then."""
        stream = self._counting(config, examples)
        part, stream = stream._part(config, examples, outputs)
        trainer = Trainer(part, self.w, available_cores())
        if isinstance(trainer.iterate, RandomIterate):
            raise config.error(
                "iterate", "partial_fit cannot draw an iterate at random. Use last or average."
            )
        if self.memory:
            trainer.engine.restore(self.memory)
        if self.twister is not None and self.kept is not None:
            trainer.sampler.restore(self.twister.copy())
            trainer.iterate.kept[...] = self.kept
        done = _run_epoch(trainer, part)
        stream = replace(
            stream,
            w=trainer.engine.parameters(),
            updates=done,
            memory=trainer.engine.state() if config.engine == "numpy" else None,
            twister=trainer.sampler.state(),
            kept=trainer.iterate.kept,
        )
        return part, trainer.iterate.current(done), stream

    def _counting(self, config: Config, examples: Split) -> "Stream":
        weight = len(examples) if examples.weights is None else float(examples.weights.sum())
        return replace(
            self,
            method=tuple(map(config.get, METHOD_KEYS)),
            rows=self.rows + len(examples),
            total_weight=self.total_weight + weight,
        )

    def _part(self, config: Config, examples: Split, outputs: int) -> tuple[Part, "Stream"]:
        settled = {key: value for key, value in self.schedule_keys.items() if config.get(key) is None}
        asked = config.replace(**settled, average_from=None)  # it may lie beyond this part
        resolved = resolve(asked, examples, outputs, evaluates=False, patience=0).config
        mean_weight, lowest = self.total_weight / self.rows, self.automatic_alpha
        if config.alpha is None and resolved.alpha:
            own_mean = 1.0 if examples.weights is None else float(examples.weights.mean())
            lowest = min(lowest, resolved.alpha * (mean_weight / own_mean if own_mean > mean_weight else 1))
        resolved = resolved.replace(alpha=config.alpha or lowest, average_from=config.average_from)
        keys = {key: resolved.get(key) for key in SCHEDULES[config.schedule].defaults}
        part = Part(resolved, examples, outputs, self.updates, mean_weight)
        return part, replace(self, automatic_alpha=lowest, schedule_keys=keys)


def _run_epoch(trainer: Trainer, part: Part) -> int:
    """Return the number of updates so far."""
    done, end = part.earlier, part.earlier + part.updates_per_epoch
    unknown_total: Any = math.nan
    order = trainer.sampler.next_epoch()
    with np.errstate(all="ignore"), serial_blas:
        for stop in [*(stop for stop in trainer.iterate.stops if done < stop < end), end]:
            alphas = step_sizes(part.config, done, stop, unknown_total)
            if np.isnan(alphas).any():
                raise part.config.error(
                    "schedule",
                    f"schedule '{part.config.schedule}' needs the length of the whole run, which partial_fit"
                    " cannot know. Use another, such as inverse-sqrt.",
                )
            trainer.iterate.observe(stop, trainer.engine.advance(order, alphas, done))
            done = stop
    return done
