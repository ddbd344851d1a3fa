"""Training examples with a config, and the sizes that follow from the two.

*Parameters* are an array (outputs, features), with the bias as one more column if there is one.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sgdrun.config import Config
from sgdrun.data.room import allocate
from sgdrun.data.rows import Array, SparseRows, Split, value_count
from sgdrun.objectives.loss import Loss
from sgdrun.objectives.losses import loss_of
from sgdrun.objectives.objective import Objective, relative_weights, row_blocks, rows_between
from sgdrun.objectives.penalty import Penalty

MOST_EPOCHS = 1000  # of `epochs: auto`


@dataclass(frozen=True)
class Problem:
    """The config's model and bias must be set. `resolve` settles all else."""

    config: Config
    examples: Split
    outputs: int

    def replace(self, **changes: object) -> "Problem":
        changed = Problem(self.config.replace(**changes), self.examples, self.outputs)
        if "squared_norms" in vars(self) and "bias" not in changes:  # it costs a pass over the data
            vars(changed)["squared_norms"] = self.squared_norms
        return changed

    @cached_property
    def loss(self) -> Loss:
        return loss_of(self.config)

    @cached_property
    def penalty(self) -> Penalty:
        return Penalty(self.config.gamma or 0.0, self.config.l1 or 0.0, self.features)

    def objective(self, threads: int = 1) -> Objective:
        return Objective(self.loss, self.penalty, self.examples, bool(self.config.bias), threads)

    @cached_property
    def weights(self) -> Array | None:
        """Of the examples, with a mean of 1."""
        return relative_weights(self.examples)

    @cached_property
    def squared_norms(self) -> Array:
        """Each example's ‖x‖², with the bias as a feature of ones, times the example's weight."""
        X, norms = self.examples.X, allocate(len(self.examples), np.float64)
        for rows in row_blocks(X):
            part = rows_between(X, rows)
            values = part.values() if isinstance(part, SparseRows) else part
            with np.errstate(over="ignore"):
                squares = np.einsum("ij,ij->i", values, values).astype(np.float64)
            if isinstance(part, SparseRows):
                sums = np.add.reduceat(np.append(squares, 0), part.starts[:-1])
                squares = np.where(np.diff(part.starts) > 0, sums, 0)
            norms[rows] = squares + bool(self.config.bias)
        if self.weights is not None:
            norms *= self.weights
        return norms

    @cached_property
    def features(self) -> int:
        return self.examples.X.shape[1]

    @cached_property
    def values_per_example(self) -> float:
        return value_count(self.examples.X) / len(self.examples)

    @cached_property
    def batch_size(self) -> int:
        return int(self.config.batch_size or 1)

    @cached_property
    def visits_per_epoch(self) -> int:
        n = len(self.examples)
        return n - n % self.batch_size if self.config.last_batch == "drop" else n

    @cached_property
    def updates_per_epoch(self) -> int:
        return math.ceil(self.visits_per_epoch / self.batch_size)

    @property
    def stops_by_itself(self) -> bool:
        return self.config.epochs == "auto"

    @cached_property
    def epochs(self) -> int:
        """Where the run stops by itself, the most that it may take."""
        return MOST_EPOCHS if self.config.epochs == "auto" else self.config.epochs

    @cached_property
    def total_updates(self) -> int:
        return self.updates_per_epoch * self.epochs

    @cached_property
    def parameter_shape(self) -> tuple[int, int]:
        return self.outputs, self.features + bool(self.config.bias)

    @property
    def parameter_bytes(self) -> int:
        return math.prod(self.parameter_shape) * np.dtype(self.config.dtype).itemsize

    @cached_property
    def last_share(self) -> float:
        """The factor on the gradient of an epoch's last batch."""
        rest = self.visits_per_epoch % self.batch_size
        return rest / self.batch_size if rest and self.config.last_batch == "equal" else 1.0

    def shares(self, done: int, count: int) -> Array:
        """The factors on the gradients of the next updates, which lie in one epoch."""
        shares = np.ones(count)
        if count and (done + count) % self.updates_per_epoch == 0:
            shares[-1] = self.last_share
        return shares

    def batch_start(self, done: int) -> int:
        """Where in its epoch's order the batch after `done` updates begins."""
        return done % self.updates_per_epoch * self.batch_size

    def visits_in(self, updates: int) -> int:
        whole, rest = divmod(updates, self.updates_per_epoch)
        return whole * self.visits_per_epoch + rest * self.batch_size

    def epoch_at(self, updates: int) -> float:
        return self.visits_in(updates) / self.visits_per_epoch


def weights_and_bias(parameters: Array, features: int) -> tuple[Array, Array]:
    """Take parameters, or a stack of them, apart. Without a column for it, the bias is 0."""
    return parameters[..., :features], parameters[..., features:].sum(axis=-1)
