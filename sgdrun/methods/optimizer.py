"""What an optimizer must know of itself, and the register of optimizers."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from sgdrun.data.rows import Array
from sgdrun.methods.problem import Problem

State = dict[str, Any]  # arrays and numbers
Refusal = tuple[str, str]  # the config key at fault, and a message


class Evidence(NamedTuple):
    """How far the objective may still lie above its minimum."""

    value: float
    gap: float
    source: str
    is_bound: bool = False  # whether the gap is proved, or is a close estimate
    has_minimum: bool = True


class Optimizer:
    name: str
    defaults: Mapping[str, Any] = MappingProxyType({})  # the config keys that it takes
    function: Any = None  # the user's own, if it is not built in
    takes_alpha = True
    usual_batch_size = 60
    takes_all_rows = False  # in every update, so that it has no order of visits
    converges = False  # to f* itself, and can show that: it allows `epochs: auto`
    evidence_is_free = False

    def update(self, w: Array, state: State, step: Any) -> Array:
        """The new parameters. `step` is the NumPy engine's `Step`."""
        raise NotImplementedError

    def point(self, problem: Problem, w: Array, state: State) -> Array:
        """What is evaluated and returned."""
        return state.get("point", w)

    def shrinking(self, problem: Problem) -> float:
        """After each update, the weights are thresholded by this times alpha times l1."""
        return 1.0

    def automatic_alpha(self, problem: Problem) -> float | None:
        """None if nothing is known of the method."""
        return None

    def refusal(self, problem: Problem) -> Refusal | None:
        """Why it cannot work on this problem."""
        return None

    def evidence(self, problem: Problem, w: Array, state: State, value: Callable[[], float]) -> Evidence:
        """At the end of an epoch, if it `converges`. `value` computes the objective there."""
        raise NotImplementedError


OPTIMIZERS: dict[str, Optimizer] = {}


def register(kind: type[Optimizer]) -> type[Optimizer]:
    OPTIMIZERS[kind.name] = kind()
    return kind
