"""What an engine must offer."""

from collections.abc import Callable, Mapping
from typing import Protocol

from sgdrun.data.rows import Array
from sgdrun.methods.optimizer import State
from sgdrun.methods.samplers import Order

# For a stack of parameters, a function from a range of rows to (2, checkpoints): the sums of errors and losses.
# In the dict, the scorers of all splits may share their copies of the stack.
Scorer = Callable[[Array, dict[int, Array]], Callable[[range], Array]]


class Engine(Protocol):
    @property
    def gradients(self) -> int:
        """Of single examples, so far."""

    def advance(self, order: Order, alphas: Array, done: int) -> Array | None:
        """Make one update for each step size, on the batches of the epoch's `order` that follow `done`.

        Where the run averages, return the sum of the parameters after each of these updates.
        """

    def parameters(self) -> Array:
        """A copy of the current model."""

    def memory(self) -> tuple[Array, State]:
        """The w and the state of an optimizer that converges, as its `update` would have left them."""

    def state(self) -> dict[str, Array]:
        """All that the engine remembers."""

    def restore(self, saved: Mapping[str, Array]) -> None: ...
