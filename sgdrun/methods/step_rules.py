"""Step rules: how a gradient moves the weights. The equations and defaults are PyTorch's.

A rule maps (w, g, m, v, step) to the new (w, m, v), element by element. g includes gamma·w; m and v are the
rule's memory and start at 0. Both engines run the same function.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Step(NamedTuple):
    alpha: float
    t: float  # the number of this update, from 1
    beta: float
    beta2: float
    epsilon: float


Update = Callable[[Any, Any, Any, Any, Step], tuple[Any, Any, Any]]


class StepRule(NamedTuple):
    function: Update
    defaults: dict[str, Any]  # the config keys that it takes


STEP_RULES: dict[str, StepRule] = {}


def step_rule(name: str, **defaults: float) -> Callable[[Update], Update]:
    """Register a rule as `optimizer: name`, with defaults for those of beta, beta2 and epsilon it uses."""

    def register(function: Update) -> Update:
        STEP_RULES[name] = StepRule(function, defaults)
        return function

    return register


@step_rule("sgd")
def sgd(w: Any, g: Any, m: Any, v: Any, step: Step) -> tuple[Any, Any, Any]:
    """w ← w − α·g"""
    return w - step.alpha * g, m, v


@step_rule("momentum", beta=0.9)
def momentum(w: Any, g: Any, m: Any, v: Any, step: Step) -> tuple[Any, Any, Any]:
    """m ← β·m + g;  w ← w − α·m"""
    m = step.beta * m + g
    return w - step.alpha * m, m, v


@step_rule("nesterov", beta=0.9)
def nesterov(w: Any, g: Any, m: Any, v: Any, step: Step) -> tuple[Any, Any, Any]:
    """m ← β·m + g;  w ← w − α·(g + β·m)"""
    m = step.beta * m + g
    return w - step.alpha * (g + step.beta * m), m, v


@step_rule("adam", beta=0.9, beta2=0.999, epsilon=1e-8)
def adam(w: Any, g: Any, m: Any, v: Any, step: Step) -> tuple[Any, Any, Any]:
    """m ← β·m + (1 − β)·g;  v ← β₂·v + (1 − β₂)·g²;  w ← w − α·m̂ / (√v̂ + ε)

    m̂ = m / (1 − βᵗ) and v̂ = v / (1 − β₂ᵗ) make up for the start at 0.
    """
    m = step.beta * m + (1 - step.beta) * g
    v = step.beta2 * v + (1 - step.beta2) * g * g
    m_hat = m * (1 / (1 - step.beta**step.t))
    v_hat = v * (1 / (1 - step.beta2**step.t))
    return w - step.alpha * m_hat / (np.sqrt(v_hat) + step.epsilon), m, v
