"""What an engine is asked to do, and what it must offer.

Engines hand over *parameters*: an array (outputs, features), with the bias as one more column if there is one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from sgdrun.config import Config
from sgdrun.data.rows import Array, Split, value_count
from sgdrun.methods.samplers import Order
from sgdrun.methods.step_rules import Step
from sgdrun.objectives.loss import Loss
from sgdrun.objectives.losses import loss_of

# For a stack of parameters, a function from a range of rows to (2, checkpoints): the sums of errors and losses.
Scorer = Callable[[Array], Callable[[range], Array]]


@dataclass(frozen=True)
class Problem:
    """Training examples with a config whose model, bias and batch size are settled."""

    config: Config
    examples: Split
    outputs: int

    @property
    def model(self) -> str:
        return str(self.config.model)

    @cached_property
    def loss(self) -> Loss:
        return loss_of(self.config)

    @cached_property
    def features(self) -> int:
        return self.examples.X.shape[1]

    @property
    def values_per_example(self) -> float:
        return value_count(self.examples.X) / len(self.examples)

    @cached_property
    def batch_size(self) -> int:
        return int(self.config.batch_size or 1)

    @cached_property
    def updates_per_epoch(self) -> int:
        return math.ceil(len(self.examples) / self.batch_size)

    @cached_property
    def total_updates(self) -> int:
        return self.updates_per_epoch * self.config.epochs

    @cached_property
    def parameter_shape(self) -> tuple[int, int]:
        return self.outputs, self.features + bool(self.config.bias)

    @property
    def parameter_bytes(self) -> int:
        return math.prod(self.parameter_shape) * np.dtype(self.config.dtype).itemsize

    def batch_start(self, done: int) -> int:
        """Where in its epoch's order the batch after `done` updates begins."""
        return done % self.updates_per_epoch * self.batch_size

    def step(self, alpha: float, t: float) -> Step:
        config = self.config
        return Step(alpha, t, config.beta or 0.0, config.beta2 or 0.0, config.epsilon or 0.0)

    def epoch_at(self, updates: int) -> float:
        """The examples visited in so many updates, in epochs."""
        whole, rest = divmod(updates, self.updates_per_epoch)
        n = len(self.examples)
        return (whole * n + rest * self.batch_size) / n


def weights_and_bias(parameters: Array, features: int) -> tuple[Array, Array]:
    """Take parameters, or a stack of them, apart. Without a column for it, the bias is 0."""
    return parameters[..., :features], parameters[..., features:].sum(axis=-1)


class Engine(Protocol):
    def advance(self, order: Order, alphas: Array, done: int) -> Array | None:
        """Make one update for each step size, on the batches of the epoch's `order` that follow `done`.

        Where the run averages, return the sum of the parameters after each of these updates.
        """

    def parameters(self) -> Array:
        """A copy of the current parameters."""

    def state(self) -> dict[str, Array]:
        """The live arrays that hold all that the engine remembers."""
